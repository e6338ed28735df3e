// How long tracing takes, with gradients: `npm run source -- bench/tracing.ts`.
import * as tf from '@tensorflow/tfjs';
import { defineGraph, optimizers, placeholder } from 'hookstep';

function report(name: string, shape: number[], makeLayers: () => tf.layers.Layer[]): void {
  const startMs = performance.now();
  defineGraph({ x: placeholder(shape) }, ({ x }) => {
    const output = makeLayers().reduce((hidden, layer) => layer.apply(hidden) as tf.Tensor, x);
    return optimizers.adam().minimize(output.square().mean());
  });
  console.log(`${name}: ${Math.round(performance.now() - startMs)} ms`);
}

report('three dense layers', [32, 4], () => [10, 10, 3].map((units) => tf.layers.dense({ units, activation: 'relu' })));
for (const steps of [100, 1000])
  report(`LSTM, ${steps} time steps`, [32, steps, 8], () => [tf.layers.lstm({ units: 32 })]);
