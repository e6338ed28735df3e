import * as tf from '@tensorflow/tfjs';
import { expect } from 'vitest';

/** The same numbers for the same seed, from -1 to 1. */
export const noise = (shape, seed = 1) => tf.randomUniform(shape, -1, 1, 'float32', seed);
export const ids = (shape, count, seed = 1) => tf.randomUniform(shape, 0, count, 'float32', seed).floor();

/** Gives a model weights that depend on nothing but their shapes. Variances stay positive. */
export function seeded(model) {
  tf.tidy(() => {
    for (const [index, weight] of model.weights.entries()) {
      const values = noise(weight.shape, index + 10).mul(0.5);
      weight.read().assign(weight.name.includes('variance') ? values.add(1) : values);
    }
  });
  return model;
}

export const sequential = (...layers) => seeded(tf.sequential({ layers }));

export function compiled(model, options = {}) {
  model.compile({ optimizer: options.optimizer ?? tf.train.sgd(0.1), loss: 'meanSquaredError', ...options });
  return model;
}

/** 3 → 4 → 1, with any `middle` layers. */
export const smallModel = (options = {}, ...middle) =>
  compiled(
    sequential(
      tf.layers.dense({ units: 4, inputShape: [3], activation: 'tanh' }),
      ...middle,
      tf.layers.dense({ units: 1 }),
    ),
    options,
  );

export const smallData = (rows = 10) => [noise([rows, 3]), noise([rows, 1], 2)];

export const weightsOf = (model) => model.getWeights().flatMap((weight) => [...weight.dataSync()]);

export function expectClose(actual, expected, tolerance = 1e-4) {
  expect(actual.length).toBe(expected.length);
  expect(Math.max(...actual.map((value, index) => Math.abs(value - expected[index])))).toBeLessThan(tolerance);
}

export function expectSameHistory(actual, expected) {
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  for (const name of Object.keys(expected)) expectClose(actual[name], expected[name]);
}

/** A callback that replaces each epoch's `val_loss`. */
export const scriptedLosses = (losses) => ({
  onEpochEnd(epoch, logs) {
    logs.val_loss = losses[epoch];
  },
});
