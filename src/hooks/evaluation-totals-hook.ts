import type { Direction, Metric } from '../metrics/metric.js';
import { MetricTotals } from '../metrics/metric-totals.js';
import type { Value } from '../runtime/value.js';
import { computed, type Fetch, type Fetches } from '../session/fetch.js';
import type { Hook, RunArgs, RunContext } from '../session/hook.js';

export interface EvaluationTotalsOptions {
  /** A batch's mean loss. */
  readonly loss: Fetches;
  readonly metrics: Readonly<Record<string, Metric>>;
  /** Stops after so many batches. */
  readonly steps?: number | undefined;
}

type BatchResults = readonly [loss: number, sums: readonly Record<string, number | Value>[]];

/**
 * Adds up an evaluation: the loss, weighted by examples, and each streaming metric. List it first, so that the other
 * hooks see totals that include the current batch.
 */
export class EvaluationTotalsHook implements Hook {
  readonly name = 'EvaluationTotalsHook';
  /** All that it needs of each batch. */
  readonly fetches: Fetches;
  /** The results so far, by name. Fetching one reads no batch, so they are still there when the input has ended. */
  readonly running: Readonly<Record<string, Fetch<number>>>;
  /** Which way each result improves, for those that say. */
  readonly directions: Record<string, Direction> = { loss: 'decrease' };
  readonly #request: RunArgs;
  readonly #names: readonly string[];
  readonly #totals: readonly MetricTotals[];
  readonly #steps: number | undefined;
  #weightedLoss = 0;
  #examples = 0;
  #batches = 0;

  constructor({ loss, metrics, steps }: EvaluationTotalsOptions) {
    this.#names = Object.keys(metrics);
    this.#totals = Object.values(metrics).map((metric) => new MetricTotals(metric));
    this.#steps = steps;
    this.fetches = [loss, this.#totals.map(({ metric }) => metric.sums)];
    this.#request = { fetches: this.fetches };
    this.running = Object.fromEntries(this.#readers().map(([name, read]) => [name, computed([], read)]));
    for (const [name, { direction }] of Object.entries(metrics)) if (direction) this.directions[name] = direction;
  }

  begin(): void {
    this.#weightedLoss = this.#examples = this.#batches = 0;
    for (const totals of this.#totals) totals.reset();
  }

  beforeRun(): RunArgs {
    return this.#request;
  }

  afterRun(context: RunContext, { results: [loss, sums] }: { readonly results: BatchResults }): void {
    this.#weightedLoss += loss * context.batchSize;
    this.#examples += context.batchSize;
    for (const [place, totals] of this.#totals.entries()) totals.add(sums[place]!);
    if (++this.#batches !== this.#steps) return;
    context.requestStop({ kind: 'maxSteps', message: `evaluated ${this.#batches} batches` });
  }

  /** `loss` and each metric, over the batches so far. */
  results(): Record<string, number> {
    return Object.fromEntries(this.#readers().map(([name, read]) => [name, read()]));
  }

  #readers(): (readonly [name: string, read: () => number])[] {
    return [
      ['loss', () => this.#weightedLoss / this.#examples],
      ...this.#totals.map((totals, place) => [this.#names[place]!, () => totals.result()] as const),
    ];
  }
}
