import { appendFileSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { decode } from 'fast-png';
import { DataLossError, NotFoundError, readRunLog, UnsupportedVersionError } from 'hookstep';
import { expect, test } from 'vitest';
import { encodeRecord } from '../../src/sinks/run-log/records.js';
import { RunLogSink } from '../../src/sinks/run-log/run-log-sink.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { projectRoot } from '../support/processes.js';
import { train } from './training.js';

const fixtureDir = join(projectRoot, 'test/fixtures/run-log-v1');
const fileIn = (modelDir) => join(modelDir, 'run-log.json-seq');
const meaningOf = ({ globalStep, params, scalars, evaluations, checkpoints, exports, outcome }) => ({
  ...{ globalStep, params, evaluations, checkpoints, exports, outcome },
  scalars: Object.fromEntries([...scalars].map(([tag, { steps, values }]) => [tag, { steps, values }])),
});

/** Logs steps `from + 1` to 12, with an evaluation and then a save at every third. Gives the file's size at each save. */
function logRun(modelDir, from) {
  const sink = new RunLogSink(modelDir);
  const pathAt = (step) => join(modelDir, `model.ckpt-${step}`);
  const sizeAtSave = new Map();
  sink.open({ mode: 'train', globalStep: from, restoredFrom: from ? pathAt(from) : undefined });
  for (let step = from + 1; step <= 12; step++) {
    sink.scalars(step, { 'löss ✓': 1 / step });
    if (step % 3 !== 0) continue;
    sink.evaluation({ name: 'eval', globalStep: step, metrics: { loss: 2 / step } });
    sizeAtSave.set(step, readFileSync(fileIn(modelDir)).length);
    sink.checkpoint({ path: pathAt(step), globalStep: step });
  }
  sink.close({ status: 'finished', message: 'done', globalStep: 12 });
  return sizeAtSave;
}

test('the stored fixture of version 1 is read correctly', async () => {
  expect(meaningOf(await readRunLog(fixtureDir))).toEqual({
    globalStep: 4,
    params: { rate: 0.1, model: 'dnn' },
    scalars: { loss: { steps: [1, 2, 3, 4], values: [1, 0.5, Number.NaN, Number.NEGATIVE_INFINITY] } },
    evaluations: [{ name: 'eval', globalStep: 4, metrics: { auc: 0.75 }, directions: { auc: 'increase' } }],
    checkpoints: [{ path: 'model.ckpt-2.safetensors', globalStep: 2 }],
    exports: [{ name: 'best', path: 'export/best/4', globalStep: 4 }],
    outcome: { status: 'finished', message: 'reached step 4', globalStep: 4 },
  });
});

test('a folder without a log has an empty history, and one that does not exist has none', async () => {
  expect(await readRunLog(scratchFolder())).toMatchObject({ globalStep: 0, evaluations: [], outcome: undefined });
  await expect(readRunLog(join(scratchFolder(), 'misspelt'))).rejects.toThrow(NotFoundError);
});

test("cut at any byte and resumed from any earlier save, it reads as an unbroken run's", async () => {
  const modelDir = scratchFolder();
  const sizeAtSave = logRun(modelDir, 0);
  const [whole, unbroken] = [readFileSync(fileIn(modelDir)), meaningOf(await readRunLog(modelDir))];
  const resumesCleanly = fc.asyncProperty(fc.nat(whole.length), fc.nat(), async (size, choice) => {
    writeFileSync(fileIn(modelDir), whole);
    truncateSync(fileIn(modelDir), size);
    const { steps = [] } = (await readRunLog(modelDir)).scalars.get('löss ✓') ?? {};
    expect(steps).toEqual(unbroken.scalars['löss ✓'].steps.slice(0, steps.length));
    const saves = [0, ...[...sizeAtSave].filter(([, needed]) => needed <= size).map(([step]) => step)];
    logRun(modelDir, saves[choice % saves.length]);
    expect(meaningOf(await readRunLog(modelDir))).toEqual(unbroken);
  });
  await fc.assert(resumesCleanly, { numRuns: 100 });
});

test('with any byte altered, it gives the right data or a named error', async () => {
  const modelDir = scratchFolder();
  logRun(modelDir, 0);
  const [whole, unbroken] = [readFileSync(fileIn(modelDir)), meaningOf(await readRunLog(modelDir))];
  const framing = [...whole.keys()].filter((index) => whole[index] < 0x20);
  const offset = fc.oneof(fc.nat(whole.length - 1), fc.constantFrom(...framing));
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0x0a, 0x1e, 0x0d));
  const isRightOrRefused = fc.asyncProperty(offset, byte, async (index, value) => {
    writeFileSync(fileIn(modelDir), Uint8Array.from(whole).fill(value, index, index + 1));
    const result = await readRunLog(modelDir).then(meaningOf, (error) => error);
    if (!(result instanceof DataLossError)) expect(result).toEqual(unbroken);
  });
  await fc.assert(isRightOrRefused, {
    numRuns: 300,
    examples: [
      [whole.length - 1, 0x41],
      [whole.length - 1, 0x1e],
    ],
  });
});

