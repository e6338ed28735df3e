// The hooks of a `hookstep train` run.
import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { type EstimatorHooks, type Hook, ProgressBarHook, stopIfLowerHook, stopIfNoDecreaseHook } from '../../index.js';
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { tell } from '../logging.js';
import { counted, headline } from '../output.js';
import { taskOf } from '../recipe.js';
import { flagName } from '../tables.js';
import { baselineOf } from './baseline.js';
import type { Prepared } from './prepare.js';

/** On classes that can be told apart perfectly, the loss falls for ever. At this share of guessing's, it is low enough. */
const NEGLIGIBLE_LOSS = 0.002;

export function stoppingHooks(patience: number, prepared: Prepared): Hook[] {
  const metricName = 'loss';
  const plateau = stopIfNoDecreaseHook({
    metricName,
    maxStepsWithoutDecrease: patience * prepared.settings.evalEverySteps,
  });
  const { loss } = baselineOf(prepared);
  if (loss === undefined) return [plateau];
  return [plateau, stopIfLowerHook({ metricName, threshold: Number((NEGLIGIBLE_LOSS * loss).toPrecision(1)) })];
}

/** A bar on a terminal, and a line for each evaluation in a log file. */
export function progressHook(lastStep: number): Hook {
  if (process.stderr.isTTY) return new ProgressBarHook({ lastStep });
  return {
    name: 'EvaluationLinesHook',
    afterEvaluation: (_context, { globalStep, metrics }) =>
      tell(`Step ${counted(globalStep)}: held-out ${headline(metrics)}`),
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

/** Logs the flags, with the defaults that were worked out. A server's address may hold a password, and is left out. */
export function parametersHook(data: string, flags: TrainFlags, { recipe, settings }: Prepared): Hook {
  const { mlflow: _url, graphite: _address, json: _json, quiet: _quiet, verbose: _verbose, ...given } = flags;
  const {
    model: { kind, ...model },
    ...schedule
  } = settings;
  const all = Object.entries({
    data,
    ...given,
    task: taskOf(recipe.label),
    ...(kind === 'linear' ? { learningRate: model.learningRate } : model),
    ...schedule,
  });
  const parameters = Object.fromEntries(
    all.map(([option, value]) => [flagName(option).slice(2), typeof value === 'object' ? value.join() : value]),
  );
  return { name: 'ParametersHook', afterCreateSession: ({ writer }) => writer.params(parameters) };
}
