import type { Value } from '../runtime/value.js';

/** A setting of a run, such as its learning rate. */
export type ParamValue = string | number | boolean;

/** What hooks and callbacks log through. Calls return at once and never throw for a fault of the destination. */
export interface Writer {
  scalars(step: number, values: Readonly<Record<string, number>>): void;
  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void;
  text(step: number, tag: string, text: string): void;
  params(values: Readonly<Record<string, ParamValue>>): void;
}

/** The writer of a session that has nowhere to log. */
export const nullWriter: Writer = { scalars() {}, histogram() {}, text() {}, params() {} };
