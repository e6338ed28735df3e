// Engines run an export's graphs without bounds checks, so the loader must refuse any graph that is not valid.
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { HookstepError, loadCheckpoint, loadPredictor } from 'hookstep';
import { exportModel } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { expectClose, ids, sequential } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';

const L = tf.layers;
const rows = ids([1, 25], 5).arraySync();

/** Returns a function that saves a changed copy of a single-row export, with a checksum that is right for it. */
async function forger() {
  const model = sequential(
    L.embedding({ inputDim: 5, outputDim: 2, inputLength: 25 }),
    L.reshape({ targetShape: [5, 5, 2] }),
    L.zeroPadding2d({}),
    L.conv2d({ filters: 2, kernelSize: 2, strides: 2, padding: 'same' }),
    L.conv2dTranspose({ filters: 2, kernelSize: 2, strides: 2 }),
    L.cropping2D({ cropping: 1 }),
    L.depthwiseConv2d({ kernelSize: 2 }),
    L.maxPooling2d({ poolSize: 2, padding: 'same' }),
    L.averagePooling2d({ poolSize: 2, padding: 'same' }),
    L.permute({ dims: [2, 1, 3] }),
    L.globalMaxPooling2d({}),
    L.dense({ units: 2, activation: 'softmax' }),
  );
  const path = join(await exportModel(model, scratchFolder()), 'model.safetensors');
  const { globalStep, variables, state } = await loadCheckpoint(path);
  return async (change) => {
    const stored = structuredClone(state.export);
    stored.graphs.length = 1;
    const contents = { globalStep, variables: [...variables.values()], state: { export: stored } };
    change(stored.graphs[0].graph.nodes, contents);
    await new Checkpoint(contents).save(path);
    return path;
  };
}

async function predictWith(engine, path) {
  const predictor = await loadPredictor(path, { engine, threads: 1 });
  return predictor.predict(rows).finally(() => predictor.dispose());
}

/** Each number in a JSON value, as its holder and its key. */
const numbersIn = (holder) =>
  Object.entries(holder).flatMap(([key, value]) => {
    if (typeof value === 'number') return [[holder, key]];
    return typeof value === 'object' ? numbersIn(value) : [];
  });

test('with any number in its graph changed, an export is refused or predicts as on the reference engine', async () => {
  const forge = await forger();
  const replacement = fc.oneof(
    fc.integer({ min: -2, max: 9 }),
    fc.constantFrom(0.5, 2 ** 31 - 1, 2 ** 32 + 1, 2 ** 53),
  );
  const outcomes = new Set();
  const property = fc.asyncProperty(fc.noBias(fc.nat()), replacement, async (choice, number) => {
    const path = await forge((nodes) => {
      const numbers = numbersIn(nodes);
      const [holder, key] = numbers[choice % numbers.length];
      holder[key] = number;
    });
    const result = await predictWith('cpu', path).catch((error) => error);
    outcomes.add(result.name ?? 'predictions');
    if (result instanceof Error) return void expect(result).toBeInstanceOf(HookstepError);
    const finite = (predictions) => predictions.flat(9).map((value) => (Number.isFinite(value) ? value : 0));
    expectClose(finite(result), finite(await predictWith('tfjs', path)));
  });
  await fc.assert(property, { numRuns: 80, endOnFailure: true });
  expect([...outcomes]).toEqual(expect.arrayContaining(['DataLossError', 'predictions']));
});

const attrsOf = (nodes, op) => nodes.find((node) => node[0] === op)[2];
const windowOf = (step) => ({ strides: [step, step], padding: [0, 1].map(() => [0, 3 * step]) });

test.each([
  ['a window that wraps round 32 bits', (nodes) => Object.assign(attrsOf(nodes, 'conv'), windowOf(2 ** 32 + 2))],
  ['a window whose padded image overflows', (nodes) => Object.assign(attrsOf(nodes, 'conv'), windowOf(2 ** 20))],
  [
    'an empty tensor with an endless axis',
    (nodes) => nodes.push(['constant', [], { shape: [0, 2 ** 40], dtype: 'int32', offset: 0 }]),
  ],
  ['an absurd batch size', (_nodes, { state }) => Object.assign(state.export.graphs[0], { batchSize: 2 ** 24 })],
  [
    'a weight in place of the step',
    (_nodes, { variables }) => variables.push({ ...variables[0], name: 'global_step' }),
  ],
])('%s is refused on loading', async (_title, change) => {
  const forge = await forger();
  await expect(loadPredictor(await forge(change))).rejects.toMatchObject({ name: 'DataLossError' });
});
