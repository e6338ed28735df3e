// `hookstep evaluate`: scores the best export with the very metrics that training reported.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Checkpoint, loadCheckpoint, NotFoundError } from '../index.js';
import { loadBestExport } from './best-export.js';
import { batchesOf, countOf, readExamples } from './examples.js';
import type { CommonFlags, EngineFlags, TableFlags } from './flags.js';
import { createEstimator } from './model.js';
import { counted, print, printJson } from './output.js';
import type { Recipe } from './recipe.js';
import { explained, withoutStep } from './scores.js';

export async function evaluate(
  dir: string,
  data: string,
  flags: CommonFlags & EngineFlags & TableFlags,
): Promise<void> {
  const { checkpoint, recipe } = await loadBestWeights(dir, flags);
  const { globalStep } = checkpoint;
  const { rowCount, examples } = await readExamples(recipe, data, flags);

  // An estimator logs each evaluation in its folder. This one is no part of the run's history.
  const modelDir = await mkdtemp(join(tmpdir(), 'hookstep-'));
  const estimator = createEstimator(recipe, { modelDir, config: { engine: flags.engine, threads: flags.threads } });
  try {
    const metrics = withoutStep(await estimator.evaluate(batchesOf(examples), { checkpoint }));
    const scoredRows = countOf(examples);
    if (flags.json) return printJson({ rows: rowCount, scoredRows, globalStep, metrics });
    print(`The model of step ${counted(globalStep)}, on ${counted(scoredRows, 'row')}:`);
    print(explained(metrics));
  } finally {
    estimator.dispose();
    await rm(modelDir, { recursive: true, force: true });
  }
}

/** A run that is still training may replace its best export at any moment. Then the new one is read. */
async function loadBestWeights(dir: string, flags: EngineFlags): Promise<{ checkpoint: Checkpoint; recipe: Recipe }> {
  const { predictor, recipe } = await loadBestExport(dir, flags);
  predictor.dispose();
  try {
    return { checkpoint: await loadCheckpoint(predictor.path), recipe };
  } catch (error) {
    if (error instanceof NotFoundError) return loadBestWeights(dir, flags);
    throw error;
  }
}
