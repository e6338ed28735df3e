// Runs one evaluation spec: decides when it is due, evaluates a checkpoint, and runs the exporters on it.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Input } from '../../data/batch.js';
import { digestOfText } from '../../data/fingerprint.js';
import { moveAside } from '../../run/folder.js';
import { type DataIdentity, KnownData } from '../../run/known-data.js';
import type { Clock } from '../../runtime/clock.js';
import { NanLossError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkAtMostOne, checkOptions, is } from '../../runtime/options.js';
import { ownValue } from '../../runtime/records.js';
import { anyState, recordOf } from '../../runtime/saved-state.js';
import { Trigger } from '../../runtime/trigger.js';
import type { Evaluation } from '../../session/hook.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { LoggedExport } from '../../sinks/sink.js';
import { type Estimator, type EstimatorHooks, INTERNALS, isFolderName } from '../estimator.js';
import { type ExportContext, type Exporter, exportsModel, isExporter } from '../exports/exporters.js';
import { checkHooksAhead, isHookList } from '../hook-lists.js';
import { checkEnds, DEFAULT_EVALUATION_NAME } from '../inference.js';
import { type EstimatorInput, isEstimatorInput } from '../inputs.js';

/** One evaluation of `trainAndEvaluate`, and its schedule. The evaluation also runs on the final weights. */
export interface EvalSpec<Name extends string = string> {
  readonly input: EstimatorInput;
  /** The name of the evaluation. The default is `'eval'`. With several specs, each needs a different name. */
  readonly name?: Name | undefined;
  /** How many batches to read. The default is the whole input. */
  readonly steps?: number | undefined;
  /** How many steps to train between evaluations. The default is the config's `saveCheckpointsSteps`, or else 1,000. */
  readonly everySteps?: number | undefined;
  readonly everySecs?: number | undefined;
  /** The minimum time between the starts of two evaluations. An evaluation that is due sooner is skipped. */
  readonly throttleSecs?: number | undefined;
  readonly hooks?: EstimatorHooks | undefined;
  readonly exporters?: readonly Exporter[] | undefined;
}

const DEFAULT_EVERY_STEPS = 1000;

/** A path in the exporter's folder is kept without that folder, so that a model folder can be moved. */
const NewestSchema = v.object({ path: v.string(), globalStep: v.number(), isInFolder: v.boolean() });

/** By exporter. `dataKey` identifies the data that its scores are from. */
export const ExportersSchema = recordOf(
  v.object({ own: v.optional(anyState), newest: v.optional(NewestSchema), dataKey: v.optional(v.string()) }),
);

export type ExportersState = v.InferOutput<typeof ExportersSchema>;

export const dataKeyOf = ({ facts }: DataIdentity): string => digestOfText(JSON.stringify(facts)).slice(0, 12);

export class EvalJob {
  readonly name: string;
  readonly exporters: readonly Exporter[];
  readonly #estimator: Estimator;
  readonly #spec: EvalSpec;
  readonly #period: Trigger;
  readonly #throttle: Trigger;
  readonly #newest = new Map<string, v.InferOutput<typeof NewestSchema> | undefined>();
  #data: KnownData | undefined;
  #unusedInput: Input | undefined;

  constructor(estimator: Estimator, spec: EvalSpec) {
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
    const { everySecs: secs, everySteps: steps = estimator.config.saveCheckpointsSteps ?? DEFAULT_EVERY_STEPS } = spec;
    this.#estimator = estimator;
    this.#spec = spec;
    this.#period = new Trigger(secs === undefined ? { steps } : { secs });
    this.#throttle = new Trigger({ secs: spec.throttleSecs ?? 0 });
    this.name = spec.name ?? DEFAULT_EVALUATION_NAME;
    this.exporters = spec.exporters ?? [];
  }

