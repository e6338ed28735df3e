// All the sinks of one run behind one writer: the model folder's, the user's, and those that single hooks ask for.
import { hasFiles } from '#platform/sinks/files';
import type { MaybePromise } from '../runtime/promises.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { describeValue } from '../runtime/wording.js';
import { GuardedSink, writerOf } from './guarded-sink.js';
import { createOutletSink, outletsDeclaredBy } from './outlets.js';
import { runIdOf } from './run-id.js';
import { RunLogSink } from './run-log/run-log-sink.js';
import type { LoggedEvaluation, LoggedExport, Outlet, RunOutcome, RunStart, Sink } from './sink.js';
import { TensorBoardSink } from './tensorboard/tensorboard-sink.js';
import { warnOncePerSubject } from './warnings.js';
import type { ParamValue, Writer } from './writer.js';

type Scalars = Readonly<Record<string, number>>;

/** Where a run logs. */
export interface RunSinksOptions {
  /** Gets TensorBoard's event files and the run log, where there is a file system. */
  readonly modelDir?: string | undefined;
  /** Further destinations. */
  readonly sinks?: readonly Sink[] | undefined;
}

/** What stands behind a writer that {@link RunSinks} handed out. */
export interface WriterOrigin {
  readonly sinks: RunSinks;
  /** The writer's `scalars`, passing over the sinks of some outlets. */
  scalarsExcept(outlets: readonly Outlet[], step: number, values: Scalars): void;
}

const origins = new WeakMap<Writer, WriterOrigin>();

export const originOf = (writer: Writer): WriterOrigin | undefined => origins.get(writer);

export class RunSinks {
  /** The writer of training. What it gets before `open` is kept until then. */
  readonly writer: Writer = this.#createWriter(undefined);
  readonly #modelDir: string | undefined;
  readonly #members: GuardedSink[];
  /** Opened for hooks with `useMlflow` or `useGraphite`. They hear nothing else. */
  readonly #guests: GuardedSink[] = [];
  /** A hook may log running totals all through an evaluation. Only the last of them belongs on its curve. */
  readonly #heldScalars = new Map<string, { step: number; values: Scalars; except: readonly Outlet[] }>();
  readonly #warn = warnOncePerSubject();
  #start: RunStart | undefined;
  #beforeOpen: (() => void)[] = [];

  constructor({ modelDir, sinks = [] }: RunSinksOptions = {}) {
    this.#modelDir = modelDir;
    const inFolder = modelDir && hasFiles ? [new RunLogSink(modelDir), new TensorBoardSink({ logDir: modelDir })] : [];
    this.#members = [...inFolder, ...new Set(sinks)].map((sink) => new GuardedSink(sink));
  }

