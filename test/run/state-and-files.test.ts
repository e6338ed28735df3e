// Whose state a hook gets, and which files a later call may touch.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BestExporter, Dataset, loadPredictor, trainAndEvaluate } from 'hookstep';
import { CSVLogger, EarlyStopping } from 'hookstep/keras';
import { expect, onTestFinished, test } from 'vitest';
import { toInput } from '../../src/data/input.js';
import { scratchFolder } from '../support/folders.js';
import { batchesOf, expectRefusal, fitLine, lineEstimator, lineModel, savedIn } from './support.js';

const slopeOf = async (exportDir) => (await (await loadPredictor(exportDir)).predict([[1]]))[0][0];

test('unnamed hooks that cannot be told apart are refused, and named ones get their own state', async () => {
  const restored = [];
  const keeper = (owner, name) => ({
    name,
    saveState: () => owner,
    restoreState: (state) => restored.push(`${owner} got ${state}`),
  });
  const modelDir = scratchFolder();
  const train = (maxSteps, hooks) => lineEstimator(modelDir).train(batchesOf(2).repeat(), { maxSteps, hooks });
  await train(5, [keeper('old')]);
  expect((await expectRefusal(() => train(9, [keeper('new'), keeper('old')]), modelDir)).message).toContain('"name"');
  await train(9, [keeper('new', 'added'), keeper('old')]);
  expect(restored).toEqual(['old got old']);
});

test("CSVLogger leaves another run's rows alone", async () => {
  const [a, b, filename] = [scratchFolder(), scratchFolder(), join(scratchFolder(), 'all.csv')];
  const run = (modelDir, slope, epochs) =>
    fitLine(lineModel(), { modelDir, slope, epochs, callbacks: [new CSVLogger({ filename, append: true })] });
  const rows = () => readFileSync(filename, 'utf8').trim().split(/\r?\n/);
  await run(a, 2, 2);
  await run(b, -3, 4);
  const before = rows();
  await run(a, 2, 3);
  expect(rows()).toEqual([...before, expect.stringMatching(/^2,/)]);
});

test('on other evaluation data the best export starts afresh, and the old one is moved aside', async () => {
  const modelDir = scratchFolder();
  const job = (slope, maxSteps) =>
    trainAndEvaluate(lineEstimator(modelDir), {
      train: { input: batchesOf(slope).repeat(), maxSteps },
      // The second job's scores never beat the first's.
      eval: { input: batchesOf(slope === 2 ? 2 : -3.5), everySteps: 50, exporters: [new BestExporter()] },
    });
  await job(2, 100);
  await job(-3, 200);
  expect(await slopeOf(join(modelDir, 'export/best'))).toBeCloseTo(-3, 1);
  expect(await slopeOf(join(modelDir, 'previous/1/export/best'))).toBeCloseTo(2, 1);
});

test('the export that was written last is served, whatever its step', async () => {
  const serving = scratchFolder();
  for (const [slope, maxSteps] of [
    [2, 150],
    [-3, 100],
  ]) {
    const estimator = lineEstimator(scratchFolder());
    await estimator.train(batchesOf(slope).repeat(), { maxSteps });
    await estimator.exportModel(serving);
  }
  expect(await slopeOf(serving)).toBeCloseTo(-3, 1);
});

test("a callback's raised patience holds under an Estimator too", async () => {
  const run = async (modelDir, patience) => {
    await trainAndEvaluate(lineEstimator(modelDir), {
      train: { input: batchesOf(2).repeat(), maxSteps: 99, hooks: [new EarlyStopping({ patience }).toHook()] },
      eval: { input: batchesOf(0.1), everySteps: 3 },
    });
    return savedIn(modelDir);
  };
  const modelDir = scratchFolder();
  const [first, second] = [await run(modelDir, 1), await run(modelDir, 4)];
  expect(second.globalStep).toBeGreaterThan(first.globalStep);
  expect(second).toEqual(await run(scratchFolder(), 4));
});

test.each(['model.replay', 'model.snapshots'])(
  'a file that a kill left half written in %s is removed',
  async (name) => {
    const modelDir = scratchFolder();
    const leftover = join(modelDir, name, 'model.ckpt-0.safetensors.5f0984fb8aae.tmp');
    mkdirSync(join(modelDir, name));
    writeFileSync(leftover, 'half');
    await fitLine(lineModel(), { modelDir });
    expect(existsSync(leftover)).toBe(false);
  },
);

test('a change of the working folder does not split a run', async () => {
  const [home, first, second] = [process.cwd(), scratchFolder(), scratchFolder()];
  onTestFinished(() => process.chdir(home));
  process.chdir(first);
  const callbacks = [new CSVLogger({ filename: 'log.csv' }), { onEpochEnd: () => process.chdir(second) }];
  await fitLine(lineModel(), { modelDir: 'run', epochs: 2, callbacks });
  expect(readdirSync(second)).toEqual([]);
  expect(existsSync(join(first, 'log.csv'))).toBe(true);
  expect((await savedIn(join(first, 'run'))).globalStep).toBe(20);
});

test('an edit in the middle of a large file is seen', () => {
  const path = join(scratchFolder(), 'rows.csv');
  const sourceWith = (middle) => {
    const half = '1,2\n'.repeat(2_100_000);
    writeFileSync(path, `x,y\n${half}${middle}\n${half}`);
    return toInput(Dataset.fromCsv(path).batch(4)).outline.contents();
  };
  expect(sourceWith('1,3')).toBe(sourceWith('1,3'));
  expect(sourceWith('1,3')).not.toBe(sourceWith('1,4'));
});
