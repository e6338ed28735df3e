// The resumable run. Every front end's training call comes through `run`, which opens the folder, compares the call
// with the run in it, adds the default hooks, and runs the loop if there is anything to do.
import { CAN_OVERLAP_REPLAYS } from '#platform/runtime/replaying';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import { FailedPreconditionError, InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { beforeItsEnd } from '../session/before-end.js';
import type { Hook } from '../session/hook.js';
import { Loop, type LoopParts } from '../session/loop.js';
import { sessionStateOf } from '../session/saved-session.js';
import { RunSinks } from '../sinks/run-sinks.js';
import { withLogging } from '../steering/on-demand-evaluation.js';
import type { Outcome, TrainingCall } from './call.js';
import { savesIn, stepLimit, WARN_OF_DIVERGENCE, withDefaultHooks } from './default-hooks.js';
import { identityOf } from './describe-call.js';
import { logKilledCall, moveRunAside, wasKilledWhileClosing } from './folder.js';
import { type Identity, keyOf } from './identity.js';
import { type OpenedCall, withOpenedCall } from './opened-call.js';
import { Recorder } from './recorder.js';
import { asReplay } from './replay.js';
import { clusterMark, ReplayRecordHook } from './replay-record.js';
import { replaySteps } from './replay-steps.js';
import { listChanges } from './rules.js';
import { startFrom, variablesFor } from './start.js';
import { firstLimit, type GoOn, judge, type Recorded, type Verdict } from './verdict.js';
import { lastVisit, recordVisit } from './visits.js';

const callsUnderWay = new Set<TrainingCall>();

export async function run(call: TrainingCall): Promise<Outcome> {
  if (!CAN_OVERLAP_REPLAYS && [...callsUnderWay].some((other) => other.replay ?? call.replay)) {
    throw new FailedPreconditionError(
      'In a browser, a replay cannot run beside another training call. Await that first.',
    );
  }
  if (call.replay && call.logs.modelDir === undefined) {
    throw new InvalidArgumentError('"replay" needs the "modelDir" of the run to replay.');
  }
  callsUnderWay.add(call);
  try {
    if (!call.replay) return await withOpenedCall(call, (opened) => new Run(opened).carryOut());
    return await asReplay(() => withOpenedCall(call, replaySteps));
  } finally {
    callsUnderWay.delete(call);
  }
}

/** The outcome of a call that is on record, for a process of a cluster that does not train. It changes nothing. */
export function recordedOutcome(call: TrainingCall): Promise<Outcome | undefined> {
  return withOpenedCall(call, async (opened) => {
    const observer = new Run(opened);
    const verdict = await observer.judge();
    return verdict?.action === 'report' ? observer.report(verdict) : undefined;
  });
}

class Run {
  readonly #opened: OpenedCall;
  #checkpoint: Checkpoint | undefined;
  #wasKilledWhileClosing = false;
  #holdsNewest = false;

  constructor(opened: OpenedCall) {
    this.#opened = opened;
    this.#checkpoint = opened.checkpoint;
  }

  /** Absent if the folder holds no run. */
  async judge(): Promise<Verdict | undefined> {
    const { call, folder, data, feed, model, isChief } = this.#opened;
    const checkpoint = this.#checkpoint;
    if (!folder || !checkpoint) return undefined;
    const visit = lastVisit(call.owner, folder.modelDir);
    const holdsNewest = visit?.stamp !== undefined && visit.stamp === (await folder.stamp());
    this.#holdsNewest = holdsNewest;
    // A loop of short calls need not read a growing log for each.
    this.#wasKilledWhileClosing = isChief && !holdsNewest && (await wasKilledWhileClosing(folder.modelDir, checkpoint));
    const lastCallReturned = sessionStateOf(checkpoint).finished && !this.#wasKilledWhileClosing;
    return judge({ call, model, data, input: feed.input, checkpoint, lastCallReturned, visit, holdsNewest });
  }

  async carryOut(): Promise<Outcome> {
    const { call, folder, model } = this.#opened;
    const verdict = await this.judge();
    if (!verdict) return this.#train(undefined);
    if (verdict.action === 'restart') {
      await this.#restart(listChanges(verdict.changes));
      return this.carryOut();
    }
    model.check?.(this.#checkpoint!);
    if (this.#wasKilledWhileClosing) await logKilledCall(new RunSinks(call.logs), folder!.modelDir, this.#checkpoint!);
    if (verdict.action === 'goOn') return this.#train(verdict);

    const outcome = this.report(verdict);
    if (model.inspect) await this.#handBackWeights(verdict);
    else await model.showWeights?.(await this.#checkpointOf(verdict));
    await this.#remember(verdict.identity, { holdsNewest: !verdict.phase, tookSteps: false });
    return outcome;
  }

  report({ phase, stop }: Recorded): Outcome {
    const { model, folder } = this.#opened;
    const checkpoint = this.#checkpoint!;
    const { globalStep } = phase ?? checkpoint;
    const recorded = { result: phase ? phase.result : model.resultOf?.(checkpoint), until: phase?.progress };
    const later = phase ? ` Later calls have taken it to step ${checkpoint.globalStep}.` : '';
    log.info(
      `Nothing was trained: this call has already finished in ${folder!.modelDir}, at step ${globalStep} ` +
        `(${stop.reason.message}).${later}`,
    );
    return { globalStep, stopReason: stop.reason, resumedFrom: checkpoint.globalStep, recorded };
  }

  async #restart(changes: string): Promise<void> {
    const { call, folder, feed, isChief } = this.#opened;
    if (isChief) {
      log.info(`Starting afresh. The old run has been moved to ${await moveRunAside(folder!)}.${changes}`);
    } else {
      const stamp = await folder!.stamp();
      const isStale = async (): Promise<boolean> =>
        (await folder!.stamp()) === stamp && (await folder!.steps()).at(-1) === this.#checkpoint!.globalStep;
      await call.replica!.waitFor(async () => ((await isStale()) ? 'the chief to move the old run aside' : undefined));
    }
    this.#checkpoint = await folder!.loadLatest();
    await feed.restart();
  }

  /**
   * Loads a finished call's weights into the user's model. Hooks and callbacks are restored and receive their end
   * events, as after any call, but nothing is saved or logged.
   */
  async #handBackWeights(verdict: Recorded): Promise<void> {
    const { call, folder, model } = this.#opened;
    const { stop, phase, identity } = verdict;
    const from = await this.#checkpointOf(verdict);
    const workspace = await model.openWorkspace({ isFresh: false });
    const target = { graph: model.graph, workspace, seed: call.seed };
    this.#opened.edits!.resume(from, {
      isOwnModel: this.#holdsNewest && !phase,
      isRecompiled: false,
      changes: [],
      signature: identity.computation?.signature,
    });
    const variables = variablesFor(from, { changes: [], keepsOwn: 'nothing' }, target);
    const checkpoint = new Checkpoint({ ...from, variables });
    const loop = await Loop.open({
      ...this.#opened.loopParts(workspace),
      hooks: model.hooks.filter((hook) => !savesIn(hook, folder!.modelDir)),
      restore: async () => ({ checkpoint, stop }),
    });
    await loop.close();
  }

  /** The checkpoint at which a finished call ended, or the newest if that one has been removed. */
  async #checkpointOf({ phase }: Recorded): Promise<Checkpoint> {
    const [folder, newest] = [this.#opened.folder!, this.#checkpoint!];
    if (!phase) return newest;
    const { globalStep } = phase;
    if ((await folder.steps()).includes(globalStep)) return folder.load(globalStep);
    log.warn(
      `The checkpoint of step ${globalStep} is gone, so the model gets the weights of step ${newest.globalStep}.`,
    );
    return newest;
  }

  async #train(verdict: GoOn | undefined): Promise<Outcome> {
    const { call, folder, data, feed, model, sinkHook, isChief } = this.#opened;
    const { replica, saving, frontEnd } = call;
    const workspace = await model.openWorkspace({ isFresh: !verdict });
    if (verdict) this.#resumeEdits(verdict);
    const start = verdict && startFrom(this.#checkpoint!, verdict, { graph: model.graph, workspace, seed: call.seed });
    if (verdict?.skipsAhead) await feed.restart();
    if (verdict) this.#announce(verdict);

    const limit = verdict?.record.limit ?? firstLimit(call.limit);
    const identity = verdict?.identity ?? (folder && identityOf(call, model, data, undefined));
    const record = verdict?.record ?? (identity && { identity, key: keyOf(identity), frontEnd, limit, earlier: [] });
    const recorder = record && new Recorder(this.#opened, record, start);
    const hooks = [
      ...model.hooks,
      ...(frontEnd === 'fit' ? [] : [stepLimit(limit.to)]),
      ...(recorder ? [this.#opened.edits!, recorder] : []),
      ...this.#replayRecord(verdict),
      WARN_OF_DIVERGENCE,
    ];
    const guard = folder && new NanTensorHook({ lossTensor: 'loss' });
    const hasSinks = call.logs.modelDir !== undefined || call.logs.sinks !== undefined;
    const steering = {
      evaluate: model.evaluateOnDemand && withLogging(model.evaluateOnDemand, sinkHook.sinks),
      hasPeers: replica !== undefined,
    };
    const parts: LoopParts = {
      ...this.#opened.loopParts(workspace),
      hooks: withDefaultHooks(hooks, { saving, isChief, guard, sinkHook: hasSinks ? sinkHook : undefined, steering }),
      writer: hasSinks ? sinkHook.writer : undefined,
      restore: recorder?.restore,
      lockedFolder: folder?.modelDir,
      // If the run cannot recover exactly, the error reaches the caller. A cluster is not exact anyway.
      maxRecoveries: folder && (replica || !feed.input.readsOnce) ? undefined : 0,
    };
    try {
      const { globalStep, stopReason, restoredFrom } = await (replica?.run(parts, model.step) ??
        Loop.runToEnd(parts, model.step));
      return {
        globalStep,
        stopReason: stopReason!,
        resumedFrom: verdict ? restoredFrom && this.#checkpoint!.globalStep : undefined,
      };
    } finally {
      if (identity && recorder?.hasSaved)
        await this.#remember(identity, { holdsNewest: true, tookSteps: recorder.tookSteps });
    }
  }

  #announce({ changes, stop }: GoOn): void {
    const { call, folder } = this.#opened;
    // A loop of calls in one process would repeat this line, and the command line prints its own.
    if (!stop && !this.#holdsNewest && call.frontEnd !== 'command') {
      log.info(`Resuming from step ${this.#checkpoint!.globalStep} in ${folder!.modelDir}.`);
    }
    if (changes.length > 0) log.info(`This call differs from the run that it continues.${listChanges(changes)}`);
  }

  #resumeEdits({ changes, keepsOwn, stop, identity }: GoOn): void {
    const { call, model } = this.#opened;
    const edits = this.#opened.edits!;
    const isOwnModel = this.#holdsNewest;
    edits.resume(stop || isOwnModel ? this.#checkpoint! : beforeItsEnd(this.#checkpoint!), {
      isOwnModel,
      isRecompiled: keepsOwn === 'everything',
      changes,
      signature: identity.computation?.signature,
    });
    if (stop || call.ifChanged === 'continue') edits.acceptLoss();
    edits.refuseIfLost({
      mayBeRestored: model.listeners.some((each) => 'restoreState' in each || 'createFromTensors' in each),
    });
  }

  /** A backup-only folder is removed when the run ends, so it keeps nothing for a replay. */
  #replayRecord(verdict: GoOn | undefined): Hook[] {
    const { call, folder } = this.#opened;
    if (!folder || call.logs.modelDir === undefined) return [];
    if (call.replica) return [clusterMark()];
    const isBreak = verdict?.startsPhase || verdict?.skipsAhead || call.resumeInput === false;
    return [new ReplayRecordHook(folder.modelDir, { isNewStart: Boolean(isBreak && !verdict?.stop) })];
  }

  async #remember(
    declared: Identity,
    { holdsNewest, tookSteps }: Record<'holdsNewest' | 'tookSteps', boolean>,
  ): Promise<void> {
    const { call, folder, data, model } = this.#opened;
    const { modelDir } = folder!;
    try {
      recordVisit(call.owner, modelDir, {
        stamp: holdsNewest ? await folder!.stamp() : undefined,
        tookSteps: tookSteps || (lastVisit(call.owner, modelDir)?.tookSteps ?? false),
        declared,
        observed: identityOf(call, model, data, declared),
        state: model.inspect?.(),
      });
    } catch (error) {
      // The call's own error matters more, and without a visit the next call is merely compared more strictly.
      log.debug(`The state of the model after the call is not known: ${String(error)}`);
    }
  }
}
