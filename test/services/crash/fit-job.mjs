// A Keras-style model with every callback that has state. Arguments: the call to make, the model folder, the table.
import * as tf from '@tensorflow/tfjs';
import { Dataset } from 'hookstep';
import {
  CSVLogger,
  EarlyStopping,
  fit,
  fitDataset,
  LearningRateScheduler,
  ModelCheckpoint,
  ReduceLROnPlateau,
} from 'hookstep/keras';
import { reach, trainingMoments } from './moments.mjs';
import { CITIES, ROWS } from './table.mjs';

const [call, modelDir, table] = process.argv.slice(2);
// ModelCheckpoint saves the path that it wrote last, so that must be the same in each folder that is compared.
process.chdir(modelDir);

/** Layers built outside a model function start from their own values, so those need seeds of their own. */
const seeded = (seed) => tf.initializers.glorotUniform({ seed });

function buildModel() {
  const inputs = [tf.input({ shape: [2] }), tf.input({ shape: [1] })];
  const embedding = tf.layers.embedding({ inputDim: CITIES.length, outputDim: 3, embeddingsInitializer: seeded(1) });
  const city = tf.layers.flatten().apply(embedding.apply(inputs[1]));
  const outputs = [
    tf.layers.dense({ units: 16, activation: 'relu', kernelInitializer: seeded(2) }),
    tf.layers.batchNormalization({ momentum: 0.9 }),
    tf.layers.dropout({ rate: 0.2 }),
    tf.layers.dense({ units: 1, activation: 'sigmoid', kernelInitializer: seeded(3) }),
  ].reduce((hidden, layer) => layer.apply(hidden), tf.layers.concatenate().apply([inputs[0], city]));
  const model = tf.model({ inputs, outputs });
  model.compile({ optimizer: tf.train.adam(0.02), loss: 'binaryCrossentropy', metrics: ['accuracy'] });
  return model;
}

const model = buildModel();
const args = {
  modelDir,
  verbose: 0,
  hooks: [trainingMoments],
  callbacks: [
    { onTestBatchEnd: () => reach('evaluation') },
    new LearningRateScheduler((_epoch, rate) => rate * 0.98),
    new ReduceLROnPlateau({ patience: 3, cooldown: 1, factor: 0.7 }),
    new EarlyStopping({ patience: 15, restoreBestWeights: true }),
    new ModelCheckpoint({ filepath: 'export/best', saveBestOnly: true }),
    new CSVLogger({ filename: 'epochs.csv' }),
  ],
};

const calls = {
  arrays() {
    const x = [tf.tensor(ROWS.map(({ a, b }) => [a, b])), tf.tensor(ROWS.map(({ city }) => [city]))];
    const y = tf.tensor(ROWS.map(({ label }) => [label]));
    return fit(model, x, y, { ...args, epochs: 60, batchSize: 16, validationSplit: 0.2 });
  },
  stream() {
    const rows = Dataset.fromCsv(table).map(({ a, b, city, label }) => ({
      xs: { [model.inputNames[0]]: [a, b], [model.inputNames[1]]: [CITIES.indexOf(city)] },
      ys: [label],
    }));
    const training = rows.skip(60).shuffle({ bufferSize: 100 }).batch(16).repeat();
    const validation = { validationData: rows.take(60).batch(16), validationFreq: 2 };
    return fitDataset(model, training, { ...args, ...validation, epochs: 24, batchesPerEpoch: 13 });
  },
};

const { epoch, history, stopReason } = await calls[call]();
console.log(
  JSON.stringify({ epoch, history, stopReason, weights: model.getWeights().map((each) => each.arraySync()) }),
);
