// `hookstep evaluate`: scores the best export with the very metrics that training reported.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadBestExport } from './best-export.js';
import { inEvaluationBatches, readExamples } from './examples.js';
import type { CommonFlags, EngineFlags, TableFlags } from './flags.js';
import { createEstimator } from './model.js';
import { aligned, counted, print, printJson, rounded, withoutStep } from './output.js';

export async function evaluate(
  dir: string,
  data: string,
  flags: CommonFlags & EngineFlags & TableFlags,
): Promise<void> {
  const { predictor, recipe } = await loadBestExport(dir, flags);
  const { path, globalStep } = predictor;
  predictor.dispose();
  const { rowCount, examples } = await readExamples(recipe, data, flags);

  // An estimator logs each evaluation in its folder. This one is no part of the run's history.
  const modelDir = await mkdtemp(join(tmpdir(), 'hookstep-'));
  const estimator = createEstimator(recipe, { modelDir, config: { engine: flags.engine, threads: flags.threads } });
  try {
    const metrics = withoutStep(await estimator.evaluate(inEvaluationBatches(examples), { checkpoint: path }));
    const scoredRows = examples.labels.length;
    if (flags.json) return printJson({ rows: rowCount, scoredRows, globalStep, metrics });
    print(`The model of step ${counted(globalStep)}, on ${counted(scoredRows, 'row')}:`);
    print(aligned(Object.entries(metrics).map(([name, value]) => [name, rounded(value)])));
  } finally {
    estimator.dispose();
    await rm(modelDir, { recursive: true, force: true });
  }
}