  /** Calls the input function, if there is one. The first evaluation reads its result. */
  async openData(): Promise<KnownData> {
    if (this.#data) return this.#data;
    const { input: given, steps } = this.#spec;
    const input = await this.#estimator[INTERNALS].resolveInput(given, 'eval');
    checkEnds({ name: this.name, input, steps });
    this.#data = new KnownData(input, { '"steps"': String(steps ?? 'all') });
    this.#unusedInput = this.#data.input;
    return this.#data;
  }

  /** Identifies the data. Scores are comparable only if their keys are equal. Call `openData` first. */
  get dataKey(): string {
    return dataKeyOf(this.#data!.asEvaluation());
  }

  /** Checks now what would otherwise fail at the first evaluation, which may be an hour away. */
  begin(sinks: RunSinks): void {
    const { hooks = [] } = this.#spec;
    checkHooksAhead(hooks);
    sinks.checkOutlets(hooks);
    if (this.exporters.some(exportsModel)) this.#estimator[INTERNALS].exporter.checkExportable();
    for (const exporter of this.exporters) exporter.begin?.();
  }

  /** The step at which the current period began. It is all of the schedule that a checkpoint needs. */
  get sinceStep(): number {
    return this.#period.lastStep!;
  }

  /** Starts a period at `step`. Seconds count from now, so an evaluation that is slower than its period leaves time to train. */
  startPeriod(step: number, clock: Clock): void {
    this.#period.restart(step, clock);
    if (this.#throttle.lastStep === undefined) this.#throttle.restart(undefined, clock);
  }

  /** Whether to evaluate after `step`. A period that has passed is over, even if the throttle skips its evaluation. */
  takeTurn(step: number): boolean {
    return this.#period.fire(step) && (!this.#spec.throttleSecs || this.#throttle.fire(step));
  }

  async evaluate(checkpoint: Checkpoint, sinks: RunSinks): Promise<Evaluation> {
    const { inference, resolveInput } = this.#estimator[INTERNALS];
    const { steps, hooks } = this.#spec;
    const input = this.#unusedInput ?? (await resolveInput(this.#spec.input, 'eval'));
    this.#unusedInput = undefined;
    return (await inference.evaluate({ name: this.name, input, checkpoint, steps, hooks }, () => sinks)).evaluation;
  }

  async export(
    evaluated: Omit<ExportContext, 'estimator' | 'exportDir'>,
    announce: (exported: LoggedExport) => unknown,
  ): Promise<void> {
    const { checkpoint, isTheFinalExport } = evaluated;
    const estimator = this.#estimator;
    for (const exporter of this.exporters) {
      const { name } = exporter;
      const exportDir = files.join(estimator.modelDir, 'export', name);
      const path = await unlessDiverged(async () => exporter.export({ ...evaluated, estimator, exportDir }), evaluated);
      if (typeof path === 'string') {
        const isInFolder = path.startsWith(exportDir);
        const kept = isInFolder ? path.slice(exportDir.length) : path;
        this.#newest.set(name, { path: kept, isInFolder, globalStep: checkpoint.globalStep });
      }
      // At the end it is announced again, in case a kill came before a sink had uploaded it.
      const newest = this.#newest.get(name);
      if (!newest || !(typeof path === 'string' || isTheFinalExport)) continue;
      await announce({ name, path: (newest.isInFolder ? exportDir : '') + newest.path, globalStep: newest.globalStep });
    }
  }

  saveState(): ExportersState {
    const stateOf = (exporter: Exporter) => ({
      own: exporter.saveState?.(),
      newest: this.#newest.get(exporter.name),
      dataKey: this.dataKey,
    });
    return Object.fromEntries(this.exporters.map((exporter) => [exporter.name, stateOf(exporter)]));
  }

  /** An exporter whose best score is from other data starts afresh, and its exports are moved aside. */
  async restoreState(state: ExportersState, { hasChanged = false } = {}): Promise<void> {
    const outdated: string[] = [];
    for (const exporter of this.exporters) {
      const { own, newest, dataKey = this.dataKey } = ownValue(state, exporter.name) ?? {};
      const isOutdated = own !== undefined && (hasChanged || dataKey !== this.dataKey);
      this.#newest.set(exporter.name, isOutdated ? undefined : newest);
      if (isOutdated && newest) outdated.push(files.join('export', exporter.name));
      if (!isOutdated && own !== undefined) exporter.restoreState?.(own);
    }
    if (outdated.length === 0) return;
    const aside = await moveAside(this.#estimator.modelDir, outdated);
    log.info(`Earlier scores on "${this.name}" no longer count, so ${outdated.join(', ')} has been moved to ${aside}.`);
  }
}

/** If a hook stopped the run on divergence, the call must not fail, although the last weights cannot be exported. */
async function unlessDiverged<Result>(
  write: () => Promise<Result>,
  { isTheFinalExport }: Pick<ExportContext, 'isTheFinalExport'>,
): Promise<Result | undefined> {
  try {
    return await write();
  } catch (error) {
    if (!(error instanceof NanLossError && isTheFinalExport)) throw error;
    log.warn(`${error.message} Nothing was exported.`);
    return undefined;
  }
}
