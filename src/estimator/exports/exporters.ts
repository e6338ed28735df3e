// Exporters decide, after each evaluation of `trainAndEvaluate`, whether its weights are to be exported.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { isMetadata } from '../../exports/export-file.js';
import { ExportFolder } from '../../exports/export-folder.js';
import { MetricWatch, MetricWatchSchema } from '../../hooks/stopping/metric-watch.js';
import type { Direction } from '../../metrics/metric.js';
import { checkOptions, is, type Rule, type Rules, rule } from '../../runtime/options.js';
import type { MaybePromise } from '../../runtime/promises.js';
import { type Json, parseState, type SavedState } from '../../runtime/saved-state.js';
import type { Evaluation } from '../../session/hook.js';
import { type Estimator, isFolderName } from '../estimator.js';

/** What an exporter is given. */
export interface ExportContext {
  readonly estimator: Estimator;
  /** The exporter's own folder: `export/<name>` in the model folder. */
  readonly exportDir: string;
  /** The weights that were evaluated. */
  readonly checkpoint: Checkpoint;
  readonly evaluation: Evaluation;
  /** True when the run ends here, for whatever reason but a signal or an error. */
  readonly isTheFinalExport: boolean;
}

/** The interface of an entry in an evaluation's `exporters`. */
export interface Exporter {
  /** The name of the exporter's folder. */
  readonly name: string;
  /** Called once for each run, before `restoreState`. */
  begin?(): void;
  /**
   * Returns the path of the export, if it made one. It may be called again for the same step: after a kill, and when
   * the run turns out to have ended there.
   */
  export(context: ExportContext): MaybePromise<string | undefined | void>;
  /** Returns the state to keep in each checkpoint. */
  saveState?(): SavedState;
  restoreState?(state: SavedState): void;
}

export const isExporter: Rule = rule('an exporter: an object with export() and a name for its folder', (value) => {
  const exporter = value as Partial<Exporter> | null | undefined;
  return typeof exporter?.export === 'function' && isFolderName.accepts(exporter.name);
});

/** The options of {@link FinalExporter}, which the other exporters share. */
export interface ExporterOptions {
  /** Its exports go to `export/<name>` in the model folder. The default is `'latest'`, `'best'` or `'final'`. */
  readonly name?: string | undefined;
  /** How many exports to keep. The default is 5, and `null` keeps all. */
  readonly exportsToKeep?: number | null | undefined;
  /** Stored in each export, for `predictor.metadata`. */
  readonly metadata?: Json | undefined;
  /** @internal How a predictor reads the rows of a table. */
  readonly rowFormat?: Json | undefined;
}

const RULES: Rules<ExporterOptions> = {
  name: isFolderName,
  exportsToKeep: is.orNull(is.positiveInteger),
  metadata: isMetadata,
  rowFormat: isMetadata,
};

const DEFAULT_EXPORTS_TO_KEEP = 5;

function tidy(exportDir: string, newest: number, { exportsToKeep = DEFAULT_EXPORTS_TO_KEEP }: ExporterOptions) {
  return new ExportFolder(exportDir).keep(newest, exportsToKeep ?? Number.POSITIVE_INFINITY);
}

async function exportAndTidy(context: ExportContext, options: ExporterOptions): Promise<string> {
  const { estimator, exportDir, checkpoint, evaluation } = context;
  const { metadata, rowFormat } = options;
  const path = await estimator.exportModel(exportDir, { checkpoint, metrics: evaluation.metrics, metadata, rowFormat });
  await tidy(exportDir, checkpoint.globalStep, options);
  return path;
}

/** Exports the model after every evaluation. */
export class LatestExporter implements Exporter {
  readonly name: string;
  readonly #options: ExporterOptions;

  constructor(options: ExporterOptions = {}) {
    checkOptions('LatestExporter', options, RULES);
    this.name = options.name ?? 'latest';
    this.#options = options;
  }

  export(context: ExportContext): Promise<string | undefined> {
    return exportAndTidy(context, this.#options);
  }
}

/**
 * Exports the final weights whenever a run finishes cleanly, including by early stopping or at the end of its input.
 */
export class FinalExporter implements Exporter {
  readonly name: string;
  readonly #options: ExporterOptions;

  constructor(options: ExporterOptions = {}) {
    checkOptions('FinalExporter', options, RULES);
    this.name = options.name ?? 'final';
    this.#options = options;
  }

  async export(context: ExportContext): Promise<string | undefined> {
    return context.isTheFinalExport ? exportAndTidy(context, this.#options) : undefined;
  }
}

/** The options of {@link BestExporter}. */
export interface BestExporterOptions extends ExporterOptions {
  /** The metric to compare. The default is `'loss'`. */
  readonly metric?: string | undefined;
  /** Which way the metric improves. It is required if the metric does not declare a direction. */
  readonly direction?: Direction | undefined;
}

/**
 * Exports the model whenever an evaluation is the best of the run so far, across restarts. A tie or NaN does not count.
 *
 * @example
 * const exporters = [new BestExporter({ metric: 'accuracy' })];
 * await trainAndEvaluate(estimator, {
 *   train: { input: training.batch(32).repeat(), maxSteps: 5000 },
 *   eval: { input: heldOut.batch(256), exporters },
 * });
 */
export class BestExporter implements Exporter {
  readonly name: string;
  readonly #options: BestExporterOptions;
  readonly #watch: MetricWatch;

  constructor(options: BestExporterOptions = {}) {
    const watching = { metric: is.nonEmptyString, direction: is.oneOf('increase', 'decrease') };
    checkOptions('BestExporter', options, { ...RULES, ...watching });
    const { name = 'best', metric = 'loss', direction } = options;
    this.name = name;
    this.#options = options;
    this.#watch = new MetricWatch({ owner: `The BestExporter "${name}"`, metric, direction });
  }

  begin(): void {
    this.#watch.reset();
  }

  async export(context: ExportContext): Promise<string | undefined> {
    if (this.#watch.observe(context.evaluation)) return exportAndTidy(context, this.#options);
    // A killed run may have left a later export, which this run may never reproduce.
    const { best } = this.#watch;
    if (best && context.isTheFinalExport) await tidy(context.exportDir, best.globalStep, this.#options);
    return undefined;
  }

  saveState(): SavedState {
    return this.#watch.saveState();
  }

  restoreState(state: SavedState): void {
    this.#watch.restoreState(parseState('BestExporter', MetricWatchSchema, state));
  }
}

/** A user's own exporter may do anything, and need not export the model. */
export function exportsModel(exporter: Exporter): boolean {
  return [LatestExporter, FinalExporter, BestExporter].some((kind) => exporter instanceof kind);
}
