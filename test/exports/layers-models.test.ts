// Exports of layers models, and what the predictor, the folder and saveOnnx do with them.
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { columns, Dataset, LinearRegressor, loadPredictor, saveOnnx } from 'hookstep';
import { exportModel, fit } from 'hookstep/keras';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ExportFolder, readExport } from '../../src/exports/export-folder.js';
import { ServingEngine } from '../../src/exports/serving-engine.js';
import { hookstep } from '../cli/run.js';
import { counter, counterFn, numbers, range } from '../estimator/models.js';
import { expectClose, noise, seeded, sequential, smallData, smallModel } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { LAYER_ZOO } from './layer-zoo.js';

const L = tf.layers;
const predictorOf = async (model, options) => loadPredictor(await exportModel(model, scratchFolder(), options));

describe('exportModel', () => {
  test('exports the trained weights in inference mode, and training goes on unchanged', async () => {
    const build = () => smallModel({}, L.batchNormalization(), L.dropout({ rate: 0.5 }));
    const [model, twin, [x, y]] = [build(), build(), smallData()];
    const train = (each) => fit(each, x, y, { epochs: 3, verbose: 0 });
    await Promise.all([train(model), train(twin)]);
    const predictor = await predictorOf(model, { metrics: { loss: 1 }, metadata: { by: 'me' } });
    expect(predictor).toMatchObject({ globalStep: 3, metrics: { loss: 1 }, metadata: { by: 'me' } });
    expectClose((await predictor.predict(x.arraySync())).flat(), [...model.predict(x).dataSync()]);
    expect((await train(model)).history).toEqual((await train(twin)).history);
  });

  test('several inputs go by name or in order, and several outputs by name', async () => {
    const inputs = [tf.input({ name: 'b', shape: [2] }), tf.input({ name: 'a', shape: [3, 1] })];
    const lstm = L.lstm({ name: 'memory', units: 2, returnState: true });
    const outputs = [L.dense({ name: 'score', units: 1 }).apply(inputs[0]), ...lstm.apply(inputs[1]).slice(1)];
    const model = seeded(tf.model({ inputs, outputs }));
    const [b, a] = [noise([1, 2]), noise([1, 3, 1])];
    const row = { a: a.arraySync()[0], b: b.arraySync()[0] };
    const [byName, inOrder] = await (await predictorOf(model)).predict([row, [row.b, row.a]]);
    expect(inOrder).toEqual(byName);
    expect(Object.keys(byName)).toEqual(['score', 'memory', 'memory_1']);
    expectClose(
      Object.values(byName).flat(),
      model.predict([b, a]).flatMap((output) => [...output.dataSync()]),
    );
  });

  test('a length that the model leaves open comes from "input"', async () => {
    const model = sequential(L.gru({ units: 2, inputShape: [null, 1] }));
    await expect(predictorOf(model)).rejects.toThrow(/has the shape \[null, null, 1\].*Pass \{ input \}/);
    const input = noise([2, 5, 1]);
    const predictor = await predictorOf(model, { input });
    expectClose((await predictor.predict(input.arraySync())).flat(), [...model.predict(input).dataSync()]);
  });

  test('a stateful model is refused, and nothing is written', async () => {
    const [model, folder] = [
      sequential(L.gru({ units: 2, stateful: true, batchInputShape: [2, 3, 1] })),
      scratchFolder(),
    ];
    await expect(exportModel(model, folder)).rejects.toThrow(/cannot be exported.*stateful layer/);
    expect(readdirSync(folder)).toEqual([]);
  });

  test('an export of format version 2 still reads', async () => {
    const fixture = fileURLToPath(new URL('../fixtures/export-v2', import.meta.url));
    const predictor = await loadPredictor(fixture);
    // The model is 2 * left + 3 * right + 1.
    expect(await predictor.predict([[[10], [100]], { right: 1, left: 2 }])).toEqual([[321], [8]]);
  });
});

describe('the predictor', () => {
  test('pads no call by more than a third, and needs few runs', async () => {
    const predictor = await predictorOf(smallModel());
    const run = vi.spyOn(ServingEngine.prototype, 'run');
    onTestFinished(() => run.mockRestore());
    for (const count of [...range(70), 128, 191, 192, 257, 700]) {
      run.mockClear();
      await predictor.predict(Array(count).fill([1, 2, 3]));
      const computed = run.mock.calls.reduce((sum, [[output]]) => sum + output.shape[0], 0);
      expect(computed).toBeLessThanOrEqual((4 / 3) * count);
      expect(run.mock.calls.length).toBeLessThanOrEqual(8);
    }
  });

  test.each(['transformer', 'bidirectional'])('gives the same for a %s at every batch size', async (title) => {
    const { model, rows } = LAYER_ZOO.find((each) => each.title === title);
    const [predictor, x] = [await predictorOf(model()), rows(256).arraySync()];
    const expected = await predictor.predict(x);
    expectClose((await predictor.predict(x.slice(0, 85))).flat(2), expected.slice(0, 85).flat(2));
  });

  test('takes a row as a flat typed array of any kind, and refuses one of another length', async () => {
    const predictor = await predictorOf(sequential(L.flatten({ inputShape: [2, 3, 1] }), L.dense({ units: 1 })));
    const pixels = [1, 2, 3, 4, 5, 255];
    const nested = tf.tensor(pixels, [2, 3, 1]).arraySync();
    const typed = [Float32Array, Float64Array, Uint8ClampedArray, Buffer].map((kind) => kind.from(pixels));
    const byLine = [Uint8Array.from(pixels.slice(0, 3)), Uint8Array.from(pixels.slice(3))];
    expect(await predictor.predict([...typed, byLine])).toEqual(await predictor.predict(Array(5).fill(nested)));
    await expect(predictor.predict([nested, new Float32Array(5)])).rejects.toThrow(
      /Row 1 must hold lists of shape \[2, 3, 1\].* a typed array of 5/,
    );
  });
});

