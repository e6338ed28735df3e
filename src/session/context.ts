// The context through which a hook observes and controls a run. Each hook has its own, so that a stop records who asked
// for it.
import { type Checkpoint, isCheckpoint } from '../checkpoint/checkpoint.js';
import { checkArgument, is, rule } from '../runtime/options.js';
import type { SessionWriter } from '../sinks/writer.js';
import type { Ending } from './ending.js';
import type { Coordinator, Hook, RunArgs, RunContext, Session, StopReason } from './hook.js';
import { signatureOf } from './hook-states.js';
import { RewindRequest } from './recovery.js';

const isStopReason = rule('an object with a kind and a message', (value) => {
  const { kind, message } = (value ?? {}) as Partial<StopReason>;
  return is.oneOf('maxSteps', 'endOfInput', 'hook').accepts(kind) && typeof message === 'string';
});

type SharedMethod =
  'requestSave' | 'requestTimings' | 'wrapUp' | 'announceEvaluation' | 'announceCheckpoint' | 'announceExport';

/** The part of a context that is the same for every hook. */
export interface ContextHost
  extends Pick<
    RunContext,
    'session' | 'loss' | 'isSkipped' | 'batchSize' | 'originalArgs' | 'saveRequests' | SharedMethod
  > {
  readonly ending: Ending;
  readonly isWrappingUp: boolean;
}

export class Context implements RunContext {
  readonly session: Session;
  readonly writer: SessionWriter;
  readonly #host: ContextHost;
  readonly #signature: string;

  constructor(host: ContextHost, hook: Hook) {
    this.session = host.session;
    this.writer = host.session.writer;
    this.#host = host;
    this.#signature = signatureOf(hook);
  }

  get globalStep(): number {
    return this.session.globalStep;
  }

  get loss(): number | undefined {
    return this.#host.loss;
  }

  get isSkipped(): boolean {
    return this.#host.isSkipped;
  }

  get batchSize(): number {
    return this.#host.batchSize;
  }

  get originalArgs(): RunArgs {
    return this.#host.originalArgs;
  }

  get stopRequested(): boolean {
    return this.#host.ending.stop !== undefined;
  }

  get pausing(): boolean {
    return this.#host.ending.pausing;
  }

  get saveRequests(): number {
    return this.#host.saveRequests;
  }

  // These are arrow functions, so that a hook may take them out of the context: `afterRun({ requestStop })`.

  readonly requestStop: Coordinator['requestStop'] = (given = 'a hook asked to stop', onBehalfOf = undefined) => {
    checkArgument('requestStop: the reason', given, is.either(is.string, isStopReason));
    const reason: StopReason = typeof given === 'string' ? { kind: 'hook', message: given } : given;
    const asker = is.object.accepts(onBehalfOf) ? signatureOf(onBehalfOf!) : this.#signature;
    // Work that happens only because the call ends must not keep a later call from training on.
    const counts = reason.kind === 'hook' && !this.#host.isWrappingUp;
    this.#host.ending.requestStop({ reason, by: counts ? [asker] : [] });
  };

  readonly requestPause: Coordinator['requestPause'] = (message, { signal } = {}) =>
    this.#host.ending.requestPause({ kind: 'signal', message, ...(signal && { signal }) });

  readonly rewindTo = (snapshot: Checkpoint): never => {
    checkArgument('rewindTo: the snapshot', snapshot, isCheckpoint);
    throw new RewindRequest(snapshot);
  };

  readonly interruptible: Coordinator['interruptible'] = (promise) => this.#host.ending.interruptible(promise);
  readonly requestSave: Coordinator['requestSave'] = () => this.#host.requestSave();
  readonly requestTimings: Coordinator['requestTimings'] = (...args) => this.#host.requestTimings(...args);
  readonly wrapUp: Coordinator['wrapUp'] = (work) => this.#host.wrapUp(work);
  readonly announceEvaluation: Coordinator['announceEvaluation'] = (result) => this.#host.announceEvaluation(result);
  readonly announceCheckpoint: Coordinator['announceCheckpoint'] = (saved) => this.#host.announceCheckpoint(saved);
  readonly announceExport: Coordinator['announceExport'] = (exported) => this.#host.announceExport(exported);
}
