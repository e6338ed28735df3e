import { statSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint, NanLossError, quantize } from 'hookstep';
import { expect, test } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { checkpointAt, contentsOf, richCheckpoint, savedVariable } from './samples.js';

const [ROWS, CHANNELS] = [256, 128];
/** Each channel is twice as large as the previous one, in cycles of 12, so a single scale could not fit them all. */
const kernel = Float32Array.from({ length: ROWS * CHANNELS }, (_, i) => Math.sin(i) * 2 ** (((i % CHANNELS) % 12) - 8));
const trained = new Checkpoint({
  globalStep: 9,
  variables: [
    savedVariable('kernel', [ROWS, CHANNELS], kernel),
    savedVariable('bias', [CHANNELS], kernel.slice(0, CHANNELS)),
    savedVariable('kernel/adam/m', [ROWS, CHANNELS], kernel, { role: 'optimizer' }),
  ],
  state: { hooks: { best: kernel } },
});
const numbersOf = (checkpoint, name) => checkpoint.variables.get(name).value.data;
const only = (shape, numbers) =>
  new Checkpoint({ globalStep: 0, variables: [savedVariable('w', shape, numbers)], state: {} });

test.each([
  ['int8', 1 / 4],
  ['float16', 1 / 2],
])('%s takes %d of the weights’ size on disk, and loads as it was', async (dtype, share) => {
  const small = await quantize(trained, { dtype });
  const path = join(scratchFolder(), 'small.safetensors');
  await small.save(path);
  expect(statSync(path).size / kernel.byteLength).toBeCloseTo(share, 1);
  expect(contentsOf(await loadCheckpoint(path))).toStrictEqual(contentsOf(small));
  expect([...small.variables.keys()]).toEqual(['kernel', 'bias']);
  expect(small.globalStep).toBe(9);
});

test.each(['int8', 'float16'])('a stored %s file of version 1 is read', async (dtype) => {
  const stored = await loadCheckpoint(join(projectRoot, `test/fixtures/checkpoint-v1-${dtype}.safetensors`));
  expect(contentsOf(stored)).toStrictEqual(contentsOf(await quantize(richCheckpoint(), { dtype })));
});

test('int8 is within half a step of its own channel, and leaves biases exact', async () => {
  const small = await quantize(trained, { dtype: 'int8' });
  const steps = numbersOf(small, 'kernel').map(
    (x, i) => Math.abs(x - kernel[i]) / (2 ** (((i % CHANNELS) % 12) - 8) / 127),
  );
  expect(Math.max(...steps)).toBeLessThan(0.501);
  expect(Math.max(...steps)).toBeGreaterThan(0.4);
  expect(numbersOf(small, 'bias')).toEqual(numbersOf(trained, 'bias'));
});

test('int8 keeps a channel of zeros', async () => {
  expect([...numbersOf(await quantize(only([2, 2], [0, 127, 0, -3.4]), { dtype: 'int8' }), 'w')]).toEqual([
    0, 127, 0, -3,
  ]);
});

test('float16 rounds to 11 bits, but makes no weight infinite', async () => {
  expect([...numbersOf(await quantize(only([2], [2049, 2051]), { dtype: 'float16' }), 'w')]).toEqual([2048, 2052]);
  expect([...numbersOf(await quantize(only([2], [2049, 1e6]), { dtype: 'float16' }), 'w')]).toEqual([2049, 1e6]);
});

test('an averaged weight is quantized from its average', async () => {
  const small = await quantize(richCheckpoint(), { dtype: 'float16' });
  expect([...numbersOf(small, 'dense/kernel')]).toEqual([1, -2, 0.5, 0, 64, -1]);
});

test('refuses what it cannot quantize', async () => {
  await expect(quantize(checkpointAt(1, Number.NaN), { dtype: 'int8' })).rejects.toThrow(NanLossError);
  await expect(quantize(trained, { dtype: 'int4' })).rejects.toThrow('one of "int8", "float16"');
  await expect(quantize('runs/iris', { dtype: 'int8' })).rejects.toThrow('such as loadCheckpoint gives');
});
