import { readdirSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import {
  CheckpointFolder,
  CheckpointSaverHook,
  Dataset,
  defineGraph,
  MemorySink,
  MonitoredTrainingSession,
  optimizers,
  placeholder,
  variable,
} from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { regression, train } from './models.js';

test('by default it saves at the start and the end, and writes named scalars and the step rate', async () => {
  const [checkpointDir, sink] = [scratchFolder(), new MemorySink()];
  const session = await train({ checkpointDir, sinks: [sink], maxRuns: 101 });
  expect(session).toBeInstanceOf(MonitoredTrainingSession);
  expect(await new CheckpointFolder(checkpointDir).steps()).toEqual([0, 101]);
  expect(sink.points.map(({ step, tag }) => `${tag}@${step}`)).toEqual(['loss@1', 'global_step/sec@101', 'loss@101']);
  expect(readdirSync(checkpointDir).filter((name) => name.includes('tfevents'))).toHaveLength(1);
});

test('a worker restores from the folder, and writes nothing to it', async () => {
  const checkpointDir = scratchFolder();
  await train({ checkpointDir, maxRuns: 3 });
  const before = readdirSync(checkpointDir);
  expect((await train({ checkpointDir, isChief: false, maxRuns: 2 })).globalStep).toBe(5);
  expect(readdirSync(checkpointDir)).toEqual(before);
});

test('a period of null leaves its hook out', async () => {
  const [checkpointDir, sink] = [scratchFolder(), new MemorySink()];
  await train({ checkpointDir, sinks: [sink], saveCheckpointSecs: null, saveSummariesSteps: null, maxRuns: 2 });
  expect([await new CheckpointFolder(checkpointDir).steps(), sink.points]).toEqual([[], []]);
});

test("a user's saver for the folder replaces the default one", async () => {
  const checkpointDir = scratchFolder();
  const chiefOnlyHooks = [new CheckpointSaverHook({ checkpointDir: `${checkpointDir}/.`, saveSteps: 2 })];
  await train({ checkpointDir, chiefOnlyHooks, maxRuns: 3 });
  expect(await new CheckpointFolder(checkpointDir).steps()).toEqual([0, 2, 3]);
});

test.each([
  [{ saveCheckpointSteps: 1, saveCheckpointSecs: 1 }, /only one of "saveCheckpointSteps", "saveCheckpointSecs"/],
  [{ save_checkpoint_steps: 1 }, /Did you mean "saveCheckpointSteps"/],
])('refuses %j', async (options, message) => {
  await expect(MonitoredTrainingSession.create({ graph: regression(), ...options })).rejects.toThrow(message);
});

const actorAndLearner = () =>
  defineGraph({ observation: placeholder([2]), batch: placeholder([null, 2]) }, ({ observation, batch }) => {
    const weights = variable('weights', () => tf.ones([2]));
    const loss = batch.mul(weights).mean();
    return { action: observation.mul(weights).argMax(), loss, train: optimizers.sgd().minimize(loss) };
  });

test('the default summaries leave out a scalar whose input is not fed, and wait for a run that trains', async () => {
  const [graph, sink] = [actorAndLearner(), new MemorySink()];
  await MonitoredTrainingSession.use({ graph, sinks: [sink], saveSummariesSteps: 2 }, async (session) => {
    for (let step = 0; step < 3; step++) {
      await session.run(graph.outputs.action, { observation: [1, 2] });
      await session.run(graph.outputs.train, { batch: [[1, 2]] });
    }
  });
  expect(sink.points.filter(({ tag }) => tag === 'loss').map(({ step }) => step)).toEqual([1, 3]);
  expect(sink.points.filter(({ tag }) => tag === 'action')).toEqual([]);
});

test('the default summaries include a scalar that needs a column which only the input has', async () => {
  const [graph, sink] = [actorAndLearner(), new MemorySink()];
  const input = Dataset.fromArrays({
    observation: [1, 2],
    batch: [
      [1, 2],
      [3, 4],
    ],
  }).batch(2);
  await train({ graph, input, sinks: [sink] });
  expect(sink.points.filter(({ tag }) => tag === 'action')).toEqual([{ step: 1, tag: 'action', value: 1 }]);
});
