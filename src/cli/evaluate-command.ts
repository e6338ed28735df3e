// `hookstep evaluate`: scores the best export with the same metrics that training reported.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Checkpoint, loadCheckpoint, metrics, NotFoundError } from '../index.js';
import { loadBestExport } from './best-export.js';
import { batchesOf, countOf, readExamples } from './examples.js';
import type { CommonFlags, EngineFlags, TableFlags } from './flags.js';
import { createEstimator } from './model.js';
import { counted, print, printJson, quoted } from './output.js';
import { positiveClassOf, type Recipe } from './recipe.js';
import { describeConfusion, explained, withoutStep } from './scores.js';
import { withFiles } from './tables.js';

export async function evaluate(
  dir: string,
  data: readonly string[],
  flags: CommonFlags & EngineFlags & TableFlags,
): Promise<void> {
  const { checkpoint, recipe } = await loadBestWeights(dir, flags);
  const { globalStep } = checkpoint;
  const { rowCount, examples } = await withFiles(data, (files) => readExamples(recipe, files, flags));

  // An estimator logs each evaluation in its folder. This one is not part of the run's history.
  const modelDir = await mkdtemp(join(tmpdir(), 'hookstep-'));
  const classes = recipe.label.kind === 'categorical' ? recipe.label.vocabulary : undefined;
  const config = { engine: flags.engine, threads: flags.threads };
  const estimator = createEstimator(recipe, { modelDir, config }, ({ labels, predictions }) => ({
    confusion: metrics.confusionMatrix(labels, predictions.classId, { numClasses: classes!.length }),
  }));
  try {
    const { confusion, ...scores } = withoutStep(await estimator.evaluate(batchesOf(examples), { checkpoint }));
    const matrix = confusion as unknown as number[][] | undefined;
    const scoredRows = countOf(examples);
    const positive = positiveClassOf(recipe.label);
    if (flags.json) {
      return printJson({
        rows: rowCount,
        scoredRows,
        globalStep,
        positive,
        metrics: scores,
        confusion: classes && { classes, matrix },
      });
    }
    print(`The model of step ${counted(globalStep)}, on ${counted(scoredRows, 'row')}:`);
    print(explained(scores));
    if (positive !== undefined) print(`The positive class is ${quoted(positive)}.`);
    if (classes) print(describeConfusion(classes, matrix!));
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