test('a damaged line is named, and can be skipped', async () => {
  const modelDir = scratchFolder();
  logRun(modelDir, 0);
  writeFileSync(fileIn(modelDir), readFileSync(fileIn(modelDir), 'utf8').replace('0.5}', '0.6}'));
  await expect(readRunLog(modelDir)).rejects.toThrow(/line 3 does not match its checksum/);
  const errors = [];
  const { evaluations } = await readRunLog(modelDir, { onDamage: (error) => errors.push(error) });
  expect([errors.length, evaluations.length]).toEqual([1, 4]);
});

test('a newer version is refused by name', async () => {
  const modelDir = scratchFolder();
  appendFileSync(fileIn(modelDir), encodeRecord({ type: 'open', version: 2 }));
  await expect(readRunLog(modelDir)).rejects.toThrow(UnsupportedVersionError);
});

test('records and members that a later hookstep has added are ignored, and so are blank lines', async () => {
  const modelDir = scratchFolder();
  const added = [
    { type: 'audio', time: 1, step: 9, wav: '' },
    { type: 'scalars', time: 2, step: 1, values: { loss: 3 }, unit: 'nats' },
  ];
  appendFileSync(fileIn(modelDir), added.map(encodeRecord).join('\r\n'));
  expect(meaningOf(await readRunLog(modelDir)).scalars).toEqual({ loss: { steps: [1], values: [3] } });

  appendFileSync(fileIn(modelDir), encodeRecord({ type: 'scalars', time: 3, step: 2, values: { loss: 'high' } }));
  await expect(readRunLog(modelDir)).rejects.toThrow(/line 4 is not a record/);
});

test('a name that JavaScript objects inherit works like any other', async () => {
  const modelDir = scratchFolder();
  const values = JSON.parse('{ "prototype": 1, "constructor": 2, "__proto__": 3 }');
  const sink = new RunLogSink(modelDir);
  sink.scalars(1, values);
  sink.params(values);
  sink.evaluation({ name: 'eval', globalStep: 1, metrics: values });
  const { scalars, params, evaluations } = await readRunLog(modelDir);
  for (const names of [[...scalars.keys()], Object.keys(params), Object.keys(evaluations[0].metrics)]) {
    expect(names).toEqual(Object.keys(values));
  }
});

test('a path is relative only if it is within the folder', async () => {
  const modelDir = join(scratchFolder(), 'run');
  const sink = new RunLogSink(modelDir);
  sink.checkpoint({ path: join(modelDir, 'inner', 'file'), globalStep: 1 });
  sink.checkpoint({ path: join(`${modelDir}-backup`, 'file'), globalStep: 2 });
  sink.flush();
  const { checkpoints } = await readRunLog(modelDir);
  expect(checkpoints.map(({ path }) => path)).toEqual(['inner/file', join(`${modelDir}-backup`, 'file')]);
});

