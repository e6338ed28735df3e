// What MLflow holds after training has returned to an earlier step.
import { CheckpointFolder, MlflowSink } from 'hookstep';
import { beforeEach, expect, test, vi } from 'vitest';
import { moveRunAside } from '../../src/run/folder.js';
import { RunSinks } from '../../src/sinks/run-sinks.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { mlflowStandIn } from './stand-ins.js';
import { diagonal } from './training.js';

let server: Awaited<ReturnType<typeof mlflowStandIn>>;
let modelDir: string;
let intercept: (request) => unknown;

beforeEach(async () => {
  captureLogs();
  intercept = () => undefined;
  server = await mlflowStandIn((request) => intercept(request));
  modelDir = scratchFolder();
});

const healthy = (step) => ({ loss: step });
const divergingAfter = (last) => (step) => ({ loss: step > last ? 1e37 : step });

function logSteps(sinks, from, to, valuesAt) {
  for (let step = from + 1; step <= to; step++) sinks.writer.scalars(step, valuesAt(step));
}

/** One call that trains from step `from` to `to`. */
async function attempt(from, to, valuesAt, { status = 'finished', params = {}, ...options } = {}) {
  const sinks = new RunSinks({ modelDir, sinks: [new MlflowSink({ trackingUri: server.uri, ...options })] });
  sinks.open({ mode: 'train', globalStep: from });
  sinks.writer.params(params);
  logSteps(sinks, from, to, valuesAt);
  await sinks.close({ status, message: '', globalStep: to });
}

test('steps that give other values move the job to a linked run, which later calls keep', async () => {
  await attempt(0, 9, divergingAfter(6), { status: 'failed', params: { rate: 9, size: 3 }, tags: { team: 'a' } });
  await attempt(5, 12, healthy, { params: { rate: 0.1 } });
  await attempt(12, 14, healthy);

  const [old, next, ...others] = server.runs;
  expect([old.info.status, next.info.status, others]).toEqual(['FAILED', 'FINISHED', []]);
  expect(['superseded', 'hookstep.superseded_by'].map((key) => server.tagOf(old, key))).toEqual(['true', 'run1']);
  expect(['superseded', 'hookstep.supersedes', 'team'].map((key) => server.tagOf(next, key))).toEqual([
    undefined,
    'run0',
    'a',
  ]);
  expect(Object.fromEntries(next.params.map(({ key, value }) => [key, value]))).toEqual({ rate: '0.1', size: '3' });
  expect(server.points('loss')).toEqual(diagonal(14));
});

test('the linked run gets from the run log what the server never had', async () => {
  await attempt(0, 3, healthy);
  await attempt(3, 9, divergingAfter(6));
  server.runs[0].metrics.splice(1, 2);
  await attempt(5, 9, healthy);
  expect(server.points('loss')).toEqual(diagonal(9));
});

test.each([
  ['finishes before them', (step) => ({ loss: step === 9 ? 1e37 : step }), 7],
  [
    'passes them with nothing to compare',
    (step) => (step === 8 ? { blowUp: 1e37 } : step <= 5 ? healthy(step) : {}),
    12,
  ],
])('old points are superseded when the new attempt %s', async (_how, first, lastStep) => {
  await attempt(0, 9, first);
  await attempt(5, lastStep, healthy);
  expect([server.runs.length, server.points('loss'), server.points('blowUp')]).toEqual([2, diagonal(lastStep), []]);
});

test('an exact repeat keeps the run, whatever its timings, pauses and loggers that go by the clock', async () => {
  const measuring = (reading) => (step) => ({
    loss: step,
    wild: step % 2 ? Number.NaN : Number.POSITIVE_INFINITY,
    'global_step/sec': reading,
    train_memory_gb: reading,
    stepTimeMs: reading,
    ...(step === reading && { byTheClock: 1 }),
  });
  await attempt(0, 9, measuring(7));
  await attempt(5, 6, measuring(8), { status: 'paused' });
  await attempt(6, 12, measuring(8));
  expect([server.runs.length, server.points('loss'), server.points('stepTimeMs').length]).toEqual([
    1,
    diagonal(12),
    12,
  ]);
});

test.each([
  ['that the server has had', true, 2],
  ['that still wait', false, 1],
])('a rewind within one process, with no folder, supersedes points %s', async (_which, areSent, runCount) => {
  const sinks = new RunSinks({ sinks: [new MlflowSink({ trackingUri: server.uri, intervalSecs: 60 })] });
  sinks.open({ mode: 'train', globalStep: 0 });
  logSteps(sinks, 0, 9, divergingAfter(6));
  if (areSent) {
    sinks.flush();
    await vi.waitFor(() => expect(server.points('loss')).toHaveLength(9));
  }
  sinks.open({ mode: 'train', globalStep: 5 });
  logSteps(sinks, 5, 12, healthy);
  await sinks.close({ status: 'finished', message: '', globalStep: 12 });
  expect([server.runs.length, server.points('loss')]).toEqual([runCount, diagonal(12)]);
});

test('a copy that is cut short is completed by the next call', async () => {
  await attempt(0, 9, divergingAfter(6));
  intercept = ({ body }) => (body.run_id === 'run1' && body.metrics ? [503, {}] : undefined);
  await attempt(5, 12, healthy, { closeTimeoutSecs: 0.5 });
  expect([server.runs.length, server.points('loss')]).toEqual([2, []]);
  intercept = () => undefined;
  await attempt(12, 14, healthy);
  expect([server.runs.length, server.points('loss')]).toEqual([2, diagonal(14)]);
});

test.each([
  ['a successor', () => attempt(5, 12, healthy)],
  ['the run of a fresh start', () => moveRunAside(new CheckpointFolder(modelDir)).then(() => attempt(0, 12, healthy))],
])('an evaluator in another process follows the job to %s', async (_where, goOn) => {
  await attempt(0, 9, divergingAfter(6));
  const evaluator = new MlflowSink({ trackingUri: server.uri });
  evaluator.open({ mode: 'eval', globalStep: 5, modelDir });
  await goOn();
  evaluator.scalars(12, { 'eval/loss': 1 });
  await evaluator.close();
  expect([server.runs.length, server.points('eval/loss')]).toEqual([2, [[12, 1]]]);
});
