// All the sinks of one run: the model folder's, the user's, and those that single hooks ask for.
import { hasFiles } from '#platform/sinks/log-files';
import type { MaybePromise } from '../runtime/promises.js';
import { GuardedSink } from './guarded-sink.js';
import { createOutletSink, outletsDeclaredBy } from './outlets.js';
import { runIdOf } from './run-id.js';
import { RunLogSink } from './run-log/run-log-sink.js';
import { RunWriter } from './run-writer.js';
import type { LoggedEvaluation, LoggedExport, Outlet, RunOutcome, RunStart, Sink } from './sink.js';
import { TensorBoardSink } from './tensorboard/tensorboard-sink.js';
import type { Writer } from './writer.js';

/** Where a run logs. */
export interface RunSinksOptions {
  /** Gets TensorBoard's event files and the run log, where there is a file system. */
  readonly modelDir?: string | undefined;
  /** Further destinations. */
  readonly sinks?: readonly Sink[] | undefined;
}

type Action = (sink: Sink) => MaybePromise<unknown>;

export class RunSinks {
  /** The writer of training. What it gets before `open` is kept until then. */
  readonly writer: Writer = new RunWriter(this);
  readonly #evaluationWriters = new Map<string, RunWriter>();
  readonly #modelDir: string | undefined;
  readonly #members: GuardedSink[];
  /** Opened for hooks with `useMlflow` or `useGraphite`. They hear nothing else. */
  readonly #guests: GuardedSink[] = [];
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
    for (const guarded of this.#all) guarded.open(this.#start);
    for (const call of this.#beforeOpen.splice(0)) call();
  }

  /** The writer of the evaluation called `name`. */
  evaluationWriter(name: string): RunWriter {
    const writer = this.#evaluationWriters.get(name) ?? new RunWriter(this, name);
    this.#evaluationWriters.set(name, writer);
    return writer;
  }

  evaluation(evaluation: LoggedEvaluation): void {
    this.evaluationWriter(evaluation.name).result(evaluation);
  }

  export(exported: LoggedExport): void {
    this.broadcast((sink) => sink.export?.(exported));
  }

  /** Calls `action` with each sink. A sink's error does not come back. */
  broadcast(action: Action): void {
    this.#callEach(this.#members, action);
  }

  someHave(method: keyof Sink): boolean {
    return this.#members.some(({ sink }) => sink[method] !== undefined);
  }

  flush(): void {
    this.#callEach(this.#all, (sink) => sink.flush?.());
  }

  /** Throws now if one of `hooks`, which may not run for an hour, asks for a server that has no address. */
  checkOutlets(hooks: readonly object[]): void {
    for (const { owner, outlet } of hooks.flatMap(outletsDeclaredBy)) this.outlet(outlet, owner);
  }

  /** A way to write to one server alone: through the run's own sink for it, else through one made on demand. */
  outlet(outlet: Outlet, owner: string): Pick<Writer, 'scalars'> {
    const targets = this.#all.filter(({ sink }) => sink.outlet === outlet);
    if (targets.length === 0) {
      const guest = new GuardedSink(createOutletSink(outlet, owner));
      if (this.#start) guest.open(this.#start);
      this.#guests.push(guest);
      targets.push(guest);
    }
    return { scalars: (step, values) => this.#callEach(targets, (sink) => sink.scalars?.(step, values)) };
  }

  async close(outcome: RunOutcome): Promise<void> {
    if (!this.#start) return;
    for (const writer of this.#evaluationWriters.values()) writer.release();
    this.#start = undefined;
    await Promise.all(this.#all.map((guarded) => guarded.close(outcome)));
    this.#beforeOpen = [];
  }

  get #all(): GuardedSink[] {
    return [...this.#members, ...this.#guests];
  }

  #callEach(targets: readonly GuardedSink[], action: Action): void {
    if (this.#start) for (const guarded of targets) guarded.call(action);
    else this.#beforeOpen.push(() => this.#callEach(targets, action));
  }
}