test('an evaluation that is repeated replaces itself, and supersedes no training', async () => {
  const modelDir = scratchFolder();
  logRun(modelDir, 0);
  const sink = new RunLogSink(modelDir);
  sink.open({ mode: 'eval', globalStep: 6 });
  sink.evaluation({ name: 'eval', globalStep: 6, metrics: { loss: 7 } });
  sink.close({ status: 'failed', message: '' });
  const { evaluations, outcome } = await readRunLog(modelDir);
  expect(evaluations.map(({ metrics }) => metrics.loss)).toEqual([2 / 3, 7, 2 / 9, 2 / 12]);
  expect(outcome.status).toBe('finished');
});

const mediaOf = ({ media }, kind, tag) => media[kind].get(tag);

test('the fixture with events, histograms, images and text is read correctly', async () => {
  const log = await readRunLog(join(projectRoot, 'test/fixtures/run-log-v1-media'));
  expect(log.events).toMatchObject([
    { globalStep: 1, kind: 'command', message: 'Rate set to 0.5', details: { action: 'rate', value: 0.5 } },
    { globalStep: 2, kind: 'divergence', level: 'error', name: 'head', details: { operands: [{ min: '-Infinity' }] } },
  ]);
  expect(mediaOf(log, 'histogram', 'weights').values).toEqual([
    { kind: 'histogram', min: 2, max: 2, mean: 2, counts: [2] },
  ]);
  expect(mediaOf(log, 'image', 'digit').values).toMatchObject([{ width: 2, height: 1, files: [expect.any(String)] }]);
  expect(mediaOf(log, 'text', 'sample')).toMatchObject({
    steps: [1, 2],
    values: [{ text: 'first' }, { text: 'second' }],
  });
});

test('a resume supersedes later events and media, and a repeated event replaces itself', async () => {
  const modelDir = scratchFolder();
  const sink = new RunLogSink(modelDir);
  for (const step of [1, 2]) {
    for (const message of ['a', 'b']) sink.event(step, { kind: 'note', message });
    sink.evaluationWriter('holdout').text(step, 'sample', 'text');
  }
  sink.open({ mode: 'train', globalStep: 1 });
  sink.event(1, { kind: 'note', message: 'a' });
  const log = await readRunLog(modelDir);
  expect(log.events.map(({ globalStep, message }) => [globalStep, message])).toEqual([
    [1, 'b'],
    [1, 'a'],
  ]);
  expect(mediaOf(log, 'text', 'eval_holdout/sample').steps).toEqual([1]);
});

test('each image of a batch becomes a PNG file, and a very long text is cut', async () => {
  const modelDir = scratchFolder();
  const sink = new RunLogSink(modelDir);
  sink.image(1, 'batch', { shape: [2, 1, 2, 1], data: Uint8Array.of(1, 2, 3, 4) });
  sink.text(1, 'long', 'x'.repeat(2 ** 20 + 5));
  sink.flush();
  const log = await readRunLog(modelDir);
  const [{ files }] = mediaOf(log, 'image', 'batch').values;
  expect(files.map((file) => [...decode(readFileSync(join(modelDir, 'images', file))).data])).toEqual([
    [1, 2],
    [3, 4],
  ]);
  expect(mediaOf(log, 'text', 'long').values[0].text.slice(-21)).toBe('x\n[5 more characters]');
});

test('an event reaches the run log whole and other sinks as text, and a malformed one causes only a warning', async () => {
  const [modelDir, texts, lines] = [scratchFolder(), [], captureLogs()];
  const event = { kind: 'deadUnits', name: 'hidden', level: 'warning', message: 'Dead.', details: { share: 0.9 } };
  const afterRun = ({ writer }) => {
    for (const each of [event, 'hello', { ...event, level: 'loud' }, { ...event, details: { big: 1n } }])
      writer.event(1, each);
  };
  await train({ steps: 1, modelDir, sinks: [{ text: (...args) => texts.push(args) }], hooks: [{ afterRun }] });
  expect((await readRunLog(modelDir)).events).toEqual([{ globalStep: 1, ...event }]);
  expect(texts).toEqual([[1, 'events/deadUnits/hidden', 'Dead.']]);
  expect(lines.warn.join()).toContain('An event must be an object with');
});