describe('a folder of exports', () => {
  async function folderWith(...steps) {
    const contents = await readExport(await exportModel(smallModel(), scratchFolder()));
    const folder = new ExportFolder(scratchFolder());
    for (const [order, globalStep] of steps.entries()) {
      await folder.write({ ...contents, weights: { ...contents.weights, globalStep }, metadata: order });
    }
    return folder;
  }

  test.each([[[100, 300]], [[300, 200]], [[300, 200, 250]], [[300, 200, 300]], [[100, 300, 200, 100, 100]]])(
    'after the steps %j, it gives the one written last, and so does a copy of it',
    async (steps) => {
      const [{ path }, copy] = [await folderWith(...steps), scratchFolder()];
      cpSync(path, copy, { recursive: true });
      for (const each of [path, copy]) {
        expect(await loadPredictor(each)).toMatchObject({ globalStep: steps.at(-1), metadata: steps.length - 1 });
      }
    },
  );

  test('pruning keeps the exports that were written last, and drops those that a crashed run left ahead', async () => {
    const folder = await folderWith(200, 300, 900, 400, 100);
    await folder.keep(400, 2);
    expect(await folder.steps()).toEqual([400, 100]);
    await folder.keep(400, 1);
    expect(await folder.steps()).toEqual([400, 100]);
    await folder.keep(100, 1);
    expect(readdirSync(folder.path)).toEqual(['100']);
  });

  test('a damaged record of the order is an error, not a guess', async () => {
    const { path } = await folderWith(300, 200);
    writeFileSync(join(path, '200/generation'), '');
    await expect(loadPredictor(path)).rejects.toThrow(/generation is damaged/);
  });
});

// What it writes is checked and run in test/services/onnx.test.ts.
describe('saveOnnx', () => {
  async function expectRefusal(estimator, message) {
    const folder = scratchFolder();
    const path = await estimator.exportModel(scratchFolder());
    await expect(saveOnnx(path, join(folder, 'model.onnx'))).rejects.toThrow(message);
    expect(readdirSync(folder)).toEqual([]);
  }

  const city = (options) => columns.vocabulary('city', { vocabularyList: ['Oslo'], ...options });
  test.each([
    [columns.hashBucket('city', { hashBucketSize: 4 }), /the hashBucket column of "city"/],
    [columns.indicator(columns.hashBucket('city', { hashBucketSize: 4 })), /the hashBucket column of "city"/],
    [columns.crossed([city(), 'street'], { hashBucketSize: 4 }), /the crossed column of "city", "street"/],
    [city({ numOovBuckets: 2 }), /"numOovBuckets" of the vocabulary column of "city"/],
  ])('refuses a column that hashes, by name, and leaves no file: $1', async (column, message) => {
    const estimator = new LinearRegressor({ modelDir: scratchFolder(), featureColumns: [column] });
    await estimator.train(Dataset.fromIterable([{ features: { city: 'Oslo', street: 'a' }, labels: 1 }]).batch(1));
    await expectRefusal(estimator, message);
  });

  test('refuses a host call by the name of its kernel', async () => {
    const predict = (x) => tf.localResponseNormalization(x.reshape([-1, 1, 1, 1]));
    const estimator = counter({ modelFn: (args) => ({ ...counterFn(args), predictions: predict(args.features) }) });
    await estimator.train(numbers([1]));
    await expectRefusal(estimator, /the host call LRN/);
  });

  test('the onnx command converts the best export of a model folder, and lists its inputs and outputs', async () => {
    const dir = scratchFolder();
    await exportModel(smallModel(), join(dir, 'export/best'));
    const { status, stdout } = await hookstep('onnx', dir, join(dir, 'model.onnx'));
    expect(status).toBe(0);
    expect(stdout).toContain('Inputs:\n  features  float32[batch, 3]\n\nOutputs:\n  predictions  float32[batch, 1]');
    expect(readdirSync(dir)).toEqual(['export', 'model.onnx']);
    expect(await hookstep('onnx', join(dir, 'absent'), join(dir, 'other.onnx'))).toMatchObject({ status: 2 });
  });

  test('writes the same bytes each time, and never over an export', async () => {
    const [path, folder] = [await exportModel(smallModel(), scratchFolder()), scratchFolder()];
    for (const name of ['a.onnx', 'b.onnx']) await saveOnnx(path, join(folder, name));
    expect(readFileSync(join(folder, 'a.onnx'))).toEqual(readFileSync(join(folder, 'b.onnx')));
    for (const file of [path, join(path, 'model.safetensors')]) {
      await expect(saveOnnx(path, file)).rejects.toThrow(/cannot be the ONNX file/);
    }
  });
});
