// Adds up the results of batches over an epoch or an evaluation: means weighted by examples, and streaming metrics.
import type { Tensor } from '@tensorflow/tfjs';
import * as v from 'valibot';
import { ownValue } from '../runtime/records.js';
import { anyNumber, recordOf } from '../runtime/saved-state.js';
import type { Value } from '../runtime/value.js';
import type { Direction, MatrixMetric, Metric } from './metric.js';
import { isMetric, MetricTotals } from './metric-totals.js';

/** One value to report: a batch's mean, given as a tensor or by its name, or a streaming metric. */
interface Tallied {
  readonly name: string;
  readonly value: Tensor | string | Metric | MatrixMetric;
  readonly direction: Direction | undefined;
}

/** The result of fetching `Tally.fetches`. */
export type BatchResults = readonly (number | Readonly<Record<string, number | Value>>)[];

export const TallySchema = v.object({
  examples: v.number(),
  totals: recordOf(v.union([anyNumber, recordOf(v.instance(Float64Array))])),
});

type TallyState = v.InferOutput<typeof TallySchema>;

const isMatrix = ({ value }: Tallied): boolean => typeof value === 'object' && 'isMatrix' in value;

export class Tally {
  /** The names of the values that are numbers, and not matrices. */
  readonly names: readonly string[];
  /** Which way each value improves, for those that declare it. */
  readonly directions: Readonly<Record<string, Direction>>;
  readonly fetches: readonly (Tensor | string | Metric['sums'])[];
  /** For each batch mean, its sum weighted by examples. */
  readonly #sums: Float64Array;
  readonly #streaming: readonly (MetricTotals | undefined)[];
  /** Their fetches come after those of the numbers. */
  readonly #matrices: readonly (readonly [name: string, totals: MetricTotals<number[][]>])[];
  #examples = 0;

  constructor(all: readonly Tallied[]) {
    const entries = all.filter((entry) => !isMatrix(entry));
    this.#matrices = all.filter(isMatrix).map(({ name, value }) => [name, new MetricTotals(value as MatrixMetric)]);
    this.names = entries.map(({ name }) => name);
    this.directions = Object.fromEntries(
      entries.flatMap(({ name, direction }) => (direction ? [[name, direction]] : [])),
    );
    this.#sums = new Float64Array(entries.length);
    this.#streaming = entries.map(({ value }) =>
      isMetric.accepts(value) ? new MetricTotals(value as Metric) : undefined,
    );
    this.fetches = [
      ...entries.map(({ value }, index) => this.#streaming[index]?.metric.sums ?? (value as Tensor | string)),
      ...this.#matrices.map(([, { metric }]) => metric.sums),
    ];
  }

  add(results: BatchResults, examples: number): void {
    this.#examples += examples;
    for (let index = 0; index < results.length; index++) {
      const result = results[index]!;
      if (typeof result === 'number') this.#sums[index]! += result * examples;
      else (this.#streaming[index] ?? this.#matrices[index - this.names.length]![1]).add(result);
    }
  }

  /** Puts that batch's own values into `logs`. */
  ofBatch<Logs extends Record<string, number>>(results: BatchResults, logs: Logs): Logs {
    for (let index = 0; index < this.names.length; index++) {
      const result = results[index]!;
      (logs as Record<string, number>)[this.names[index]!] =
        typeof result === 'number' ? result : this.#resultOfOne(index, result);
    }
    return logs;
  }

  /** The value at `index`, over every batch since the last reset. */
  result(index: number): number {
    return this.#streaming[index]?.result() ?? this.#sums[index]! / this.#examples;
  }

  results(): Record<string, number> {
    return Object.fromEntries(this.names.map((name, index) => [name, this.result(index)]));
  }

  matrices(): Record<string, number[][]> {
    return Object.fromEntries(this.#matrices.map(([name, totals]) => [name, totals.result()]));
  }

  reset(): void {
    this.#examples = 0;
    this.#sums.fill(0);
    for (const totals of this.#streaming) totals?.reset();
    for (const [, totals] of this.#matrices) totals.reset();
  }

  saveState(): TallyState {
    const totals = this.names.map((name, index) => [name, this.#streaming[index]?.totals ?? this.#sums[index]]);
    return { examples: this.#examples, totals: Object.fromEntries(totals) };
  }

  restoreState({ examples, totals }: TallyState): void {
    this.reset();
    if (examples === 0) return;
    this.#examples = examples;
    for (const [index, name] of this.names.entries()) {
      // A metric that was added since the checkpoint has no total for the first part of the epoch.
      const saved = ownValue(totals, name) ?? Number.NaN;
      const streaming = this.#streaming[index];
      if (typeof saved === 'number') this.#sums[index] = saved;
      else if (streaming) streaming.totals = saved;
    }
  }

  #resultOfOne(index: number, sums: Readonly<Record<string, number | Value>>): number {
    const totals = new MetricTotals(this.#streaming[index]!.metric);
    totals.add(sums);
    return totals.result();
  }
}
