// Turns each batch's results into logs, and adds them up over an epoch or an evaluation.
import * as tf from '@tensorflow/tfjs';
import type { Direction } from '../../metrics/metric.js';
import { MetricTotals } from '../../metrics/metric-totals.js';
import type { Value } from '../../runtime/value.js';
import type { Fetches } from '../../session/fetch.js';
import { emptyLogs, type Logs } from '../events.js';
import type { Report } from './steps.js';

type Sums = Readonly<Record<string, number | Value>>;

/** One for each report. */
export type BatchResults = readonly (number | Sums)[];

export type TallyState = {
  readonly examples: number;
  readonly totals: Readonly<Record<string, number | Record<string, Float64Array>>>;
};

export class Tally {
  readonly names: readonly string[];
  readonly directions: Readonly<Record<string, Direction>>;
  /** What gives a batch's {@link BatchResults}. */
  readonly fetches: Fetches;
  /** For a report that is a batch's mean: its sum, weighted by examples. */
  readonly #sums: Float64Array;
  readonly #streaming: readonly (MetricTotals | undefined)[];
  #examples = 0;

  constructor(reports: readonly Report[]) {
    this.names = reports.map(({ name }) => name);
    this.directions = Object.fromEntries(
      reports.flatMap(({ name, direction }) => (direction ? [[name, direction]] : [])),
    );
    this.fetches = reports.map(({ value }) => (value instanceof tf.Tensor ? value : value.sums));
    this.#sums = new Float64Array(reports.length);
    this.#streaming = reports.map(({ value }) => (value instanceof tf.Tensor ? undefined : new MetricTotals(value)));
  }

  add(results: BatchResults, size: number): void {
    this.#examples += size;
    for (let place = 0; place < results.length; place++) {
      const result = results[place]!;
      if (typeof result === 'number') this.#sums[place]! += result * size;
      else this.#streaming[place]!.add(result);
    }
  }

  /** That batch's values alone. */
  batchLogs(results: BatchResults, batch: number, size: number): Logs {
    const logs: Logs = { batch, size, loss: results[0] as number };
    for (let place = 1; place < results.length; place++) {
      const result = results[place]!;
      logs[this.names[place]!] = typeof result === 'number' ? result : this.#resultOfOne(place, result);
    }
    return logs;
  }

  /** The values over every batch since the last reset. */
  logs(): Logs {
    const logs = emptyLogs();
    for (const [place, name] of this.names.entries()) {
      logs[name] = this.#streaming[place]?.result() ?? this.#sums[place]! / this.#examples;
    }
    return logs;
  }

  reset(): void {
    this.#examples = 0;
    this.#sums.fill(0);
    for (const totals of this.#streaming) totals?.reset();
  }

  saveState(): TallyState {
    const totals = this.names.map((name, place) => [name, this.#streaming[place]?.totals ?? this.#sums[place]]);
    return { examples: this.#examples, totals: Object.fromEntries(totals) };
  }

  restoreState({ examples, totals }: TallyState): void {
    this.reset();
    this.#examples = examples;
    for (const [place, name] of this.names.entries()) {
      // A metric that was added since cannot say what the first part of the epoch came to.
      const saved = totals[name] ?? Number.NaN;
      const streaming = this.#streaming[place];
      if (typeof saved === 'number') this.#sums[place] = saved;
      else if (streaming) streaming.totals = saved;
    }
  }

  #resultOfOne(place: number, sums: Sums): number {
    const totals = new MetricTotals(this.#streaming[place]!.metric);
    totals.add(sums);
    return totals.result();
  }
}
