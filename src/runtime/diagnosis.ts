// Why a step diverged, as data. `NanLossError` carries it, and `debug/` finds it.
import type { Shape, Value } from './value.js';

/** A line of the user's own code. */
export interface SourceLine {
  /** A path, or in a browser a URL. */
  readonly file: string;
  readonly line: number;
}

/** The range of one operand. NaN elements are left out of it, and it is NaN if there are no others. */
export interface OperandRange {
  readonly shape: Shape;
  readonly min: number;
  readonly max: number;
}

/** Where a NaN or an infinity first arose in a training step. */
export interface Diagnosis {
  /** The number that the step would have had: 1 for the first. */
  readonly step: number;
  readonly phase: 'input' | 'forward' | 'backward' | 'update';
  /**
   * The TF.js kernel, such as `'Log'`. In the backward pass, it is the kernel whose gradient failed. For `'input'` it
   * is the input's name, for `'update'` the optimizer's, and for a spike it is `'loss'`.
   */
  readonly op: string;
  /** The user's own call of the op, if there is one. */
  readonly source: SourceLine | undefined;
  /** The innermost layer's name, as in its variables' names. */
  readonly layer: string | undefined;
  /** The affected rows of the batch, from 0, if they can be told apart. */
  readonly rows: readonly number[] | undefined;
  readonly operands: readonly OperandRange[];
  /** The step's batch and feeds, by input name. */
  readonly batch: Readonly<Record<string, Value | { shape: Shape; dtype: 'string'; data: readonly string[] }>>;
  /** The diagnosis in words, with suggestions for what to try. */
  readonly message: string;
}
