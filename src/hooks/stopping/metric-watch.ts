// Follows one metric from evaluation to evaluation. Early stopping, the best exporter and Keras's callbacks all judge
// through this, so they agree on what is better, what NaN means, and what to say of a metric that is not there.

import * as v from 'valibot';
import type { Direction } from '../../metrics/metric.js';
import { InvalidArgumentError, NotFoundError } from '../../runtime/errors.js';
import { ownValue } from '../../runtime/records.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import { DirectionSchema } from '../../session/saved-session.js';

export interface MetricWatchOptions {
  /** The name of the hook or callback, for messages. */
  readonly owner: string;
  readonly metric: string;
  /** Which way the metric improves. The default is the metric's own. */
  readonly direction?: Direction | undefined;
  /** How the owner's user states a direction, for the message that asks for one. */
  readonly directionOption?: string | undefined;
  /** How much better than the best a value must be to replace it. */
  readonly minDelta?: number | undefined;
}

/** What an evaluation, or an epoch, reported. */
interface Observation {
  readonly globalStep: number;
  readonly metrics: Readonly<Record<string, number | undefined>>;
  readonly directions?: Readonly<Record<string, Direction | undefined>> | undefined;
}

export type Reading = { readonly value: number; readonly globalStep: number };

export const MetricWatchSchema = v.object({
  metric: v.string(),
  direction: v.optional(DirectionSchema),
  best: v.optional(v.object({ value: v.number(), globalStep: v.number() })),
});

type MetricWatchState = v.InferOutput<typeof MetricWatchSchema>;

/** The direction that an evaluation declares for a metric. A loss should always decrease. */
export function ownDirectionOf(metric: string, directions: Observation['directions']): Direction | undefined {
  return ownValue(directions, metric) ?? (metric === 'loss' ? 'decrease' : undefined);
}

/** Whether `value` beats `other` by more than `margin`. NaN beats nothing. */
export function isBetter(direction: Direction, value: number, other: number, margin = 0): boolean {
  return direction === 'increase' ? value - margin > other : value + margin < other;
}

export class MetricWatch {
  readonly #options: MetricWatchOptions;
  #direction: Direction | undefined;
  #best: Reading | undefined;

  constructor(options: MetricWatchOptions) {
    this.#options = options;
    this.#direction = options.direction;
  }

  /** The best value so far. It is never NaN. */
  get best(): Reading | undefined {
    return this.#best;
  }

  /** The watched metric's value. Throws, with the metrics that exist, when it is not among them. */
  read(metrics: Observation['metrics']): number {
    const { owner, metric } = this.#options;
    const value = ownValue(metrics, metric);
    if (value !== undefined) return value;
    const known = Object.keys(metrics);
    throw new NotFoundError(
      `${owner} watches "${metric}", but the metrics are ${listNames(known)}.${didYouMean(metric, known)} ` +
        `Watch one of those, or add "${metric}" to the model's metrics.`,
    );
  }

  /**
   * The configured direction, or else the one that the metric declares. Only a loss's direction is inferred from its
   * name.
   */
  directionOf(directions: Observation['directions']): Direction {
    const { owner, metric, direction, directionOption = 'direction: "increase" or "decrease"' } = this.#options;
    const found = direction ?? ownDirectionOf(metric, directions);
    if (found !== undefined) return found;
    throw new InvalidArgumentError(
      `${owner} watches "${metric}", which has no direction of its own: higher could be better or worse. ` +
        `Give it ${directionOption}.`,
    );
  }

  /** Records a result, and returns whether it is a new best. A tie is not. */
  observe({ globalStep, metrics, directions }: Observation): boolean {
    const value = this.read(metrics);
    const direction = this.directionOf(directions);
    // A restored best is meaningless if the metric's direction has changed.
    if (direction !== this.#direction) this.#best = undefined;
    this.#direction = direction;
    const isBest = this.#best
      ? isBetter(direction, value, this.#best.value, this.#options.minDelta)
      : !Number.isNaN(value);
    if (isBest) this.#best = { value, globalStep };
    return isBest;
  }

  reset(): void {
    this.#best = undefined;
  }

  saveState(): MetricWatchState {
    return { metric: this.#options.metric, direction: this.#direction, best: this.#best };
  }

  /** Returns whether the state was restored. State for another metric or direction is ignored. */
  restoreState({ metric, direction, best }: MetricWatchState): boolean {
    const fits = metric === this.#options.metric && direction === (this.#options.direction ?? direction);
    if (!fits) return false;
    this.#direction = direction;
    this.#best = best;
    return true;
  }
}
