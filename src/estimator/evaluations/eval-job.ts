// One evaluation spec at work: evaluates a checkpoint and runs the exporters on it. Others ask its schedule when to.

import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Input } from '../../data/batch.js';
import { checkAtMostOne, checkOptions, is } from '../../runtime/options.js';
import { ownValue } from '../../runtime/records.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Evaluation } from '../../session/hook.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { LoggedExport } from '../../sinks/sink.js';
import type { Core } from '../core.js';
import { checkExportable } from '../exports/export-model.js';
import { type ExportContext, type Exporter, exportsModel, isExporter, isFolderName } from '../exports/exporters.js';
import { checkHooksAhead, type EstimatorHooks, isHookList } from '../hook-lists.js';
import { checkEnds, DEFAULT_EVALUATION_NAME, evaluateCheckpoint } from '../inference.js';
import { type EstimatorInput, isEstimatorInput } from '../inputs.js';
import { EvalSchedule } from './eval-schedule.js';

/** One evaluation of `trainAndEvaluate`, and its schedule. It is also made once more, on the final weights. */
export interface EvalSpec<Name extends string = string> {
  readonly input: EstimatorInput;
  /** The default is `'eval'`. Each of several specs needs its own. */
  readonly name?: Name | undefined;
  /** How many batches to read. The default is all. */
  readonly steps?: number | undefined;
  /** The default is the config's `saveCheckpointsSteps`, or else 1,000. */
  readonly everySteps?: number | undefined;
  readonly everySecs?: number | undefined;
  /** Skips an evaluation that is due sooner than this after the start of the one before. */
  readonly throttleSecs?: number | undefined;
  readonly hooks?: EstimatorHooks | undefined;
  readonly exporters?: readonly Exporter[] | undefined;
}

/** By exporter. */
export type ExportersState = Readonly<
  Record<string, { readonly own: SavedState; readonly newest: Newest | undefined }>
>;

/** A path in the exporter's folder is kept without that folder, so that a model folder can be moved. */
type Newest = Pick<LoggedExport, 'path' | 'globalStep'> & { readonly isInFolder: boolean };

export class EvalJob {
  readonly name: string;
  readonly exporters: readonly Exporter[];
  readonly schedule: EvalSchedule;
  readonly #core: Core;
  readonly #spec: EvalSpec;
  readonly #newest = new Map<string, Newest | undefined>();
  #unusedInput: Input | undefined;

  constructor(core: Core, spec: EvalSpec) {
    const owner = 'trainAndEvaluate: "eval"';
    checkOptions(owner, spec, {
      input: is.required(isEstimatorInput),
      name: isFolderName,
      steps: is.positiveInteger,
      everySteps: is.positiveInteger,
      everySecs: is.nonNegative,
      throttleSecs: is.nonNegative,
      hooks: isHookList,
      exporters: is.listOf(isExporter),
    });
    checkAtMostOne(owner, spec, ['everySteps', 'everySecs']);
    this.#core = core;
    this.#spec = spec;
    this.schedule = new EvalSchedule(spec, core.config);
    this.name = spec.name ?? DEFAULT_EVALUATION_NAME;
    this.exporters = spec.exporters ?? [];
  }

  /** Finds out now what would otherwise fail at the first evaluation, which may be an hour away. */
  async begin(sinks: RunSinks): Promise<void> {
    const { input, steps, hooks = [] } = this.#spec;
    checkHooksAhead(hooks);
    sinks.checkOutlets(hooks);
    this.#unusedInput = await this.#core.resolveInput(input, 'eval');
    checkEnds({ name: this.name, input: this.#unusedInput, steps });
    if (this.exporters.some(exportsModel)) checkExportable(this.#core.model);
    for (const exporter of this.exporters) exporter.begin?.();
  }

  async evaluate(checkpoint: Checkpoint, sinks: RunSinks): Promise<Evaluation> {
    const { steps, hooks } = this.#spec;
    const input = this.#unusedInput ?? (await this.#core.resolveInput(this.#spec.input, 'eval'));
    this.#unusedInput = undefined;
    return evaluateCheckpoint(this.#core, { name: this.name, input, checkpoint, steps, hooks }, sinks);
  }

  async export(evaluated: Omit<ExportContext, 'estimator' | 'exportDir'>, sinks: RunSinks): Promise<void> {
    const { checkpoint, isTheFinalExport } = evaluated;
    const { estimator, modelDir } = this.#core;
    for (const exporter of this.exporters) {
      const { name } = exporter;
      const exportDir = files.join(modelDir, 'export', name);
      const path = await exporter.export({ ...evaluated, estimator, exportDir });
      const hasExported = typeof path === 'string';
      if (hasExported) {
        const isInFolder = path.startsWith(exportDir);
        const kept = isInFolder ? path.slice(exportDir.length) : path;
        this.#newest.set(name, { path: kept, isInFolder, globalStep: checkpoint.globalStep });
      }
      // At the end the sinks hear of it again, in case a kill came before they had uploaded it.
      const newest = this.#newest.get(name);
      if (!newest || !(hasExported || isTheFinalExport)) continue;
      sinks.export({ name, path: (newest.isInFolder ? exportDir : '') + newest.path, globalStep: newest.globalStep });
    }
  }

  saveState(): ExportersState {
    const stateOf = (exporter: Exporter) => ({ own: exporter.saveState?.(), newest: this.#newest.get(exporter.name) });
    return Object.fromEntries(this.exporters.map((exporter) => [exporter.name, stateOf(exporter)]));
  }

  restoreState(state: ExportersState): void {
    for (const exporter of this.exporters) {
      const { own, newest } = ownValue(state, exporter.name) ?? {};
      this.#newest.set(exporter.name, newest);
      if (own !== undefined) exporter.restoreState?.(own);
    }
  }
}
