import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { Estimator, loadCheckpoint, optimizers } from 'hookstep';
import { exportModel, fit, loadModel, loadWeights, ModelCheckpoint, saveModel } from 'hookstep/keras';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { files } from '../../src/checkpoint/files.node.js';
import { weightNamesOf } from '../../src/trace/layers/weight-names.js';
import { seeded, smallData, smallModel, weightsOf } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';

const L = tf.layers;

/** A file as another program writes it. Each tensor is `[dtype, shape, typed array]`. */
function safetensors(tensors, metadata = { format: 'pt' }) {
  let end = 0;
  const header = { __metadata__: metadata };
  for (const [name, [dtype, shape, { byteLength }]] of Object.entries(tensors)) {
    header[name] = { dtype, shape, data_offsets: [end, end + byteLength] };
    end += byteLength;
  }
  const json = Buffer.from(JSON.stringify(header));
  const parts = [BigUint64Array.of(BigInt(json.length)), ...Object.values(tensors).map(([, , data]) => data)];
  const path = join(scratchFolder(), 'weights.safetensors');
  writeFileSync(path, Buffer.concat(parts.map(({ buffer }) => Buffer.from(buffer)).toSpliced(1, 0, json)));
  return path;
}

const floats = (shape, ...values) => ['F32', shape, Float32Array.from(values)];
const OURS = { 'fc/kernel': floats([3, 2], 1, 2, 3, 4, 5, 6), 'fc/bias': floats([2], 7, 8) };
const TRANSPOSED = { 'fc.weight': floats([2, 3], 1, 3, 5, 2, 4, 6), 'fc.bias': floats([2], 7, 8) };
const LOCATIONS = { 'fc/kernel': { name: 'fc.weight', permutation: [1, 0] }, 'fc/bias': 'fc.bias' };
const ONE_TO_EIGHT = [1, 2, 3, 4, 5, 6, 7, 8];

const fcLayer = () => L.dense({ name: 'fc', units: 2, inputShape: [3], kernelInitializer: 'zeros' });
const fcModel = () => tf.sequential({ layers: [fcLayer()] });

async function loaded(path, options, model = fcModel()) {
  await loadWeights(model, path, options);
  return weightsOf(model);
}

/** Unnamed layers of the same shapes in two branches, a nested model, a shared layer and a wrapper. */
function branching() {
  const inputs = tf.input({ shape: [2, 3] });
  const shared = L.dense({ units: 3 });
  const nested = tf.sequential({ layers: [L.dense({ units: 3, inputShape: [2, 3] }), L.batchNormalization()] });
  const branches = [L.dense({ units: 3 }).apply(inputs), nested.apply(shared.apply(inputs)), shared.apply(inputs)];
  const sum = L.add().apply(branches);
  const recurrent = L.bidirectional({ layer: L.gru({ units: 2, recurrentInitializer: 'zeros' }) });
  return tf.model({ inputs, outputs: [recurrent.apply(sum), L.dense({ units: 3 }).apply(branches[0])] });
}

