// How callbacks watch one of an epoch's values: Keras's options, on top of the `MetricWatch` that hooks and exporters
// use.
import { isBetter, MetricWatch } from '../../hooks/stopping/metric-watch.js';
import { is, type Rules } from '../../runtime/options.js';
import type { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** Which value a callback watches. */
export interface MonitorOptions {
  /** The name of the value to watch. The default is `val_loss`. */
  readonly monitor?: string | undefined;
  /** Whether lower or higher is better. With `auto`, the default, the metric must declare its direction. */
  readonly mode?: 'auto' | 'min' | 'max' | undefined;
  /** With 1, the callback logs what it does. */
  readonly verbose?: number | undefined;
}

export const MONITOR_RULES: Rules<MonitorOptions> = {
  monitor: is.nonEmptyString,
  mode: is.oneOf('auto', 'min', 'max'),
  verbose: is.nonNegativeInteger,
};

/** A callback's `settings`. They exclude `verbose`, which affects no decision. */
export const settingsOf = ({ verbose: _verbose, ...settings }: MonitorOptions): object => settings;

const DIRECTIONS = { auto: undefined, min: 'decrease', max: 'increase' } as const;

export class Monitor extends MetricWatch {
  readonly metric: string;
  readonly #callback: Callback;
  readonly #minDelta: number;

  constructor(
    callback: Callback & { readonly name: string },
    { monitor = 'val_loss', mode = 'auto' }: MonitorOptions,
    minDelta = 0,
  ) {
    const directionOption = 'mode: "min" or "max"';
    super({ owner: callback.name, metric: monitor, direction: DIRECTIONS[mode], directionOption, minDelta });
    this.metric = monitor;
    this.#callback = callback;
    this.#minDelta = minDelta;
  }

  /** Whether the run has been resumed with other validation data, so that its earlier scores no longer count. */
  get isOutdated(): boolean {
    const { changes = [] } = this.#callback.session.restoredFrom ?? {};
    return this.metric.startsWith('val_') && changes.some(({ part }) => part === 'evaluation');
  }

  /** `undefined` where the value exists but these logs lack it, as in an epoch without validation. */
  valueIn(logs: Logs): number | undefined {
    const { metrics } = this.#callback.params;
    const exists = this.best !== undefined || metrics.includes(this.metric);
    return exists ? logs[this.metric] : this.read(logs);
  }

  /** Records the logs, and returns whether they are the best so far. */
  improves(logs: Logs): boolean {
    const { session, metricDirections: directions } = this.#callback;
    return this.observe({ globalStep: session.globalStep, metrics: logs, directions });
  }

  beats(value: number, other: number): boolean {
    return isBetter(this.directionOf(this.#callback.metricDirections), value, other, this.#minDelta);
  }
}
