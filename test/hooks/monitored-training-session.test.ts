import { readdirSync } from 'node:fs';
import { CheckpointFolder, CheckpointSaverHook, MemorySink, MonitoredTrainingSession } from 'hookstep';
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

test("a user's saver for the folder takes the place of the usual one", async () => {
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