describe("another program's safetensors file", () => {
  test('loads by name, and tensors that the model does not need are ignored whatever their type', async () => {
    const others = {
      steps: ['I64', [], BigInt64Array.of(2n ** 40n)],
      packed: ['F8_E4M3', [3], Uint8Array.of(1, 2, 3)],
    };
    const tensorCount = tf.memory().numTensors;
    expect(await loaded(safetensors({ ...others, ...OURS }, null))).toEqual(ONE_TO_EIGHT);
    expect(tf.memory().numTensors).toBe(tensorCount + 2);
  });

  test.each([
    ['F16', Uint16Array.of(0x3e00, 0xc500)],
    ['BF16', Uint16Array.of(0x3fc0, 0xc0a0)],
    ['F64', Float64Array.of(1.5, -5)],
  ])('%s becomes float32', async (dtype, data) => {
    expect((await loaded(safetensors({ ...OURS, 'fc/bias': [dtype, [2], data] }))).slice(6)).toEqual([1.5, -5]);
  });

  test('rename maps names and axes, keeps a name for undefined, and skips a weight for null', async () => {
    expect(await loaded(safetensors(TRANSPOSED), { rename: (name) => LOCATIONS[name] })).toEqual(ONE_TO_EIGHT);
    const rename = (name) => (name === 'fc/kernel' ? null : undefined);
    expect(await loaded(safetensors(OURS), { rename })).toEqual([0, 0, 0, 0, 0, 0, 7, 8]);
  });

  test('a permutation means what it does in tf.transpose', async () => {
    const stored = tf.range(0, 120).reshape([5, 4, 2, 3]);
    const model = tf.sequential({
      layers: [L.conv2d({ filters: 5, kernelSize: [2, 3], useBias: false, inputShape: [4, 4, 4] })],
    });
    const path = safetensors({ w: ['F32', stored.shape, stored.dataSync()] });
    const weights = await loaded(path, { rename: () => ({ name: 'w', permutation: [2, 3, 1, 0] }) }, model);
    expect(weights).toEqual([...stored.transpose([2, 3, 1, 0]).dataSync()]);
  });

  test('every mismatch is listed, and the model is unchanged', async () => {
    const model = seeded(tf.sequential({ layers: [fcLayer(), L.dense({ name: 'out', units: 1 })] }));
    const before = weightsOf(model);
    const path = safetensors({
      ...OURS,
      'fc/kernel': TRANSPOSED['fc.weight'],
      'out/bias': ['I8', [1], Int8Array.of(1)],
    });
    const error = await loadWeights(model, path).catch((thrown) => thrown);
    expect(error.name).toBe('CheckpointMismatchError');
    expect(error.message).toContain(
      '"fc/kernel" is float32[2, 3] there, and float32[3, 2] in the model (the permutation [1, 0] would fit); ' +
        'it has no "out/kernel"; "out/bias" is I8[1] there, which does not convert to float32. It has "fc/kernel"',
    );
    expect(weightsOf(model)).toEqual(before);
  });

  test.each([
    [{ name: 'fc.weight', permutation: [1, 1] }, /"rename" returns for "fc\/kernel" must be a name, or/],
    [{ name: 'fc.weight', perm: [1, 0] }, /must be a name, or/],
    [{ name: 'fc.weight', permutation: [2, 1, 0] }, /which the permutation \[2, 1, 0\] does not fit/],
  ])('the location %j is refused', async (location, message) => {
    await expect(loaded(safetensors(TRANSPOSED), { rename: () => location })).rejects.toThrow(message);
  });

  test('a file in another format gives an error that says how to convert it', async () => {
    const path = join(scratchFolder(), 'model.pt');
    writeFileSync(path, 'PK\x03\x04 and the rest of a zip file');
    await expect(loaded(path)).rejects.toThrow(/not a valid safetensors file.*save_file/);
  });

  test('with bytes cut or flipped, it gives weights or a named error that leaves the model unchanged', async () => {
    const path = safetensors({
      ...OURS,
      half: ['BF16', [2], Uint16Array.of(1, 2)],
      n: ['I64', [], BigInt64Array.of(1n)],
    });
    const intact = readFileSync(path);
    const offset = fc.nat(intact.length - 1);
    const flipped = fc.array(fc.tuple(offset, fc.nat(7)), { minLength: 1, maxLength: 3 }).map((flips) => {
      const bytes = Buffer.from(intact);
      for (const [at, bit] of flips) bytes[at] ^= 1 << bit;
      return bytes;
    });
    const cut = fc.tuple(offset, fc.integer({ min: 1, max: 400 })).map(([at, count]) => {
      return Buffer.concat([intact.subarray(0, at), intact.subarray(at + count)]);
    });
    const model = fcModel();
    const outcomes = new Set();
    const property = fc.asyncProperty(fc.oneof(flipped, cut), async (bytes) => {
      writeFileSync(path, bytes);
      const before = weightsOf(model);
      const error = await loadWeights(model, path).catch((thrown) => thrown);
      outcomes.add(error?.name ?? 'weights');
      if (error) expect(weightsOf(model)).toEqual(before);
      else expect(bytes).toHaveLength(intact.length);
    });
    await fc.assert(property, { numRuns: 600 });
    expect([...outcomes].sort()).toEqual(['CheckpointMismatchError', 'DataLossError', 'weights']);
  });
});

