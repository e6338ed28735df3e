// A streaming metric is a few sums and a formula. The step computes each batch's sums; the host adds them up in
// float64, so the result does not depend on the batch size.
import type { Tensor } from '@tensorflow/tfjs';

/** Which way a metric improves. */
export type Direction = 'increase' | 'decrease';

/** A metric of a whole evaluation. Those in `metrics` are made inside a model function. */
export interface Metric<Sum extends string = string> {
  /** This batch's share of each sum. */
  readonly sums: Readonly<Record<Sum, Tensor>>;
  /** Absent when higher is neither better nor worse. */
  readonly direction: Direction | undefined;
  /** The metric's value, from the sums over every batch so far. */
  result(totals: Readonly<Record<Sum, Float64Array>>): number;
}
