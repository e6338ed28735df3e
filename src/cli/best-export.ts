// Finds the model that `hookstep train` exported, with the recipe inside it.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { DEFAULT_FIRST_YEAR } from '../data/table/dates.js';
import { type Hook, loadPredictor, NotFoundError, type Predictor, UnsupportedVersionError } from '../index.js';
import { UsageError } from './exit-status.js';
import type { EngineFlags } from './flags.js';
import { someOf } from './output.js';
import { NewerRecipeSchema, type Recipe, RecipeSchema } from './recipe.js';
import { type Metrics, withoutStep } from './scores.js';

export const EXPORT_NAME = 'best';

export const bestExportIn = (modelDir: string): string => join(modelDir, 'export', EXPORT_NAME);

/** The best export of a model folder, or else `dir` itself. */
export const exportIn = (dir: string): string => (existsSync(bestExportIn(dir)) ? bestExportIn(dir) : dir);

/** What classifiers and regressors predict. */
export interface Prediction {
  readonly classId?: number;
  readonly probabilities?: readonly number[];
  readonly predictions?: readonly number[];
}

function remedyFor(dir: string): string {
  const runs = readdirSync(dir).filter((name) => existsSync(bestExportIn(join(dir, name))));
  return runs.length > 0
    ? `Name one of the runs in it: ${someOf(runs)}.`
    : '"hookstep train" exports one at its first evaluation.';
}

/** `dir` is a model folder, or an export that was copied out of one. */
export async function loadBestExport(
  dir: string,
  { engine, threads }: EngineFlags,
): Promise<{ predictor: Predictor<Prediction>; recipe: Recipe }> {
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new UsageError(`${dir} is not a folder. Name first the one that "hookstep train" wrote, and then the table.`);
  }
  const predictor = await loadPredictor<Prediction>(exportIn(dir), { engine, threads }).catch((cause: unknown) => {
    if (!(cause instanceof NotFoundError)) throw cause;
    throw new UsageError(`There is no model in ${dir}. ${remedyFor(dir)}`, { cause });
  });
  const stored = v.safeParse(v.object({ recipe: RecipeSchema }), predictor.metadata);
  if (stored.success) {
    const { recipe } = stored.output;
    // The first version read every year of two digits as POSIX does.
    if (recipe.version === 1) recipe.notation.firstYear ??= DEFAULT_FIRST_YEAR;
    return { predictor, recipe };
  }
  predictor.dispose();
  if (v.is(v.object({ recipe: NewerRecipeSchema }), predictor.metadata)) {
    throw new UnsupportedVersionError(`${predictor.path} was written by a newer hookstep. Upgrade to use it.`);
  }
  throw new UsageError(
    `${predictor.path} was not made by "hookstep train", so its columns are not known. Use loadPredictor.`,
  );
}

/** The step of a run's best model, and its scores on the held-out rows. */
export interface Best {
  readonly globalStep: number;
  readonly metrics: Metrics;
}

/** Returns `undefined` before the first export. */
export async function readBest(modelDir: string, { engine, threads }: EngineFlags): Promise<Best | undefined> {
  try {
    const predictor = await loadPredictor(bestExportIn(modelDir), { engine, threads });
    predictor.dispose();
    return { globalStep: predictor.globalStep, metrics: withoutStep(predictor.metrics ?? {}) };
  } catch (error) {
    if (error instanceof NotFoundError) return undefined;
    throw error;
  }
}

/**
 * MLflow lists a metric's last value, which after early stopping is not the exported model's. This adds `best/auc` and
 * so on.
 */
export function bestScoresHook(modelDir: string, flags: EngineFlags): Hook {
  return {
    name: 'BestScoresHook',
    runsLast: true,
    async end({ isChief, writer }) {
      const best = isChief && (await readBest(modelDir, flags));
      if (!best) return;
      const scores = Object.entries({ ...best.metrics, step: best.globalStep }).map(([name, value]) => [
        `best/${name}`,
        value,
      ]);
      writer.to('mlflow').scalars(best.globalStep, Object.fromEntries(scores));
    },
  };
}
