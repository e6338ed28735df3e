// What `npm start` runs: a model with hooks, the diagnosis of a run that diverges, and the speed beside TF.js's own.
import * as tf from '@tensorflow/tfjs';
import { NanLossError } from 'hookstep';
import { fit } from 'hookstep/keras';

tf.enableProdMode(); // hides TF.js's advice to install a native backend

const heading = (title: string): void => console.log(`\n== ${title} ==\n`);

heading('1. Hooks watch a classifier of penguins, and stop it early');
await import('./penguins.js');

// Counts of visitors, from two features of each shop.
const shops = Array.from({ length: 2000 }, (_, row) => [Math.sin(row), Math.cos(7 * row)] as const);
const x = tf.tensor2d(shops.flat(), [shops.length, 2]);
const y = tf.tensor2d(shops.map(([size, distance]) => [Math.round(Math.exp(1 + size - 2 * distance))]));

function poissonModel(activation: 'linear' | 'softplus'): tf.LayersModel {
  const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
  const model = tf.sequential({
    layers: [
      tf.layers.dense({ units: 32, activation: 'elu', inputShape: [2], kernelInitializer }),
      tf.layers.dense({ units: 1, activation, kernelInitializer, biasInitializer: 'ones' }),
    ],
  });
  model.compile({ optimizer: tf.train.adam(0.01), loss: 'poisson' });
  return model;
}

heading('2. A model with a bug: its Poisson loss gets negative predictions');
const args = { modelDir: 'runs/diverged', ifChanged: 'restart', verbose: 0 } as const;
await fit(poissonModel('linear'), x, y, args).catch((error: unknown) => {
  if (!(error instanceof NanLossError)) throw error;
  console.log(error.message);
});

heading('3. The corrected model, in steps a second on this machine');
const SECONDS = 2;

/** Counts the steps of whole epochs after the first, which includes compiling. */
async function stepsPerSecond(train: (model: tf.LayersModel, args: tf.ModelFitArgs) => Promise<unknown>) {
  const model = poissonModel('softplus');
  const endsMs: number[] = [];
  const elapsedSecs = (): number => (endsMs.at(-1)! - endsMs[0]!) / 1000;
  const onEpochEnd = (): void => {
    endsMs.push(performance.now());
    model.stopTraining = elapsedSecs() > SECONDS;
  };
  await train(model, { epochs: 1e6, batchSize: 40, verbose: 0, callbacks: { onEpochEnd } });
  return Math.round(((endsMs.length - 1) * shops.length) / 40 / elapsedSecs());
}

const theirs = await stepsPerSecond((model, args) => model.fit(x, y, args));
const ours = await stepsPerSecond((model, args) => fit(model, x, y, args));
console.log(`model.fit(x, y), on TF.js's cpu backend: ${theirs.toLocaleString('en')}
fit(model, x, y), with hookstep:         ${ours.toLocaleString('en')}
docs/performance.md compares hookstep with PyTorch and JAX.

To go on:
  Read docs/tutorial.md
  Train on a table of your own:  npx hookstep train table.csv --label COLUMN
  Open these runs' dashboard:    npx hookstep board runs`);
