import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  getNumParams,
  LoggingTensorHook,
  LoggingTensorHookFactory,
  MaxResidentMemory,
  MemorySink,
  MonitoredSession,
  ProfilerHook,
  ResidentMemory,
  StepsPerSecHook,
  StopAtStepHook,
  SummarySaverHook,
  SummarySaverHookFactory,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { defaultFormatter, formatFixed } from '../../src/hooks/reporting/format-value.js';
import { Value } from '../../src/runtime/value.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { ROWS, regression, regressionInput, train } from './models.js';

const tagsOf = (line) => line.match(/[\w/]+(?= = )/g);

describe('LoggingTensorHook', () => {
  test("logs a layer's weights under their stable names", async () => {
    const logs = captureLogs();
    const graph = regression();
    await train({
      graph,
      hooks: [new LoggingTensorHook({ tensors: graph.outputs.weights, everyNIter: 1 })],
      maxRuns: 1,
    });
    expect(logs.info).toHaveLength(1);
    expect(logs.info[0]).toMatch(/^dense\/kernel = \[\[-?\d\.\d{7}\], \[-?\d\.\d{7}\]\], dense\/bias = 0$/);
  });

  test('reads functions and readers, formats as told, and writes the scalars', async () => {
    const logs = captureLogs();
    const writer = new MemorySink();
    const hook = new LoggingTensorHook({
      tensors: ['predictions'],
      functions: { two: { read: () => 2 }, one: () => 1 },
      formatter: (tag, value) => `${tag}:${value.shape ?? value}`,
      everyNIter: 5,
    });
    await train({ hooks: [hook], writer, maxRuns: 2 });
    expect(logs.info).toEqual(['predictions:4,1, one:1, two:2']);
    expect(writer.points).toEqual([
      { step: 1, tag: 'one', value: 1 },
      { step: 1, tag: 'two', value: 2 },
    ]);
  });

  test('at the end of a run that was fed by hand, logs the last loss and the final weights', async () => {
    const logs = captureLogs();
    const graph = regression();
    const hooks = [new LoggingTensorHook({ tensors: ['loss', 'dense/bias'], atEnd: true })];
    const expected = await MonitoredSession.use({ graph, hooks }, async (session) => {
      const [loss] = await session.run(['loss', graph.outputs.train], { x: [[1, 2]], y: [[3]] });
      return [defaultFormatter('loss', loss), defaultFormatter('dense/bias', await session.run('dense/bias'))];
    });
    expect(logs.info).toEqual([expected.join(', ')]);
  });

  test('logging at the end takes no batch from the next call', async () => {
    const lossesOfSecondCall = async (hooks) => {
      const checkpointDir = scratchFolder();
      await train({ checkpointDir, hooks, maxRuns: 2 });
      const losses = [];
      const recorder = {
        beforeRun: () => ({ fetches: 'loss' }),
        afterRun: (_context, { results }) => losses.push(results),
      };
      await train({ checkpointDir, hooks: [recorder], maxRuns: 3 });
      return losses;
    };
    const observed = await lossesOfSecondCall([new LoggingTensorHook({ tensors: ['loss'], atEnd: true })]);
    expect(observed).toEqual(await lossesOfSecondCall([]));
  });

  test('a name that the graph lacks is refused before the first step', async () => {
    const hooks = [new LoggingTensorHook({ tensors: ['los'], atEnd: true })];
    await expect(MonitoredSession.create({ graph: regression(), hooks })).rejects.toThrow(/"los".*Did you mean "loss"/);
  });

  test.each([
    [{ tensors: ['loss'], everyNIters: 1 }, /Did you mean "everyNIter"/],
    [{ tensors: 'loss', everyNIter: 1 }, /"tensors" must be a list/],
    [{ everyNIter: 1 }, /nothing to log/],
    [{ tensors: ['loss'] }, /would never log/],
    [{ functions: { memory: 3 }, atEnd: true }, /"functions" must be/],
  ])('refuses %j', (options, message) => {
    expect(() => new LoggingTensorHook(options)).toThrow(message);
  });
});

describe('factories', () => {
  test('take every named scalar by default, and variables by name', async () => {
    const logs = captureLogs();
    const byName = new LoggingTensorHookFactory({ tensors: ['dense/bias'], everyNIter: 1 });
    await train({ hooks: [new LoggingTensorHookFactory({ everyNIter: 1 }), byName], maxRuns: 1 });
    expect(logs.info.map(tagsOf)).toEqual([
      ['global_step', 'loss'],
      ['dense/bias', 'global_step'],
    ]);
  });

  test('a summary of what is not a scalar is a histogram', async () => {
    const writer = new MemorySink();
    const hooks = [new SummarySaverHookFactory({ tensors: ['loss', 'dense/kernel'], saveSteps: 2 })];
    await train({ hooks, writer, maxRuns: 3 });
    expect(writer.points.map(({ step, tag }) => `${tag}@${step}`)).toEqual(['loss@1', 'loss@3']);
    expect(writer.histograms.map(({ tag, values }) => [tag, values.length])).toEqual(
      Array(2).fill(['dense/kernel', 2]),
    );
  });
});