  /** Opening again means that the run has recovered from a fault, and is back at an earlier step. */
  open(start: Omit<RunStart, 'id'>): void {
    if (this.#start) {
      if (start.mode === 'train') this.broadcast((sink) => sink.rewind?.(start.globalStep));
      return;
    }
    const modelDir = this.#modelDir ?? start.modelDir;
    this.#start = { ...start, modelDir, id: runIdOf(modelDir) };
    for (const guarded of [...this.#members, ...this.#guests]) guarded.open(this.#start);
    for (const call of this.#beforeOpen.splice(0)) call();
  }

  /** The writer of the evaluation called `name`. */
  evaluationWriter(name: string): Writer {
    return this.#createWriter(name);
  }

  evaluation({ name, globalStep, metrics: all, directions }: LoggedEvaluation): void {
    const { [GLOBAL_STEP]: _step, ...rest } = all;
    const metrics = this.#numbersAmong(rest);
    this.#releaseScalars(name, (tag, step) => step !== globalStep || !Object.hasOwn(metrics, tag));
    this.broadcast((sink) =>
      sink.evaluation
        ? sink.evaluation({ name, globalStep, metrics, directions })
        : writerOf(sink, name).scalars?.(globalStep, metrics),
    );
  }

  export(exported: LoggedExport): void {
    this.broadcast((sink) => sink.export?.(exported));
  }

  /** Calls `action` with each sink. A sink's error does not come back. */
  broadcast(action: (sink: Sink) => MaybePromise<unknown>): void {
    this.#callEach(this.#members, action);
  }

  someHave(method: keyof Sink): boolean {
    return this.#members.some(({ sink }) => sink[method] !== undefined);
  }

  flush(): void {
    this.#callEach([...this.#members, ...this.#guests], (sink) => sink.flush?.());
  }

  /** Throws now if one of `hooks`, which may not run for an hour, asks for a server that has no address. */
  checkOutlets(hooks: readonly object[]): void {
    for (const { owner, outlet } of hooks.flatMap(outletsDeclaredBy)) this.outlet(outlet, owner);
  }

  /** A way to write to one server alone: through the run's own sink for it, else through one made on demand. */
  outlet(outlet: Outlet, owner: string): Pick<Writer, 'scalars'> {
    const targets = [...this.#members, ...this.#guests].filter(({ sink }) => sink.outlet === outlet);
    if (targets.length === 0) {
      const guest = new GuardedSink(createOutletSink(outlet, owner));
      if (this.#start) guest.open(this.#start);
      this.#guests.push(guest);
      targets.push(guest);
    }
    return {
      scalars: (step, values) => {
        const numbers = this.#numbersAmong(values);
        this.#callEach(targets, (sink) => sink.scalars?.(step, numbers));
      },
    };
  }

  async close(outcome: RunOutcome): Promise<void> {
    if (!this.#start) return;
    for (const name of this.#heldScalars.keys()) this.#releaseScalars(name);
    this.#start = undefined;
    await Promise.all([...this.#members, ...this.#guests].map((guarded) => guarded.close(outcome)));
    this.#beforeOpen = [];
  }

  #callEach(targets: readonly GuardedSink[], action: (sink: Sink) => MaybePromise<unknown>): void {
    if (this.#start) for (const guarded of targets) guarded.call(action);
    else this.#beforeOpen.push(() => this.#callEach(targets, action));
  }

  #createWriter(evaluationName: string | undefined): Writer {
    const write = (action: (writer: Partial<Writer>) => unknown): void =>
      this.broadcast((sink) => action(writerOf(sink, evaluationName)));
    const scalarsExcept = (except: readonly Outlet[], step: number, given: Scalars): void => {
      if (!this.#isStep(step)) return;
      const values = this.#numbersAmong(given);
      if (evaluationName === undefined) this.#sendScalars(undefined, step, values, except);
      else this.#holdScalars(evaluationName, step, values, except);
    };
    const writer: Writer = {
      scalars: (step, values) => scalarsExcept([], step, values),
      histogram: (step, tag, values) => this.#isStep(step) && write((to) => to.histogram?.(step, tag, values)),
      text: (step, tag, text) => this.#isStep(step) && write((to) => to.text?.(step, tag, String(text))),
      params: (values) => write((to) => to.params?.(plainParams(values))),
    };
    origins.set(writer, { sinks: this, scalarsExcept });
    return writer;
  }

  #sendScalars(evaluationName: string | undefined, step: number, values: Scalars, except: readonly Outlet[]): void {
    if (Object.keys(values).length === 0) return;
    this.broadcast(
      (sink) => (sink.outlet && except.includes(sink.outlet)) || writerOf(sink, evaluationName).scalars?.(step, values),
    );
  }

  #holdScalars(name: string, step: number, values: Scalars, except: readonly Outlet[]): void {
    const held = this.#heldScalars.get(name);
    if (held?.step === step && held.except.join() === except.join()) held.values = { ...held.values, ...values };
    else {
      this.#releaseScalars(name);
      this.#heldScalars.set(name, { step, values, except });
    }
  }

  #releaseScalars(name: string, keeps = (_tag: string, _step: number): boolean => true): void {
    const held = this.#heldScalars.get(name);
    if (!held) return;
    this.#heldScalars.delete(name);
    const kept = Object.entries(held.values).filter(([tag]) => keeps(tag, held.step));
    this.#sendScalars(name, held.step, Object.fromEntries(kept), held.except);
  }

  #isStep(step: number): boolean {
    if (Number.isSafeInteger(step)) return true;
    this.#warn('step', `Nothing is logged for a step that is ${describeValue(step)}. A step must be a whole number.`);
    return false;
  }

  /** A copy of the entries that are numbers, so that the caller may reuse its object. */
  #numbersAmong(values: Scalars): Scalars {
    const numbers = { ...values };
    for (const tag in numbers) {
      if (typeof numbers[tag] === 'number') continue;
      this.#warn(
        `tag ${tag}`,
        `"${tag}" is not logged: a scalar must be a number, but got ${describeValue(numbers[tag])}.`,
      );
      delete numbers[tag];
    }
    return numbers;
  }
}

/** Settings often hold lists and gaps, such as layer sizes and options left unset. Those become JSON, or are left out. */
function plainParams(values: Readonly<Record<string, unknown>>): Record<string, ParamValue> {
  const plain = (value: unknown): ParamValue => {
    if (typeof value === 'boolean' || (typeof value === 'number' && Number.isFinite(value))) return value;
    return typeof value === 'object' ? JSON.stringify(value) : String(value);
  };
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([key, value]) => [key, plain(value)]));
}
