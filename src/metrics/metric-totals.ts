import { InvalidArgumentError } from '../runtime/errors.js';
import { type Rule, rule } from '../runtime/options.js';
import { mapValues } from '../runtime/records.js';
import type { Value } from '../runtime/value.js';
import type { Metric } from './metric.js';

export const isMetric: Rule = rule('a streaming metric, such as metrics.mean(values)', (value) => {
  const { sums, result } = (value ?? {}) as Partial<Metric>;
  return typeof sums === 'object' && typeof result === 'function';
});

/** Adds up one metric's sums over batches. */
export class MetricTotals {
  /** Plain data, so it can travel in a checkpoint. */
  totals: Record<string, Float64Array> = {};

  constructor(readonly metric: Metric) {
    this.reset();
  }

  reset(): void {
    this.totals = mapValues(this.metric.sums, ({ size }) => new Float64Array(size));
  }

  /** Takes the results of fetching `metric.sums`. */
  add(batch: Readonly<Record<string, number | Value>>): void {
    for (const name in this.totals) {
      const total = this.totals[name]!;
      const share = batch[name]!;
      if (typeof share === 'number') {
        total[0]! += share;
      } else if (share.data.length === total.length) {
        for (let place = 0; place < total.length; place++) total[place]! += share.data[place]!;
      } else {
        throw new InvalidArgumentError(`A metric's sum "${name}" changes its size with the batch. Sum it over axis 0.`);
      }
    }
  }

  result(): number {
    return this.metric.result(this.totals);
  }
}
