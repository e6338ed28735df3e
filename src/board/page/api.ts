// What the dashboard's server sends to its page. A number that is not finite travels as `null`.

export type RunStatus = 'running' | 'finished' | 'paused' | 'failed' | 'interrupted' | 'idle';

/** A value, and the step that it belongs to. */
export interface Reading {
  readonly step: number;
  readonly value: number | null;
}

export interface MetricSummary {
  /** `eval` or `eval_<name>`. */
  readonly evaluation: string;
  readonly metric: string;
  readonly latest: Reading;
  /** Absent for a metric that does not say which way it improves. */
  readonly best: Reading | undefined;
}

export interface RunSummary {
  readonly name: string;
  /** Changes whenever the run's curves do. */
  readonly revision: string;
  readonly status: RunStatus;
  /** Why it stopped. */
  readonly message: string;
  /** What is wrong with its log, if anything is. */
  readonly problem: string | undefined;
  readonly globalStep: number;
  readonly resumedAt: readonly number[];
  readonly loss: Reading | undefined;
  readonly stepsPerSec: number | undefined;
  readonly memoryBytes: number | undefined;
  /** Where an average step's time goes, the largest part first. */
  readonly timeSpent: readonly { readonly part: string; readonly ms: number }[];
  readonly metrics: readonly MetricSummary[];
  /** The checkpoints and exports that are still on disk, the newest first. */
  readonly files: readonly { readonly path: string; readonly step: number }[];
  readonly params: readonly (readonly [name: string, value: string])[];
  /** Scalars with one point, such as the number of parameters. */
  readonly loggedOnce: readonly (readonly [tag: string, value: number | null])[];
}

/** A curve at the resolution of a screen: for each stretch of steps, the mean and the extremes of its points. */
export interface ThinCurve {
  readonly steps: number[];
  readonly means: number[];
  readonly lows: number[];
  readonly highs: number[];
  /** How many points these stand for. */
  readonly count: number;
  readonly firstNonFiniteStep: number | undefined;
}

export interface Line extends ThinCurve {
  readonly run: string;
  /** Absent for training. */
  readonly evaluation: string | undefined;
}

export interface ChartData {
  readonly title: string;
  readonly lines: readonly Line[];
}

export interface Charts {
  readonly scalars: readonly ChartData[];
  /** How many more tags match the filter. */
  readonly omitted: number;
  readonly vitals: readonly ChartData[];
}
