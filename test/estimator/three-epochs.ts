// Three shuffled epochs in a model folder. As a script, it takes the folder and prints what happened.
import { fileURLToPath } from 'node:url';
import { Estimator, loadCheckpoint } from 'hookstep';
import { networkFn, points } from './models.js';

export async function trainThreeEpochs(modelDir, hooks = []) {
  const batches = [];
  const recorder = {
    beforeRun: () => ({ fetches: 'features' }),
    afterRun: (_context, { results }) => batches.push(results.toArray().map(([first]) => Math.round(100 * first))),
  };
  const input = points(100).shuffle({ seed: 3 }).batch(10).repeat(3);
  await new Estimator({ modelDir, modelFn: networkFn }).train(input, { hooks: [recorder, ...hooks] });
  return { batches, weights: (await loadCheckpoint(modelDir)).weightsSha256() };
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  console.log(JSON.stringify(await trainThreeEpochs(process.argv[2])));
