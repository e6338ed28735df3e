import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { DataLossError, loadCheckpoint, NanLossError, NotFoundError, UnsupportedVersionError } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { checksumOf } from '../../src/checkpoint/checksum.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { checkpointAt, contentsOf, richCheckpoint, savedVariable } from './samples.js';

const FIXTURE = join(projectRoot, 'test/fixtures/checkpoint-v1.safetensors');
const scratchFile = () => join(scratchFolder(), 'file.safetensors');
const withState = (state) => new Checkpoint({ globalStep: 0, variables: [], state });

function loadBytes(bytes, path = scratchFile()) {
  writeFileSync(path, bytes);
  return loadCheckpoint(path);
}

/** The fixture with another header. Its checksum is right, so only validation can refuse it. */
async function withHeader(edit) {
  const original = readFileSync(FIXTURE);
  const end = 8 + Number(original.readBigUInt64LE());
  const { __metadata__: metadata, ...entries } = JSON.parse(original.toString('utf8', 8, end));
  edit(metadata, entries);
  const start = `{"__metadata__":${JSON.stringify({ ...metadata, checksum: '0'.repeat(64) })},`;
  const json = Buffer.from(start + JSON.stringify(entries).slice(1));
  const bytes = Buffer.concat([Buffer.alloc(8), json, original.subarray(end)]);
  bytes.writeBigUInt64LE(BigInt(json.length));
  bytes.write(await checksumOf([bytes]), bytes.indexOf('0'.repeat(64)));
  return bytes;
}

describe('a saved checkpoint', () => {
  test('of version 1 is read, and written again byte for byte', async () => {
    expect(contentsOf(await loadCheckpoint(FIXTURE))).toStrictEqual(contentsOf(richCheckpoint()));
    const path = scratchFile();
    await richCheckpoint().save(path);
    expect(readFileSync(path)).toEqual(readFileSync(FIXTURE));
  });

  test('restores any state exactly as it was saved', async () => {
    const leaf = fc.oneof(
      fc.constantFrom(undefined, null, true, -0, Number.NaN, -Infinity),
      fc.double(),
      fc.string({ unit: 'binary' }),
      ...['float64', 'float32', 'int32', 'int16', 'int8', 'uint32', 'uint16', 'uint8'].map((type) =>
        fc[`${type}Array`](),
      ),
    );
    const key = fc.oneof(fc.string(), fc.constantFrom('$number', '$tensor', '$undefined', '$$', '__proto__', '7'));
    const { tree } = fc.letrec((tie) => ({
      tree: fc.oneof(
        { maxDepth: 3 },
        leaf,
        fc.array(tie('tree'), { maxLength: 4 }),
        fc.array(fc.tuple(key, tie('tree')), { maxLength: 4 }).map(Object.fromEntries),
      ),
    }));
    const path = scratchFile();
    const roundTrips = async (value) => {
      await withState({ value }).save(path);
      expect((await loadCheckpoint(path)).state).toStrictEqual({ value });
    };
    await fc.assert(fc.asyncProperty(tree, roundTrips), { numRuns: 60 });
  });

  test('holds the state as it was when the checkpoint was made', () => {
    const live = { losses: [1], weights: Float32Array.of(1) };
    const checkpoint = withState(live);
    live.losses.push(2);
    live.weights[0] = 2;
    expect(checkpoint.state).toEqual({ losses: [1], weights: Float32Array.of(1) });
  });

  const cyclic = [];
  cyclic.push(cyclic);
  test.each([
    [new Map(), 'is of type Map'],
    [new Date(0), 'is of type Date'],
    [new (class Tracker {})(), 'is of type Tracker'],
    [() => 1, 'is of type function'],
    [1n, 'is of type bigint'],
    [cyclic, 'contains itself'],
  ])('refuses state that cannot be stored (%#), and says where it is', (seen, problem) => {
    expect(() => withState({ mine: [0, { seen }] })).toThrow(/^Cannot save state\["mine"\]\[1\]\["seen"\]/);
    expect(() => withState({ seen })).toThrow(problem);
  });

  test.each([Number.NaN, Infinity, -Infinity])('never holds the weight %d', async (weight) => {
    const path = scratchFile();
    await expect(checkpointAt(4, weight).save(path)).rejects.toThrow(NanLossError);
    expect(existsSync(path)).toBe(false);
  });

  test('refuses the variable names that the format reserves', async () => {
    const checkpoint = new Checkpoint({
      globalStep: 0,
      variables: [savedVariable('__metadata__', [], [1])],
      state: {},
    });
    await expect(checkpoint.save(scratchFile())).rejects.toThrow('Rename the variable');
  });

  test('has a hash of its model variables alone, in name order', () => {
    const { variables } = richCheckpoint();
    const hash = createHash('sha256');
    for (const name of ['0', 'dense/kernel', 'mask']) hash.update(variables.get(name).value.data);
    expect(richCheckpoint().weightsSha256()).toBe(hash.digest('hex'));
  });

  test('has the documented checksum, wherever its pieces are cut', async () => {
    const block = 2 ** 20;
    const bytes = Buffer.alloc(40 * block, 'a checksum of 23 bytes.');
    const sha256 = (data) => createHash('sha256').update(data).digest();
    for (const cuts of [
      [0, 5, 5, block + 9, 2 * block],
      [0, 7, 2 * block + 1, 2 * block + 3],
      [0, ...Array.from({ length: 70 }, (_, index) => (index + 1) * (block / 2 + 1))],
    ]) {
      const whole = bytes.subarray(0, cuts.at(-1));
      const digests = [];
      for (let start = 0; start < whole.length; start += block)
        digests.push(sha256(whole.subarray(start, start + block)));
      const pieces = cuts.slice(1).map((end, index) => bytes.subarray(cuts[index], end));
      expect(await checksumOf(pieces)).toBe(sha256(Buffer.concat(digests)).toString('hex'));
    }
  });
});

