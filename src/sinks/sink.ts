// What a destination for a run's logs may implement. Hooks see none of this: they log through a Writer.
import type { SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { messageOf } from '../runtime/errors.js';
import { is, type Rule, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Outlet, Scalars, Writer } from './writer.js';

/** How a run starts or resumes. */
export interface RunStart {
  /** Only training supersedes what was logged before, and decides the run's status. */
  readonly mode: 'train' | 'eval' | 'predict';
  /** Steps completed. Whatever earlier training logged past this step is about to be logged again. */
  readonly globalStep: number;
  readonly modelDir?: string | undefined;
  /** The same for every process that works in the model folder. */
  readonly id?: string | undefined;
  /** The checkpoint that the run continues from. */
  readonly restoredFrom?: string | undefined;
}

/** How a run ended. A paused run was interrupted by a signal, and can be resumed. */
export interface RunOutcome {
  readonly status: 'finished' | 'paused' | 'failed';
  readonly message: string;
  readonly globalStep?: number | undefined;
}

/** The result of an evaluation. */
export interface LoggedEvaluation {
  readonly name: string;
  readonly globalStep: number;
  readonly metrics: Scalars;
  /** The direction in which each metric improves, for the metrics that declare one. */
  readonly directions?: Readonly<Record<string, 'increase' | 'decrease'>> | undefined;
  /** True if an `evaluate` command requested it. Such a result does not affect early stopping or best scores. */
  readonly isOnDemand?: boolean | undefined;
}

/** An exported model. */
export interface LoggedExport {
  /** The name of its exporter. */
  readonly name: string;
  /** The folder that holds its files. */
  readonly path: string;
  readonly globalStep: number;
}

/** One op of the training step. */
export interface LoggedOp {
  readonly name: string;
  readonly op: string;
  readonly inputs: readonly string[];
}

/** The speed and memory of training since the last report. */
export interface Vitals {
  readonly globalStep: number;
  readonly stepsPerSec: number;
  /** Resident memory, if the platform reports it. */
  readonly memoryBytes?: number | undefined;
  /** What a step spent on `input`, the `engine` and each `hook:<name>`, on average over a sample of steps. */
  readonly msPerStep: Readonly<Record<string, number>>;
}

/**
 * A destination for a run's logs: any object with some of these methods. They should return at once. A returned promise
 * is awaited only when the run closes, and an error becomes a warning.
 */
export interface Sink extends Partial<Writer> {
  /** The sink's name in warnings. */
  readonly name?: string | undefined;
  /** Makes it the sink that `writer.to` writes to. */
  readonly outlet?: Outlet | undefined;
  /** Called before any other method. */
  open?(start: RunStart): MaybePromise<unknown>;
  /** Called when training returns to a checkpoint, and will run the steps after `globalStep` again. */
  rewind?(globalStep: number): void;
  /**
   * Returns the writer for an evaluation's values. Without this method, they go to this sink, as `eval/loss` or
   * `eval_<name>/loss`.
   */
  evaluationWriter?(name: string): Partial<Writer>;
  /** Called after each evaluation. Without it, the metrics arrive as the evaluation's scalars. */
  evaluation?(evaluation: LoggedEvaluation): void;
  /** Called once a checkpoint's file is on disk. */
  checkpoint?(checkpoint: SavedCheckpoint): void;
  /** Called once an export's files are on disk. After a kill, the same export may be reported again. */
  export?(exported: LoggedExport): void;
  /** @internal For TensorBoard, at the start of training. */
  graph?(nodes: readonly LoggedOp[]): void;
  /** @internal For the dashboard, every few seconds. */
  vitals?(vitals: Vitals): void;
  /** Called before each checkpoint. A resumed run does not log the checkpoint's steps again. */
  flush?(): MaybePromise<unknown>;
  /** Called last. The run waits less than ten seconds for it. */
  close?(outcome: RunOutcome): MaybePromise<unknown>;
}

const RECEIVERS = [
  'scalars',
  'histogram',
  'text',
  'image',
  'event',
  'params',
  'evaluation',
  'checkpoint',
  'export',
] as const;

export const isOutlet: Rule = is.oneOf('mlflow', 'graphite');

export const isSink: Rule = rule(`an object with one or more of the methods ${RECEIVERS.join(', ')}`, (value) =>
  RECEIVERS.some((method) => typeof (value as Sink | null | undefined)?.[method] === 'function'),
);

/** The outcome of a run that `error` ended, or without an error, of one that stopped for `reason`. */
export function outcomeOf(error?: unknown, reason?: { readonly kind: string; readonly message: string }): RunOutcome {
  if (error !== undefined) return { status: 'failed', message: messageOf(error) };
  return { status: reason?.kind === 'signal' ? 'paused' : 'finished', message: reason?.message ?? '' };
}

/** `eval` or `eval_<name>`: an evaluation's folder, and the prefix of its tags where there are no folders. */
export function evaluationLabel(name: string): string {
  return name === '' || name === 'eval' ? 'eval' : `eval_${name.replace(/[\\/]/g, '_')}`;
}

/** Returns `values` with each tag renamed by `tagOf`. */
export function retag<T>(values: Readonly<Record<string, T>>, tagOf: (tag: string) => string): Record<string, T> {
  return Object.fromEntries(Object.entries(values).map(([tag, value]) => [tagOf(tag), value]));
}