describe('SummarySaverHook', () => {
  test('with outputDir, writes event files there and nothing to the run', async () => {
    const [outputDir, writer] = [scratchFolder(), new MemorySink()];
    await train({
      hooks: [new SummarySaverHook({ scalars: { cost: 'loss' }, saveSteps: 1, outputDir })],
      writer,
      maxRuns: 2,
    });
    const [file] = readdirSync(outputDir);
    expect(readFileSync(join(outputDir, file), 'latin1').match(/cost/g)).toHaveLength(2);
    expect(writer.points).toEqual([]);
  });

  test('refuses a scalar that is not one', async () => {
    const hooks = [new SummarySaverHook({ scalars: ['predictions'], saveSteps: 1 })];
    await expect(train({ hooks })).rejects.toThrow(/"predictions" is not a scalar/);
  });
});

test('StepsPerSecHook counts the real examples, a short batch included', async () => {
  const logs = captureLogs();
  let secs = 0;
  const ticker = { beforeRun: () => void secs++ };
  const input = regressionInput(ROWS.slice(0, 9));
  await train({ input, hooks: [ticker, new StepsPerSecHook({ everyNSteps: 2 })], clock: { now: () => secs } });
  expect(logs.info).toEqual(['steps_per_sec = 1.00, examples_per_sec = 2.50']);
});

test('ProfilerHook writes a Chrome trace with each op and each hook', async () => {
  const outputDir = scratchFolder();
  const early = { name: 'early', beforeRun() {} };
  await train({ hooks: [early, new ProfilerHook({ saveSteps: 3, outputDir }), new StopAtStepHook({ lastStep: 8 })] });
  expect(readdirSync(outputDir).sort()).toEqual(['timeline-4.json', 'timeline-7.json']);
  const spans = JSON.parse(readFileSync(join(outputDir, 'timeline-4.json'), 'utf8')).traceEvents.filter(
    ({ ph }) => ph === 'X',
  );
  expect(spans.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['early.beforeRun', 'input', 'StopAtStepHook.afterRun']),
  );
  const engine = spans.find(({ cat }) => cat === 'engine');
  const ops = spans.filter(({ cat }) => cat === 'op');
  expect(ops.length).toBeGreaterThan(1);
  expect(ops.filter(({ ts, dur }) => ts < engine.ts || ts + dur > engine.ts + engine.dur)).toEqual([]);
});

test('getNumParams counts slots and the step as global, and only weights as trainable', async () => {
  const counts = await MonitoredSession.use({ graph: regression() }, getNumParams);
  expect(counts).toEqual({ global: 3 + 3 + 1, trainable: 3 });
});

test('memory is read in the unit asked for, and its peak is never below it', () => {
  const megabytes = new ResidentMemory({ unit: 'mb' }).read();
  expect((megabytes * 2 ** 20) / process.memoryUsage.rss()).toBeCloseTo(1, 1);
  expect((new ResidentMemory().read() * 1024) / megabytes).toBeCloseTo(1, 1);
  expect(new MaxResidentMemory({ unit: 'mb' }).read()).toBeGreaterThan(0.95 * megabytes);
  expect(() => new ResidentMemory({ unit: 'GB' })).toThrow(/"b", "kb", "mb", "gb"/);
});

describe('formatting', () => {
  test.each([
    [0.125, '0.12'],
    [0.375, '0.38'],
    [-0.125, '-0.12'],
    [2.675, '2.67'],
    [-Infinity, '-inf'],
  ])('%d has the two decimals that Python gives it', (value, text) => {
    expect(formatFixed(value, 2)).toBe(text);
  });

  test('a large tensor shows the ends of each axis', () => {
    const counting = new Value(
      [2, 600],
      'int32',
      Int32Array.from({ length: 1200 }, (_, index) => index),
    );
    expect(defaultFormatter('v', counting)).toBe(
      'v = [[0, 1, 2, ..., 597, 598, 599], [600, 601, 602, ..., 1197, 1198, 1199]]',
    );
  });
});

test.each([async () => 1, () => {}])(
  'a logged function that returns no number is named in the error',
  async (broken) => {
    const hooks = [new LoggingTensorHook({ functions: { broken }, everyNIter: 1 })];
    await expect(train({ hooks, maxRuns: 1 })).rejects.toThrow(/the function "broken" returns must be a number/);
  },
);
