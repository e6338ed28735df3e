// All the sinks of one run: the model folder's, the user's, and those that single hooks ask for.
import { environmentVariable } from '#platform/runtime/host';
import { hasFiles } from '#platform/sinks/log-files';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import type { MaybePromise } from '../runtime/promises.js';
import { GraphiteSink } from './graphite/graphite-sink.js';
import { GuardedSink } from './guarded-sink.js';
import { MlflowSink } from './mlflow/mlflow-sink.js';
import { runIdOf } from './run-id.js';
import { RunLogSink } from './run-log/run-log-sink.js';
import { type Audience, RunWriter, withPrefix } from './run-writer.js';
import type { LoggedEvaluation, LoggedExport, RunOutcome, RunStart, Sink } from './sink.js';
import { TensorBoardSink } from './tensorboard/tensorboard-sink.js';
import type { Outlet, SessionWriter, Writer } from './writer.js';

/** Where a run logs. */
export interface RunSinksOptions {
  /** The folder for TensorBoard's event files and the run log, where there is a file system. */
  readonly modelDir?: string | undefined;
  /** Additional destinations. */
  readonly sinks?: readonly Sink[] | undefined;
}

type Action = (sink: Sink) => MaybePromise<unknown>;

const SERVERS = {
  graphite: {
    option: 'useGraphite',
    variable: 'GRAPHITE_HOST',
    SinkClass: GraphiteSink,
    example: 'GraphiteSink({ host })',
  },
  mlflow: {
    option: 'useMlflow',
    variable: 'MLFLOW_TRACKING_URI',
    SinkClass: MlflowSink,
    example: 'MlflowSink({ trackingUri })',
  },
} as const satisfies Record<Outlet, unknown>;

/** Makes a sink for the server that the environment names. */
function sinkFromEnvironment(outlet: Outlet): Sink {
  const { option, variable, SinkClass, example } = SERVERS[outlet];
  if (environmentVariable(variable) !== undefined) return new SinkClass();
  throw new InvalidArgumentError(
    `A hook has "${option}" or calls writer.to('${outlet}'), but there is no address to send to. ` +
      `Set ${variable}, or add new ${example} to the run's sinks.`,
  );
}

/**
 * Returns the writer for a session's hooks. Unless `given` already belongs to a run's sinks, the result also has
 * `ownSinks`, which the session must open and close. A `given` writer stays the caller's to close.
 */
export function sessionWriterFor(given: Writer | undefined): { writer: SessionWriter; ownSinks?: RunSinks } {
  if (given instanceof RunWriter) return { writer: given };
  const ownSinks = new RunSinks({ sinks: given && [withPrefix('', given)] });
  return { writer: ownSinks.writer, ownSinks };
}

export class RunSinks implements Audience {
  /** The writer for training. It buffers what it receives before `open`. */
  readonly writer: SessionWriter = new RunWriter(this);
  readonly #evaluationWriters = new Map<string, RunWriter>();
  readonly #outletWriters = new Map<Outlet, RunWriter>();
  readonly #modelDir: string | undefined;
  readonly #members: GuardedSink[];
  /** Opened on demand for `writer.to`. They get none of the run's other values. */
  readonly #guests: GuardedSink[] = [];
  #start: RunStart | undefined;
  #beforeOpen: (() => void)[] = [];

  constructor({ modelDir: given, sinks = [] }: RunSinksOptions = {}) {
    const modelDir = given && resolveOutputPath(given);
    this.#modelDir = modelDir;
    const inFolder = modelDir && hasFiles ? [new RunLogSink(modelDir), new TensorBoardSink({ logDir: modelDir })] : [];
    this.#members = [...inFolder, ...new Set(sinks)].map((sink) => new GuardedSink(sink));
  }

  /** Opening again means that the run has returned to an earlier step, after a fault or a rewind. */
  open(start: Omit<RunStart, 'id'>): void {
    if (this.#start) {
      if (start.mode === 'train') this.#callEach(this.#all, (sink) => sink.rewind?.(start.globalStep));
      return;
    }
    this.#start = { ...start, modelDir: this.#modelDir ?? start.modelDir };
    for (const guarded of this.#all) this.#openSink(guarded);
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

  broadcast(action: Action): void {
    this.#callEach(this.#members, action);
  }

  someHave(method: keyof Sink): boolean {
    return this.#members.some(({ sink }) => sink[method] !== undefined);
  }

  flush(): void {
    this.#callEach(this.#all, (sink) => sink.flush?.());
  }

  /** Throws now if one of `hooks`, which may not run for an hour, writes to a server that has no address. */
  checkOutlets(hooks: readonly object[]): void {
    for (const { outlets = [] } of hooks as { outlets?: Outlet[] }[])
      for (const outlet of outlets) this.writer.to(outlet);
  }

  writerTo(outlet: Outlet): SessionWriter {
    const known = this.#outletWriters.get(outlet);
    if (known) return known;
    const targets = this.#members.filter(({ sink }) => sink.outlet === outlet);
    if (targets.length === 0) {
      const guest = new GuardedSink(sinkFromEnvironment(outlet));
      this.#openSink(guest);
      this.#guests.push(guest);
      targets.push(guest);
    }
    const writer = new RunWriter({ broadcast: (action) => this.#callEach(targets, action), writerTo: this.writer.to });
    this.#outletWriters.set(outlet, writer);
    return writer;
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

  #openSink(guarded: GuardedSink): void {
    if (!this.#start) return;
    // The id is made late, so that a session without sinks writes nothing to its folder.
    this.#start = { ...this.#start, id: this.#start.id ?? runIdOf(this.#start.modelDir) };
    guarded.open(this.#start);
  }

  #callEach(targets: readonly GuardedSink[], action: Action): void {
    if (this.#start) for (const guarded of targets) guarded.call(action);
    else this.#beforeOpen.push(() => this.#callEach(targets, action));
  }
}
