// The catalogue, traced and compiled, against plain eager TF.js and finite differences.
import * as tf from '@tensorflow/tfjs';
import { describe, test } from 'vitest';
import { withCorrectedGradients } from '../../src/trace/gradients/corrections.js';
import { ACTIVATIONS, CORRECTED, HOSTED, LAYERS, OPS, VALUES_ONLY } from './catalogue.js';
import { noise } from './harness.js';
import { expectSameValues, finiteDifferences, gradientsOf, runCompiled, runEagerly, scoreOf } from './traced.js';

const DIFFERENCES_TOLERANCE = 5e-3;

const withGradients =
  (fn) =>
  (...tensors) => [...[fn(...tensors)].flat(), ...gradientsOf(fn)(...tensors)];

/** The layer's result, and its gradients for float inputs and for weights. */
export function layerAndGradients({ name, options, inputs }, kwargs = {}) {
  const layer = tf.layers[name](options);
  const apply = (...tensors) => layer.apply(tensors.length > 1 ? tensors : tensors[0], kwargs);
  runEagerly(apply, inputs);
  return (...tensors) => {
    const floats = tensors.filter(({ dtype }) => dtype === 'float32');
    const weights = layer.trainableWeights.map((weight) => weight.read());
    return [apply(...tensors), ...tf.grads(() => scoreOf(apply)(...tensors))([...floats, ...weights])];
  };
}

export function describeTfjsOps(engine, { takesHostCalls }) {
  const expectAsEager = async (fn, inputs) =>
    expectSameValues(await runCompiled(engine, fn, inputs), runEagerly(fn, inputs));

  describe("TF.js's own ops and layers", () => {
    test.each(OPS)('$name, with its gradient', ({ fn, inputs }) => expectAsEager(withGradients(fn), inputs));

    test.each(VALUES_ONLY)('$name', ({ fn, inputs }) => expectAsEager(fn, inputs));

    test.each([...CORRECTED, ...(takesHostCalls ? HOSTED : [])])(
      '$name, by finite differences',
      async ({ fn, inputs }) => {
        const values = runEagerly(fn, inputs);
        const results = await runCompiled(engine, withGradients(fn), inputs);
        expectSameValues(results.slice(0, values.length), values);
        expectSameValues(results.slice(values.length), finiteDifferences(fn, inputs), DIFFERENCES_TOLERANCE);
      },
    );

    test.each(LAYERS)('the layer $name, with its gradients', async (entry) => {
      const fn = layerAndGradients(entry);
      // TF.js has no gradient, or a wrong one, for a kernel of each of these.
      const judge = ['masking', 'thresholdedReLU', 'upSampling2d', 'resizing'].includes(entry.name)
        ? withCorrectedGradients
        : (body) => body();
      expectSameValues(
        await runCompiled(engine, fn, entry.inputs),
        judge(() => runEagerly(fn, entry.inputs)),
      );
    });

    test('every activation, with its gradient', () => {
      const layers = ACTIVATIONS.map((activation) => tf.layers.activation({ activation }));
      return expectAsEager(
        withGradients((x) => layers.map((layer) => layer.apply(x))),
        [noise([3, 5], 1)],
      );
    });
  });
}
