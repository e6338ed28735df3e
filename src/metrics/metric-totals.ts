import { InvalidArgumentError } from '../runtime/errors.js';
import { type Rule, rule } from '../runtime/options.js';
import { mapValues } from '../runtime/records.js';
import type { Value } from '../runtime/value.js';
import type { Metric, Totals } from './metric.js';

export const isMetric: Rule = rule('a streaming metric, such as metrics.mean(values)', (value) => {
  const { sums, result } = (value ?? {}) as Partial<Metric>;
  return typeof sums === 'object' && typeof result === 'function';
});

type BatchSums = Readonly<Record<string, number | Value>>;

/** Compacting reads a metric's whole lists, so it waits until this many numbers have been appended. */
const APPENDED_BEFORE_COMPACTING = 2 ** 19;

/** Adds up one metric's sums over batches. */
export class MetricTotals<Result = number> {
  #totals: Totals = {};
  /** For a metric of lists: the numbers of each list that came after `#totals` was compacted. */
  #appended: Record<string, number[]> = {};
  #appendedCount = 0;

  constructor(readonly metric: Metric<string, Result>) {
    this.reset();
  }

  /** Plain data, so it can be saved in a checkpoint. Totals that another kind of metric saved are ignored. */
  get totals(): Totals {
    if (this.#appendedCount > 0) this.#compact();
    return this.#totals;
  }

  set totals(saved: Totals) {
    this.reset();
    const fits = ([name, { length }]: [string, Float64Array]) =>
      name in saved && (this.metric.compact !== undefined || saved[name]!.length === length);
    if (Object.entries(this.#totals).every(fits)) this.#start(mapValues(saved, (total) => total.slice()));
  }

  reset(): void {
    this.#start(mapValues(this.metric.sums, ({ size }) => new Float64Array(this.metric.compact ? 0 : size)));
  }

  /** Takes the results of fetching `metric.sums`. */
  add(batch: BatchSums): void {
    if (this.metric.compact) this.#append(batch);
    else this.#addUp(batch);
  }

  result(): Result {
    return this.metric.result(this.totals);
  }

  #start(totals: Totals): void {
    this.#totals = totals;
    this.#appended = mapValues(totals, () => []);
    this.#appendedCount = 0;
  }

  #addUp(batch: BatchSums): void {
    for (const name in this.#totals) {
      const total = this.#totals[name]!;
      const share = batch[name]!;
      if (typeof share === 'number') {
        total[0]! += share;
      } else if (share.data.length === total.length) {
        for (let index = 0; index < total.length; index++) total[index]! += share.data[index]!;
      } else {
        throw new InvalidArgumentError(`A metric's sum "${name}" changes its size with the batch. Sum it over axis 0.`);
      }
    }
  }

  #append(batch: BatchSums): void {
    for (const name in this.#appended) {
      const share = batch[name]!;
      const numbers = typeof share === 'number' ? [share] : share.data;
      for (const number of numbers) this.#appended[name]!.push(number);
      this.#appendedCount += numbers.length;
    }
    if (this.#appendedCount >= APPENDED_BEFORE_COMPACTING) this.#compact();
  }

  #compact(): void {
    const lists = mapValues(this.#appended, (appended, name) => {
      const earlier = this.#totals[name]!;
      const list = new Float64Array(earlier.length + appended.length);
      list.set(earlier);
      list.set(appended, earlier.length);
      return list;
    });
    this.#start(this.metric.compact!(lists));
  }
}
