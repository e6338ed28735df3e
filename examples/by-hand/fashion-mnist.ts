// Trains a small convolutional network on Fashion-MNIST. Interrupt it and run it again, and it goes on where it was.
// The data is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747), © 2017 Zalando SE, under the MIT license.
// Get it with `apt install dataset-fashion-mnist`, or name a folder that has its four .gz files as the argument.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import * as tf from '@tensorflow/tfjs';
import { evaluate, fit, LearningRateScheduler } from 'hookstep/keras';

const EPOCHS = 5;
const folder = process.argv[2] ?? '/usr/share/datasets/fashion-mnist';

/** An IDX file of bytes has its rank in byte 3, then each dimension as a big-endian integer, then the values. */
function readIdx(name: string): { shape: number[]; values: Float32Array } {
  const bytes = gunzipSync(readFileSync(join(folder, name)));
  const shape = Array.from({ length: bytes[3]! }, (_, axis) => bytes.readUInt32BE(4 + 4 * axis));
  return { shape, values: new Float32Array(bytes.subarray(4 + 4 * shape.length)) };
}

function readSplit(split: 'train' | 't10k'): [images: tf.Tensor, labels: tf.Tensor] {
  const [images, labels] = [readIdx(`${split}-images-idx3-ubyte.gz`), readIdx(`${split}-labels-idx1-ubyte.gz`)];
  return [tf.tensor(images.values, [...images.shape, 1]), tf.tensor(labels.values)];
}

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

await fit(model, ...readSplit('train'), {
  epochs: EPOCHS,
  batchSize: 64,
  validationSplit: 0.1,
  callbacks: [new LearningRateScheduler({ schedule: (epoch) => 0.003 * (1 - epoch / EPOCHS) })],
  modelDir: 'runs/fashion-mnist',
});

// The test images play no part in training, or in choosing when to stop.
const { acc } = await evaluate(model, ...readSplit('t10k'), { batchSize: 250 });
console.log(`${model.countParams()} parameters, test accuracy ${(100 * acc!).toFixed(2)}%`);
