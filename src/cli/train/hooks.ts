// The hooks of a `hookstep train` run.
import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import {
  type EstimatorHooks,
  type Evaluation,
  type Hook,
  ProgressBarHook,
  type RunContext,
  stopIfLowerHook,
  stopIfNoDecreaseHook,
} from '../../index.js';
import { roundToDigits } from '../../runtime/numbers.js';
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { tell } from '../logging.js';
import { counted } from '../output.js';
import { taskOf } from '../recipe.js';
import { headline, mainMetricOf } from '../scores.js';
import { flagName } from '../tables.js';
import { baselineOf } from './baseline.js';
import type { Prepared } from './prepare.js';

/**
 * When the classes are perfectly separable, the loss falls for ever. It is low enough at this share of the loss of
 * guessing.
 */
const NEGLIGIBLE_LOSS = 0.002;
const LINE_EVERY_SECS = 5;

export function stoppingHooks(patience: number, prepared: Prepared): Hook[] {
  const metricName = 'loss';
  const plateau = stopIfNoDecreaseHook({
    metricName,
    maxStepsWithoutDecrease: patience * prepared.settings.evalEverySteps,
  });
  const { loss } = baselineOf(prepared);
  if (loss === undefined) return [plateau];
  return [plateau, stopIfLowerHook({ metricName, threshold: roundToDigits(NEGLIGIBLE_LOSS * loss, 1) })];
}

/** Shows only the main metric and the loss of the held-out rows, in that order, as a narrow line has room for one. */
class HeldOutBarHook extends ProgressBarHook {
  override afterEvaluation(context: RunContext, evaluation: Evaluation): void {
    const shown = [mainMetricOf(evaluation.metrics), 'loss'].map((name) => [name, evaluation.metrics[name]!]);
    super.afterEvaluation(context, { ...evaluation, metrics: Object.fromEntries(shown) });
  }
}

/** Shows a bar on a terminal. Elsewhere it prints an evaluation every few seconds, or each one if `isVerbose`. */
export function progressHook(lastStep: number, isVerbose = false): Hook {
  if (process.stderr.isTTY) return new HeldOutBarHook({ lastStep, tensors: [] });
  let toldAtSecs = -Infinity;
  return {
    name: 'EvaluationLinesHook',
    afterEvaluation({ session }, { globalStep, metrics }) {
      const secs = session.clock.now();
      if (secs - toldAtSecs < LINE_EVERY_SECS && !isVerbose) return;
      toldAtSecs = secs;
      tell(`Step ${counted(globalStep)}: held-out ${headline(metrics)}`);
    },
  };
}

/** Loads the module of `--hooks`. The session checks each hook when it is attached. */
export async function loadHooks(path: string | undefined): Promise<EstimatorHooks> {
  if (path === undefined) return [];
  if (!existsSync(path)) throw new UsageError(`--hooks ${path}: there is no such file.`);
  const { default: hooks } = await import(pathToFileURL(path).href).catch((cause: Error) => {
    throw new UsageError(`--hooks ${path} cannot be loaded: ${cause.message}`, { cause });
  });
  if (Array.isArray(hooks)) return hooks;
  throw new UsageError(`--hooks ${path} must export a list of hooks: export default [{ afterRun() { ... } }].`);
}

/** Logs the flags, with the defaults that were computed. A server's address may hold a password, and is left out. */
export function parametersHook(data: string, flags: TrainFlags, { recipe, settings }: Prepared): Hook {
  const { mlflow: _url, graphite: _address, json: _json, quiet: _quiet, verbose: _verbose, ...given } = flags;
  const { model, ...schedule } = settings;
  const { kind, ...network } = model;
  const all = Object.entries({
    data,
    ...given,
    task: taskOf(recipe.label),
    ...(kind === 'linear' ? { learningRate: model.learningRate } : network),
    ...schedule,
  });
  const parameters = Object.fromEntries(
    all.map(([option, value]) => [flagName(option).slice(2), typeof value === 'object' ? value.join() : value]),
  );
  return { name: 'ParametersHook', afterCreateSession: ({ writer }) => writer.params(parameters) };
}
