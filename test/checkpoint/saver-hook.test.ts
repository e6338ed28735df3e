import { readdirSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import {
  assignAdd,
  CheckpointFolder,
  CheckpointSaverHook,
  defineGraph,
  FolderLockedError,
  globalStep,
  group,
  loadCheckpoint,
  MonitoredSession,
  NanLossError,
  placeholder,
  ResourceExhaustedError,
  variable,
} from 'hookstep';
import { expect, onTestFinished, test, vi } from 'vitest';
import { files } from '../../src/checkpoint/files.node.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { startScript } from '../support/processes.js';

const counter = () =>
  defineGraph({ x: placeholder([]) }, ({ x }) => ({
    train: group(
      assignAdd(
        variable('total', () => tf.scalar(0)),
        x,
      ),
      assignAdd(globalStep(), tf.scalar(1, 'int32')),
    ),
  }));

/**
 * A session on the counter that restores from `modelDir` and saves there. `saved` lists the checkpoints that were
 * announced to hooks.
 */
async function openSession(modelDir, saverOptions, { hooks = [], ...options } = {}) {
  const graph = counter();
  const saved = [];
  const saver = new CheckpointSaverHook({ checkpointDir: modelDir, ...saverOptions });
  const witness = { afterCheckpoint: (_, checkpoint) => saved.push(checkpoint.globalStep) };
  const session = await MonitoredSession.create({ graph, modelDir, hooks: [saver, witness, ...hooks], ...options });
  onTestFinished(() => session.close());
  const train = async (steps, x = 1) => {
    for (let i = 0; i < steps && !session.shouldStop(); i++) await session.run(graph.outputs.train, { x });
  };
  return { session, train, saved };
}

const totalIn = (checkpoint) => checkpoint.variables.get('total').value.toArray();
const atStep = (step, act) => ({ betweenRuns: (context) => context.globalStep === step && act(context) });

function spyOnWrites() {
  const spy = vi.spyOn(files, 'write');
  onTestFinished(() => spy.mockRestore());
  return spy;
}

test('training goes on while a file is written, and the next save waits for it', async () => {
  const modelDir = scratchFolder();
  const { session, train, saved } = await openSession(modelDir, { saveSteps: 3 });
  const { write } = files;
  let letThrough = (_?: unknown) => {};
  const slowDisk = new Promise((resolve) => {
    letThrough = resolve;
  });
  const writes = spyOnWrites().mockImplementationOnce((...args) => slowDisk.then(() => write(...args)));

  await train(5);
  const sixthStep = train(1);
  await vi.waitFor(() => expect(writes).toHaveBeenCalled());
  expect(saved).toEqual([0]);
  letThrough();
  await sixthStep;
  expect(saved).toEqual([0, 3]);
  await session.close();
  expect(saved).toEqual([0, 3, 6]);
  expect(totalIn(await new CheckpointFolder(modelDir).load(3))).toBe(3);
});

test('a checkpoint holds all that its step caused, and the last one says that the call has finished', async () => {
  const modelDir = scratchFolder();
  const hooks = [atStep(2, ({ session }) => session.setVariable('total', 50))];
  const { session, train } = await openSession(modelDir, { saveSteps: 2 }, { hooks });
  await train(2);
  expect(totalIn(await loadCheckpoint(modelDir))).toBe(50);
  expect((await loadCheckpoint(modelDir)).state.finished).toBe(false);
  await session.close();
  expect(await loadCheckpoint(modelDir)).toMatchObject({ globalStep: 2, state: { finished: true } });
});

test('an evaluation and a pause are each followed by a save, and neither moves the schedule', async () => {
  const modelDir = scratchFolder();
  const evaluation = { name: '', globalStep: 2, metrics: {}, directions: {} };
  const hooks = [
    atStep(2, (context) => context.announceEvaluation(evaluation)),
    atStep(7, (context) => context.requestPause('for a test')),
  ];
  const first = await openSession(modelDir, { saveSteps: 5 }, { hooks });
  await first.train(20);
  await first.session.close();
  expect(first.saved).toEqual([0, 2, 5, 7]);
  expect((await loadCheckpoint(modelDir)).state.finished).toBe(false);

  const resumed = await openSession(modelDir, { saveSteps: 5 });
  await resumed.train(4);
  await resumed.session.close();
  expect(resumed.saved).toEqual([7, 10, 11]);
});

test('divergence stops the run with the step and the last checkpoint', async () => {
  const modelDir = scratchFolder();
  const { session, train } = await openSession(modelDir, { saveSteps: 2, keepCheckpointMax: 1 });
  await train(3);
  const error = await train(10, Infinity).catch((caught) => caught);
  await session.close(error);
  expect(error).toBeInstanceOf(NanLossError);
  expect(error.message).toMatch(/by step 4: .* "total".* last checkpoint is .*ckpt-2\.safetensors/);
  expect(readdirSync(modelDir)).toEqual(['model.ckpt-2.safetensors']);
});

test('another hook’s NanLossError names the last checkpoint, even if that was still being written', async () => {
  const hooks = [atStep(3, () => Promise.reject(new NanLossError('The loss is NaN.')))];
  const { session, train } = await openSession(scratchFolder(), { saveSteps: 2 }, { hooks });
  const error = await train(5).catch((caught) => caught);
  await session.close(error);
  expect(error.stack).toMatch(/^NanLossError: The loss is NaN. The last checkpoint is .*ckpt-2/);
});

test('a hook that stops cleanly on divergence gets a warning and no checkpoint', async () => {
  const logs = captureLogs();
  const hooks = [atStep(1, (context) => context.requestStop())];
  const { session, train, saved } = await openSession(scratchFolder(), { saveSteps: 2 }, { hooks });
  await train(5, Number.NaN);
  await session.close();
  expect(saved).toEqual([0]);
  expect(logs.warn).toEqual([expect.stringMatching(/diverged by step 1.*ckpt-0/)]);
});

test('a write that fails in the background is reported', async () => {
  const { session, train } = await openSession(scratchFolder(), { saveSteps: 2 });
  spyOnWrites().mockRejectedValueOnce(new ResourceExhaustedError('The disk is full.'));
  await train(2);
  await expect(session.close()).rejects.toThrow(/The disk is full. The last checkpoint is .*ckpt-0/);
});

test('a write in flight is completed when the run fails', async () => {
  const modelDir = scratchFolder();
  const { session, train } = await openSession(modelDir, { saveSteps: 2 });
  await train(2);
  await session.close(new Error('from the user'));
  expect(readdirSync(modelDir)).toEqual(['model.ckpt-0.safetensors', 'model.ckpt-2.safetensors']);
});

test('a second trainer is refused, and does not disturb the first', async () => {
  const modelDir = scratchFolder();
  const first = await openSession(modelDir, { saveSteps: 1 });
  await expect(openSession(modelDir, { saveSteps: 1 })).rejects.toThrow(FolderLockedError);
  await first.train(1);
  await first.session.close();
  expect((await openSession(modelDir, { saveSteps: 1 })).saved).toEqual([1]);
});

test('keepCheckpointEveryNHours spares checkpoints from pruning, in later runs too', async () => {
  const modelDir = scratchFolder();
  const options = { saveSteps: 1, keepCheckpointMax: 1, keepCheckpointEveryNHours: 3 };
  let hours = 0;
  for (const steps of [7, 2]) {
    const timing = { clock: { now: () => hours * 3600 }, hooks: [{ afterRun: () => hours++ }] };
    const { session, train } = await openSession(modelDir, options, timing);
    await train(steps);
    await session.close();
  }
  expect(await new CheckpointFolder(modelDir).steps()).toEqual([3, 6, 9]);
});

test('starting afresh in the folder of a longer run gets a warning', async () => {
  const modelDir = scratchFolder();
  const older = await openSession(modelDir, { saveSteps: 5 });
  await older.train(2);
  await older.session.close();
  const logs = captureLogs();
  await openSession(modelDir, { saveSteps: 5 }, { modelDir: undefined });
  expect(logs.warn).toEqual([expect.stringContaining('has a checkpoint of step 2, but this run starts at step 0')]);
});

test('SIGTERM saves, the user’s listener runs too, and hookstep’s listeners are removed', async () => {
  const modelDir = scratchFolder();
  const { status, stdout } = await startScript('test/checkpoint/signalled-trainer.ts', [modelDir, 'SIGTERM']).finished;
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toEqual({
    calls: ['user’s listener', 'close'],
    stopReason: { kind: 'signal', message: 'interrupted by SIGTERM', signal: 'SIGTERM' },
    error: { name: 'InterruptedError', signal: 'SIGTERM', globalStep: 3 },
    listeners: { SIGINT: 0, SIGTERM: 1 },
  });
  expect(await loadCheckpoint(modelDir)).toMatchObject({ globalStep: 3, state: { finished: false } });
});

test('one Ctrl-C that arrives twice, as it does through npm, still saves', async () => {
  const modelDir = scratchFolder();
  const { status } = await startScript('test/checkpoint/signalled-trainer.ts', [modelDir, 'SIGINT', 'echo']).finished;
  expect(status).toBe(0);
  expect((await loadCheckpoint(modelDir)).globalStep).toBe(3);
});

test('a second signal exits at once', async () => {
  const modelDir = scratchFolder();
  const ended = await startScript('test/checkpoint/signalled-trainer.ts', [modelDir, 'SIGTERM', 'SIGINT']).finished;
  expect(ended).toMatchObject({ status: 130, stdout: '' });
  expect((await loadCheckpoint(modelDir)).globalStep).toBe(0);
});
