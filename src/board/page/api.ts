// What the dashboard's server sends to its page. A number that is not finite travels as `null`.

/** A run is `loading` until its log has been read for the first time. */
export type RunStatus = 'loading' | 'running' | 'held' | 'finished' | 'paused' | 'failed' | 'interrupted' | 'idle';

/** An entry of `api/runs`. */
export interface RunListing {
  /** Its model folder. */
  readonly name: string;
  /** Counts the runs in the order in which they were found, so a run keeps its colour when others come and go. */
  readonly color: number;
  /** Changes whenever anything that is shown of the run does. */
  readonly revision: string;
  readonly status: RunStatus;
  readonly globalStep: number;
}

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
  /** Both are absent for a metric that does not say which way it improves. */
  readonly direction: 'increase' | 'decrease' | undefined;
  readonly best: Reading | undefined;
}

/** A command, a finding, a diagnosis or anything else that `writer.event` logged. */
export interface EventSummary {
  readonly step: number;
  readonly kind: string;
  readonly name: string | undefined;
  readonly level: 'info' | 'warning' | 'error';
  readonly message: string;
}

/** Why a run diverged. The facts are ready to show, each with its label. */
export interface Diagnosis {
  readonly step: number;
  readonly message: string;
  readonly facts: readonly (readonly [label: string, text: string])[];
}

/** `api/run`: the text and figures that describe one run. */
export interface RunDetails {
  readonly name: string;
  /** Why it stopped. */
  readonly message: string;
  /** What is wrong with its log, if anything is. */
  readonly problem: string | undefined;
  readonly diagnosis: Diagnosis | undefined;
  readonly resumedAt: number | undefined;
  readonly loss: Reading | undefined;
  readonly stepsPerSec: number | undefined;
  readonly memoryBytes: number | undefined;
  /** Where an average step's time goes, the largest part first. */
  readonly timeSpent: readonly { readonly part: string; readonly ms: number }[];
  readonly metrics: readonly MetricSummary[];
  /** The newest first. */
  readonly events: readonly EventSummary[];
  readonly findingCount: number;
  /** The tensors that a command is watching, and others that could be watched. */
  readonly watched: readonly string[];
  readonly watchable: readonly string[];
  /** The checkpoints and exports that are still on disk, the newest first. */
  readonly files: readonly { readonly path: string; readonly step: number }[];
  readonly params: readonly (readonly [name: string, value: string])[];
  /** Scalars with one point, such as the number of parameters. */
  readonly loggedOnce: readonly (readonly [tag: string, value: number | null])[];
}

/** A curve at the resolution of a screen. Every point is one that was logged. */
export interface ThinCurve {
  readonly steps: readonly number[];
  readonly values: readonly number[];
  /** The moving average at the same steps, if there is smoothing. */
  readonly smoothed?: readonly number[] | undefined;
  /** How many points these stand for. */
  readonly count: number;
  readonly firstNonFiniteStep?: number | undefined;
}

export interface Line extends ThinCurve {
  readonly run: string;
  /** Absent for training. */
  readonly evaluation: string | undefined;
}

/** What went wrong with a run, for a note on its charts. */
export interface Fault {
  readonly run: string;
  /** Such as `diverged at step 812`. */
  readonly text: string;
}

/** `api/chart`. */
export interface ChartData {
  readonly lines: readonly Line[];
  /** How many more lines there are than one chart can hold. */
  readonly omitted: number;
  readonly faults: readonly Fault[];
}

export interface Marker extends EventSummary {
  readonly run: string;
}

/** `api/charts`: which charts the chosen runs have, and the events that are marked on each. */
export interface ChartList {
  readonly tags: readonly string[];
  /** How many more tags match the filter. */
  readonly omitted: number;
  readonly markers: readonly Marker[];
}

export type Vital = 'speed' | 'memory';

/** One layer or variable, with a small curve for each of its statistics. */
export interface HealthRow {
  readonly name: string;
  readonly statistics: readonly { readonly name: string; readonly latest: Reading; readonly trend: ThinCurve }[];
}

/** `api/layers`. */
export interface Health {
  readonly findings: readonly EventSummary[];
  readonly layers: readonly HealthRow[];
  readonly variables: readonly HealthRow[];
  /** How many more rows match the filter. */
  readonly omitted: number;
}

export type Frame =
  | { readonly kind: 'histogram'; min: number; max: number; mean: number | null; counts: readonly number[] }
  | { readonly kind: 'image'; files: readonly string[]; width: number; height: number }
  | { readonly kind: 'text'; text: string };

/** `api/media`: the tags of a run's histograms, images and texts. */
export interface MediaList {
  readonly tags: readonly { readonly kind: Frame['kind']; readonly tag: string }[];
  readonly omitted: number;
}

/** `api/frame`: one of a tag's frames. */
export interface FrameData {
  readonly frame: Frame;
  readonly step: number;
  /** Its position among the tag's `count` frames. */
  readonly index: number;
  readonly count: number;
  /** For a histogram: the 5th, 25th, 50th, 75th and 95th percentiles of frames spread evenly over the run. */
  readonly percentiles: readonly (readonly number[])[];
}

/** `api/comparison`: a table with a row for each chosen run. */
export interface Comparison {
  readonly columns: readonly {
    /** Unique among the columns. */
    readonly key: string;
    readonly title: string;
    /** A parameter, a metric's best value, or the latest value of one that has no direction. */
    readonly group: 'parameter' | 'best' | 'latest';
    readonly direction?: 'increase' | 'decrease' | undefined;
  }[];
  /** Each has a cell for each column, which is `null` where the run has no value. */
  readonly rows: readonly { readonly run: string; readonly cells: readonly (Cell | null)[] }[];
}

export interface Cell {
  readonly value: string | number | null;
  readonly step?: number;
}

/** What `api/command` answers when the command has taken effect. A refusal comes as plain text, with status 409. */
export interface CommandAnswer {
  readonly step: number;
  readonly message: string;
}
