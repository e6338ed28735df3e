import type { Value } from '../runtime/value.js';

/** A setting of a run, such as its learning rate. */
export type ParamValue = string | number | boolean;

/** Numbers by the tag of their curve. */
export type Scalars = Readonly<Record<string, number>>;

/** What hooks and callbacks log through. Calls return at once and never throw for a fault of the destination. */
export interface Writer {
  /** Adds a point to each tag's curve. */
  scalars(step: number, values: Scalars): void;
  /** Only TensorBoard shows it. */
  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void;
  text(step: number, tag: string, text: string): void;
  /** Records the run's settings. */
  params(values: Readonly<Record<string, ParamValue>>): void;
}

/** The writer of a session that has nowhere to log. */
export const nullWriter: Writer = { scalars() {}, histogram() {}, text() {}, params() {} };
