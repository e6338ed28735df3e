import { copyFileSync, readdirSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { CheckpointFolder, DataLossError, loadCheckpoint, NotFoundError, ResourceExhaustedError } from 'hookstep';
import { expect, onTestFinished, test, vi } from 'vitest';
import { files } from '../../src/checkpoint/files.node.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { runScript } from '../support/processes.js';
import { checkpointAt } from './samples.js';

async function folderWith(...steps) {
  const folder = new CheckpointFolder(scratchFolder());
  for (const step of steps) await folder.save(checkpointAt(step));
  return folder;
}

async function lockForTest(folder) {
  const lock = await folder.lock();
  onTestFinished(() => lock.release());
}

function spyOn(object, method) {
  const spy = vi.spyOn(object, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

const namesIn = ({ modelDir }) => readdirSync(modelDir).filter((name) => !name.endsWith('.lock'));

test('the newest checkpoint is that of the highest step, and a new folder has none', async () => {
  const folder = await folderWith(9, 100, 20);
  expect(await folder.steps()).toEqual([9, 20, 100]);
  expect(await loadCheckpoint(folder.modelDir)).toMatchObject({ globalStep: 100, path: folder.pathOf(100) });
  expect(await new CheckpointFolder(join(folder.modelDir, 'new')).loadLatest()).toBeUndefined();
});

test('the stamp changes when the newest step is written again, and only then', async () => {
  const folder = await folderWith();
  expect(await folder.stamp()).toBeUndefined();
  await folder.save(checkpointAt(1));
  const stamp = await folder.stamp();
  await folder.loadLatest();
  expect(await folder.stamp()).toBe(stamp);
  await folder.save(checkpointAt(1, 5));
  expect(await folder.stamp()).not.toBe(stamp);
});

test('reading waits for a save in flight', async () => {
  const folder = await folderWith(1);
  const saving = folder.save(checkpointAt(2));
  expect((await new CheckpointFolder(`${folder.modelDir}/.`).loadLatest()).globalStep).toBe(2);
  await saving;
});

test('a reader skips a damaged checkpoint, and the trainer sets it aside', async () => {
  const logs = captureLogs();
  const folder = await folderWith(1, 2);
  truncateSync(folder.pathOf(2), 100);

  expect((await folder.loadLatest()).globalStep).toBe(1);
  expect(await folder.steps()).toEqual([1, 2]);

  await lockForTest(folder);
  expect((await new CheckpointFolder(folder.modelDir).loadLatest()).globalStep).toBe(1);
  expect(namesIn(folder)).toEqual(['model.ckpt-1.safetensors', 'model.ckpt-2.safetensors.damaged']);
  expect(logs.warn).toEqual([
    expect.stringMatching(/ckpt-2.safetensors is damaged: .* Using step 1 instead/),
    expect.stringMatching(/ckpt-2.safetensors is damaged: .* set aside as .*\.damaged/),
  ]);
});

test('a file under the name of another step is skipped', async () => {
  const folder = await folderWith(1, 2);
  copyFileSync(folder.pathOf(1), folder.pathOf(3));
  expect((await folder.loadLatest()).globalStep).toBe(2);
});

test('with no valid checkpoint there is an error, however often the run is started', async () => {
  const folder = await folderWith(1, 2);
  await lockForTest(folder);
  for (const step of [1, 2]) truncateSync(folder.pathOf(step), 0);
  await expect(folder.loadLatest()).rejects.toThrow(DataLossError);
  await expect(folder.loadLatest()).rejects.toThrow(/No checkpoint in .* is valid.*ckpt-2.*ckpt-1/);
});

test('pruning keeps the newest, the steps asked for, and always the one just saved', async () => {
  const folder = await folderWith(1, 2, 3);
  await folder.save(checkpointAt(4), { keepMax: 2, keepSteps: [1] });
  expect(await folder.steps()).toEqual([1, 3, 4]);

  writeFileSync(folder.pathOf(99), 'damaged');
  await folder.save(checkpointAt(5), { keepMax: 1 });
  expect(await folder.steps()).toEqual([5, 99]);
});

test('a full disk is reported, and no older checkpoint is lost', async () => {
  const folder = await folderWith(1);
  const handle = await open(folder.pathOf(1));
  await handle.close();
  const full = Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
  spyOn(Object.getPrototypeOf(handle), 'write').mockResolvedValueOnce({ bytesWritten: 3 }).mockRejectedValue(full);

  for (const step of [1, 2]) {
    await expect(folder.save(checkpointAt(step, 5), { keepMax: 1 })).rejects.toThrow(ResourceExhaustedError);
  }
  expect(namesIn(folder)).toEqual(['model.ckpt-1.safetensors']);
  expect((await folder.loadLatest()).variables.get('w').value.toArray()).toEqual([1]);
});

test('a kill during a save leaves the older checkpoints intact', async () => {
  const folder = await folderWith();
  writeFileSync(join(folder.modelDir, 'notes.tmp'), 'not ours');
  const { signal } = await runScript('test/checkpoint/killed-while-saving.ts', [folder.modelDir]);
  expect(signal).toBe('SIGKILL');
  expect(namesIn(folder)).toContainEqual(expect.stringMatching(/ckpt-20.*\.tmp$/));

  await lockForTest(folder);
  expect(namesIn(folder)).toEqual(['model.ckpt-10.safetensors', 'notes.tmp']);
  expect((await folder.loadLatest()).globalStep).toBe(10);
  await folder.save(checkpointAt(20));
  expect((await folder.loadLatest()).globalStep).toBe(20);
});

test('a reader whose checkpoint is pruned before it opens it gets the next one', async () => {
  const logs = captureLogs();
  const folder = await folderWith(10);
  spyOn(files, 'open').mockImplementationOnce(async (path, reader) => {
    await folder.save(checkpointAt(20), { keepMax: 1 });
    return files.open(path, reader);
  });
  expect((await folder.loadLatest()).globalStep).toBe(20);
  expect(logs.warn).toEqual([]);
  await expect(folder.load(10)).rejects.toThrow(NotFoundError);
});

test('a reader whose checkpoint is pruned while it reads gets it intact', async () => {
  const folder = await folderWith(10);
  spyOn(files, 'open').mockImplementationOnce((path, reader) =>
    files.open(path, async (file) => {
      await folder.save(checkpointAt(20), { keepMax: 1 });
      return reader(file);
    }),
  );
  expect((await folder.loadLatest()).variables.get('w').value.toArray()).toEqual([10]);
  expect(await folder.steps()).toEqual([20]);
});
