// What early stopping can judge by: a plateau, a threshold, or the user's own function.
import type { Direction } from '../../metrics/metric.js';
import type { MaybePromise } from '../../runtime/promises.js';
import type { Evaluation } from '../../session/hook.js';
import type { Heard, StoppingRule } from './early-stopping-hook.js';
import { isBetter, MetricWatch, type MetricWatchOptions, type MetricWatchState } from './metric-watch.js';

interface MetricRuleOptions extends MetricWatchOptions {
  /** Evaluations before this step do not count. */
  readonly observesFromStep?: number | undefined;
}

/** The steps of the first and the latest evaluation that counted. */
type StepRange = { readonly first: number; readonly latest: number };

type MetricRuleState = { readonly watch: MetricWatchState; readonly observed: StepRange | undefined };

abstract class MetricRule<Options extends MetricRuleOptions> implements StoppingRule {
  protected readonly watch: MetricWatch;
  protected observed: StepRange | undefined;

  constructor(protected readonly options: Options) {
    this.watch = new MetricWatch(options);
  }

  abstract judge(globalStep: number): string | undefined;

  check({ metrics, directions }: Heard): void {
    this.watch.read(metrics);
    this.watch.directionOf(directions);
  }

  observe(evaluation: Heard): void {
    const { globalStep } = evaluation;
    if (globalStep < (this.options.observesFromStep ?? 0)) return;
    this.watch.observe(evaluation);
    this.observed = { first: this.observed?.first ?? globalStep, latest: globalStep };
  }

  reset(): void {
    this.watch.reset();
    this.observed = undefined;
  }

  saveState(): MetricRuleState {
    return { watch: this.watch.saveState(), observed: this.observed };
  }

  restoreState({ watch, observed }: MetricRuleState): void {
    if (this.watch.restoreState(watch)) this.observed = observed;
  }
}

/** Stops when the latest evaluation is `maxSteps` or more after the best one. */
export class PlateauRule extends MetricRule<
  MetricRuleOptions & { readonly maxSteps: number; readonly judgesFromStep?: number | undefined }
> {
  judge(globalStep: number): string | undefined {
    const { metric, maxSteps, judgesFromStep = 0 } = this.options;
    if (!this.observed || globalStep < judgesFromStep) return undefined;
    const { best } = this.watch;
    const steps = this.observed.latest - (best?.globalStep ?? this.observed.first);
    if (steps < maxSteps) return undefined;
    if (!best) return `"${metric}" has been NaN since step ${this.observed.first}`;
    return `"${metric}" has not improved since step ${best.globalStep}, when it was ${rounded(best.value)}`;
  }
}

/** Stops once an evaluation has passed `threshold`. */
export class ThresholdRule extends MetricRule<
  MetricRuleOptions & { readonly direction: Direction; readonly threshold: number }
> {
  judge(): string | undefined {
    const { metric, direction, threshold } = this.options;
    const { best } = this.watch;
    if (!best || !isBetter(direction, best.value, threshold)) return undefined;
    const side = direction === 'increase' ? 'above' : 'below';
    return `"${metric}" was ${rounded(best.value)} at step ${best.globalStep}, which is ${side} ${threshold}`;
  }
}

/** What a `shouldStopFn` is told. */
export interface StoppingProgress {
  readonly globalStep: number;
  /** The latest watched evaluation's metrics. Absent before the first. */
  readonly metrics: Evaluation['metrics'] | undefined;
}

/** Decides whether to stop. A string is a yes with its reason. */
export type ShouldStopFn = (progress: StoppingProgress) => MaybePromise<boolean | string | undefined>;

/** Stops when the user's function says so. */
export class FunctionRule implements StoppingRule {
  #metrics: StoppingProgress['metrics'];

  constructor(private readonly shouldStop: ShouldStopFn) {}

  observe({ metrics }: Heard): void {
    this.#metrics = metrics;
  }

  async judge(globalStep: number): Promise<string | undefined> {
    const answer = await this.shouldStop({ globalStep, metrics: this.#metrics });
    if (!answer) return undefined;
    return typeof answer === 'string' ? answer : 'shouldStopFn asked to stop';
  }

  reset(): void {
    this.#metrics = undefined;
  }

  saveState(): StoppingProgress['metrics'] {
    return this.#metrics;
  }

  restoreState(metrics: StoppingProgress['metrics']): void {
    this.#metrics = metrics;
  }
}

const rounded = (value: number): number => Number(value.toPrecision(6));
