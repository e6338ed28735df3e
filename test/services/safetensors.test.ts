import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { quantize } from 'hookstep';
import { expect, test } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { richCheckpoint, savedVariable } from '../checkpoint/samples.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';

const python = installed('safetensors', 'bin/python');

async function readInPython(checkpoint) {
  const path = join(scratchFolder(), 'model.safetensors');
  await checkpoint.save(path);
  const found = JSON.parse(
    execFileSync(python, [join(projectRoot, 'test/services/read-safetensors.py'), path], { encoding: 'utf8' }),
  );
  expect(found.metadata.checksum).toBe(found.checksum);
  return found;
}

test('Python’s safetensors reads every tensor and the metadata', async () => {
  const { metadata, tensors } = await readInPython(richCheckpoint());
  expect(metadata).toMatchObject({ format: 'hookstep-checkpoint', version: '1', global_step: String(2 ** 40 + 1) });
  expect(tensors).toEqual({
    0: { dtype: 'float32', shape: [0, 4], head: [] },
    mask: { dtype: 'bool', shape: [3], head: ['True', 'False', 'True'] },
    'dense/kernel': { dtype: 'float32', shape: [2, 3], head: ['1.5', '-2.0', '0.25', '0.0', '100.0', '-0.125'] },
    'dense/kernel/average': { dtype: 'float32', shape: [2, 3], head: ['1.0', '-2.0', '0.5', '0.0', '64.0', '-1.0'] },
    'adam/count': { dtype: 'int32', shape: [], head: ['7'] },
    '__state__/0': { dtype: 'float64', shape: [2], head: ['0.1', 'nan'] },
  });
});

test('Python’s safetensors reads quantized weights', async () => {
  const half = await readInPython(await quantize(richCheckpoint(), { dtype: 'float16' }));
  expect(half.tensors['dense/kernel']).toMatchObject({
    dtype: 'float16',
    head: ['1.0', '-2.0', '0.5', '0.0', '64.0', '-1.0'],
  });
  const quarter = await readInPython(await quantize(richCheckpoint(), { dtype: 'int8' }));
  expect(quarter.tensors['dense/kernel']).toMatchObject({
    dtype: 'int8',
    head: ['127', '-4', '64', '0', '127', '-127'],
  });
  expect(quarter.tensors['__scales__/dense/kernel']).toMatchObject({ dtype: 'float32', shape: [3] });
});

test('the checksum of a file of several blocks is the documented one', async () => {
  const weights = Float32Array.from({ length: 5_000_000 }, (_, index) => index);
  const variables = [savedVariable('w', [weights.length], weights)];
  const { tensors } = await readInPython(new Checkpoint({ globalStep: 1, variables, state: {} }));
  expect(tensors.w.shape).toEqual([weights.length]);
});