describe('reading', () => {
  const intact = readFileSync(FIXTURE);
  const offset = fc.integer({ min: 0, max: intact.length - 1 });

  test('refuses a file that is cut off anywhere, or has grown', async () => {
    const path = scratchFile();
    const isRefused = async (length) => {
      await expect(loadBytes(intact.subarray(0, length), path)).rejects.toThrow(DataLossError);
    };
    await fc.assert(fc.asyncProperty(offset, isRefused), {
      numRuns: 200,
      examples: [[0], [7], [8], [intact.length - 1]],
    });
    await expect(loadBytes(Buffer.concat([intact, Buffer.of(0)]))).rejects.toThrow(DataLossError);
  });

  test('refuses a file with any bits of any byte flipped', async () => {
    const path = scratchFile();
    const masks = fc.sample(fc.integer({ min: 1, max: 255 }), intact.length);
    for (const [index, mask] of masks.entries()) {
      const altered = Buffer.from(intact);
      altered[index] ^= mask;
      await expect(loadBytes(altered, path)).rejects.toThrow(DataLossError);
    }
  });

  test('refuses a false header length without allocating it', async () => {
    const altered = Buffer.from(intact);
    altered.writeBigUInt64LE(2n ** 60n);
    await expect(loadBytes(altered)).rejects.toThrow(
      `its header claims ${2n ** 60n} bytes, in a file of ${intact.length}`,
    );
  });

  test.each([
    ['a false shape', (_, { mask }) => mask.shape.push(2 ** 40), '"mask" is BOOL [3, 1099511627776], but has 3 bytes'],
    [
      'a false size',
      (_, { mask }) =>
        Object.assign(mask, { shape: [2 ** 40], data_offsets: [mask.data_offsets[0], mask.data_offsets[0] + 2 ** 40] }),
      'its header describes',
    ],
    ['tensors that overlap', (_, { mask }) => Object.assign(mask, { data_offsets: [0, 3] }), 'does not start where'],
    ['an unknown type', (_, { mask }) => Object.assign(mask, { dtype: 'C64' }), '"mask" has the type C64'],
    [
      'a step that is no number',
      (metadata) => Object.assign(metadata, { global_step: 'x' }),
      'not valid at "global_step"',
    ],
    [
      'state that points nowhere',
      (metadata) => Object.assign(metadata, { state: '{"a":{"$tensor":"b"}}' }),
      'lacks the tensor "b"',
    ],
    [
      "another program's file",
      (metadata) => Object.assign(metadata, { format: 'pt' }),
      'not that of a hookstep checkpoint',
    ],
  ])('refuses %s', async (_, edit, message) => {
    const error = await loadBytes(await withHeader(edit)).catch((caught) => caught);
    expect(error).toBeInstanceOf(DataLossError);
    expect(error.message).toContain(message);
  });

  test('tells the user of a newer version to upgrade', async () => {
    const newer = await withHeader((metadata) => Object.assign(metadata, { version: '2' }));
    await expect(loadBytes(newer)).rejects.toThrow(UnsupportedVersionError);
    await expect(loadBytes(newer)).rejects.toThrow(/format version 2, .* Upgrade hookstep/);
  });

  test('ignores metadata that a later hookstep has added', async () => {
    const extended = await withHeader((metadata) => Object.assign(metadata, { written_by: 'a later one' }));
    expect(contentsOf(await loadBytes(extended))).toStrictEqual(contentsOf(richCheckpoint()));
  });

  test('does not mistake a damaged version for a newer one', async () => {
    const bytes = readFileSync(FIXTURE);
    bytes[bytes.indexOf('"version":"1"') + '"version":"'.length] ^= 2;
    await expect(loadBytes(bytes)).rejects.toThrow(/is damaged: it claims the newer version 3/);
  });

  test('reports a missing file by its path', async () => {
    await expect(loadCheckpoint(scratchFile())).rejects.toThrow(NotFoundError);
    await expect(loadCheckpoint(scratchFolder())).rejects.toThrow('There is no checkpoint in');
  });
});
