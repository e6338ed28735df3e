// A streaming metric is a few sums and a formula. The step computes each batch's sums; the host adds them up in
// float64, so the result does not depend on the batch size.
import type { Tensor } from '@tensorflow/tfjs';

/** Which way a metric improves. */
export type Direction = 'increase' | 'decrease';

/** A metric's sums over every batch so far. */
export type Totals<Sum extends string = string> = Readonly<Record<Sum, Float64Array>>;

/**
 * A streaming metric, computed over a whole evaluation. Create one inside a model function, with the functions in
 * `metrics`.
 */
export interface Metric<Sum extends string = string, Result = number> {
  /** This batch's contribution to each sum. */
  readonly sums: Readonly<Record<Sum, Tensor>>;
  /** Which way the metric improves. It is absent when higher is neither better nor worse. */
  readonly direction: Direction | undefined;
  /**
   * For a metric that needs the examples themselves. With this method, each of `sums` is a list, and batches are
   * appended to it, not added. It returns lists that give the same result and are as short as they can be. It is called
   * from time to time, and before `result`.
   */
  compact?(lists: Totals<Sum>): Totals<Sum>;
  /** The metric's value, from the sums over every batch so far. */
  result(totals: Totals<Sum>): Result;
}

/**
 * A metric whose value is a matrix. An `evaluate` call returns it. Hooks, logs and the history of a run hold numbers
 * only, and leave it out.
 */
export interface MatrixMetric<Sum extends string = string> extends Metric<Sum, number[][]> {
  readonly isMatrix: true;
}

/** The values of those of `Metrics` that are a {@link MatrixMetric}, or a function that makes one. */
export type MatricesOf<Metrics> = {
  [Name in keyof Metrics as Metrics[Name] extends MatrixMetric | ((...args: never) => MatrixMetric)
    ? Name
    : never]: number[][];
};
