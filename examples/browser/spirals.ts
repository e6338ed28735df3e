// The problem: points on three interleaved spirals, and a plain TF.js model to classify them. Everything is seeded, so
// that each visit starts from the same data and weights.
import * as tf from '@tensorflow/tfjs';

export const CLASSES = 3;
export const EXAMPLES = 8192;

const TURNS = 1.75;
const BLUR = 0.028;

const blur = tf.randomNormal([EXAMPLES, 2], 0, BLUR, 'float32', 1).dataSync();

export const examples = Array.from({ length: EXAMPLES }, (_, row) => {
  const label = row % CLASSES;
  const radius = 0.92 * Math.sqrt((row + 1) / EXAMPLES);
  const angle = 2 * Math.PI * (TURNS * radius + label / CLASSES);
  return { label, x: radius * Math.cos(angle) + blur[2 * row]!, y: radius * Math.sin(angle) + blur[2 * row + 1]! };
});

export function createModel(): tf.Sequential {
  const seeded = (seed: number) => ({ kernelInitializer: tf.initializers.heUniform({ seed }) });
  const model = tf.sequential({
    layers: [
      tf.layers.dense({ units: 128, activation: 'relu', inputShape: [2], ...seeded(1) }),
      tf.layers.dense({ units: 128, activation: 'relu', ...seeded(2) }),
      tf.layers.dense({ units: 128, activation: 'relu', ...seeded(3) }),
      tf.layers.dense({ units: CLASSES, activation: 'softmax', ...seeded(4) }),
    ],
  });
  model.compile({ optimizer: tf.train.adam(0.0003), loss: 'sparseCategoricalCrossentropy' });
  return model;
}
