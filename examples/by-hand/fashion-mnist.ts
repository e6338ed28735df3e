// Trains a small convolutional network on Fashion-MNIST. Interrupt it and run it again, and it resumes where it
// stopped. Get it with `apt install dataset-fashion-mnist`, or name a folder that has its four .gz files as the
// argument.
import * as tf from '@tensorflow/tfjs';
import { evaluate, fit, LearningRateScheduler } from 'hookstep/keras';
import { DEBIAN_FOLDER, readSplit } from '../data/fashion-mnist.js';

const EPOCHS = 5;
const folder = process.argv[2] ?? DEBIAN_FOLDER;

const seeded = (seed: number) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
const model = tf.sequential({
  layers: [
    tf.layers.rescaling({ scale: 1 / 255, inputShape: [28, 28, 1] }),
    tf.layers.conv2d({ filters: 16, kernelSize: 3, activation: 'relu', ...seeded(1) }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.conv2d({ filters: 32, kernelSize: 3, activation: 'relu', ...seeded(2) }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.flatten(),
    tf.layers.dropout({ rate: 0.2 }),
    tf.layers.dense({ units: 64, activation: 'relu', ...seeded(3) }),
    tf.layers.dense({ units: 10, activation: 'softmax', ...seeded(4) }),
  ],
});
model.compile({ optimizer: tf.train.adam(), loss: 'sparseCategoricalCrossentropy', metrics: ['accuracy'] });

await fit(model, ...readSplit(folder, 'train'), {
  epochs: EPOCHS,
  batchSize: 64,
  validationSplit: 0.1,
  callbacks: [new LearningRateScheduler({ schedule: (epoch) => 0.003 * (1 - epoch / EPOCHS) })],
  modelDir: 'runs/fashion-mnist',
});

// The test images play no part in training, or in choosing when to stop.
const { acc } = await evaluate(model, ...readSplit(folder, 't10k'), { batchSize: 250 });
console.log(`${model.countParams()} parameters, test accuracy ${(100 * acc!).toFixed(2)}%`);