describe('our own files', () => {
  test('weights have the names that a trace gives them', async () => {
    const model = seeded(branching());
    const { variables } = await loadCheckpoint(join(await exportModel(model, scratchFolder()), 'model.safetensors'));
    const named = [...weightNamesOf(model)].map(([weight, name]) => [name, weight.read().dataSync()]);
    expect(new Map(named)).toEqual(new Map([...variables].map(([name, { value }]) => [name, value.data])));
  });

  test("saveModel's folder, one that TF.js wrote, and an export all load into a model built anew", async () => {
    const [model, ours, theirs] = [seeded(branching()), scratchFolder(), scratchFolder()];
    const expected = weightsOf(model);
    model.layers[1].trainable = false;
    await saveModel(model, ours);
    await saveModel(model, theirs);
    const description = JSON.parse(readFileSync(join(theirs, 'model.json'), 'utf8'));
    delete description.weightsManifest[0].hookstep;
    writeFileSync(join(theirs, 'model.json'), JSON.stringify(description));
    for (const path of [ours, `file://${ours}/model.json`, theirs, await exportModel(model, scratchFolder())]) {
      const twin = branching();
      const tensorCount = tf.memory().numTensors;
      expect(await loaded(path, {}, twin)).toEqual(expected);
      expect(tf.memory().numTensors).toBe(tensorCount);
    }
  });

  test('a model folder loads by name, and a weights file also by position', async () => {
    const [model, modelDir, filepath] = [smallModel(), scratchFolder(), join(scratchFolder(), 'w.safetensors')];
    const callbacks = [new ModelCheckpoint({ filepath, saveWeightsOnly: true })];
    await fit(model, ...smallData(), { modelDir, callbacks, verbose: 0 });
    expect(await loaded(modelDir, {}, smallModel())).toEqual(weightsOf(model));
    const layers = [L.dense({ name: 'a', units: 4, inputShape: [3] }), L.dense({ name: 'b', units: 1 })];
    expect(await loaded(filepath, {}, tf.sequential({ layers }))).toEqual(weightsOf(model));
  });

  test("a flipped bit in a checkpoint's header does not make it pass for another program's file", async () => {
    const path = join(await exportModel(fcModel(), scratchFolder()), 'model.safetensors');
    const intact = readFileSync(path);
    for (const word of ['__metadata__', 'checksum', 'format', 'hookstep-checkpoint', 'global_step']) {
      writeFileSync(path, intact.with(intact.indexOf(word), intact[intact.indexOf(word)] ^ 1));
      await expect(loaded(path)).rejects.toMatchObject({ name: 'DataLossError' });
    }
  });

  test('a flipped bit anywhere in weights.bin is an error', async () => {
    const folder = scratchFolder();
    await saveModel(fcModel(), folder);
    const intact = readFileSync(join(folder, 'weights.bin'));
    for (const at of intact.keys()) {
      writeFileSync(join(folder, 'weights.bin'), intact.with(at, intact[at] ^ (1 << (at % 8))));
      await expect(at % 2 ? loadModel(folder) : loaded(folder)).rejects.toThrow(/weights.bin is damaged/);
    }
  });

  test.each([0, 1, 2])('a save that fails after %i of its writes leaves the old or the new model', async (count) => {
    const [folder, older, newer] = [scratchFolder(), fcModel(), seeded(fcModel())];
    await saveModel(older, folder);
    const { write } = files;
    const spy = vi.spyOn(files, 'write').mockImplementation(async (...args) => {
      if (spy.mock.calls.length > count) throw new Error('killed');
      await write(...args);
    });
    onTestFinished(() => spy.mockRestore());
    await expect(saveModel(newer, folder)).rejects.toThrow('killed');
    expect(weightsOf(await loadModel(folder))).toEqual(weightsOf(count < 2 ? older : newer));
  });
});

describe('warmStartFrom', () => {
  async function warmStarted(warmStartFrom) {
    const modelFn = ({ features }) => {
      const loss = fcLayer().apply(features).mean();
      return { loss, trainOp: optimizers.sgd({ learningRate: 0 }).minimize(loss) };
    };
    const estimator = new Estimator({ modelDir: scratchFolder(), modelFn, warmStartFrom });
    await estimator.train([{ features: [[1, 1, 1]] }]);
    const values = await Promise.all(['fc/kernel', 'fc/bias'].map((name) => estimator.getVariableValue(name)));
    return values.flatMap(({ data }) => [...data]);
  }

  test("takes any safetensors file, with other names and axes too, and saveModel's folder", async () => {
    const [model, folder] = [fcModel(), scratchFolder()];
    await loadWeights(model, safetensors(OURS));
    await saveModel(model, folder);
    const renamed = { ckptToInitializeFrom: safetensors(TRANSPOSED), varNameToPrevVarName: LOCATIONS };
    for (const source of [safetensors(OURS), renamed, folder]) expect(await warmStarted(source)).toEqual(ONE_TO_EIGHT);
  });

  test('lists all that is missing', async () => {
    await expect(warmStarted(safetensors(TRANSPOSED))).rejects.toThrow(
      /it has no "fc\/kernel"; it has no "fc\/bias". It has "fc.weight", "fc.bias"/,
    );
  });
});
