import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CheckpointFolder, FolderLockedError } from 'hookstep';
import { expect, onTestFinished, test } from 'vitest';
import { acquireLock } from '../../src/checkpoint/lock.node.js';
import { scratchFolder } from '../support/folders.js';
import { startScript } from '../support/processes.js';
import { checkpointAt } from './samples.js';

const newFolder = () => new CheckpointFolder(scratchFolder());

/** Leaves a claim like this process's own, with some parts of its name changed. */
async function leaveClaim(folder, changes) {
  const lock = await folder.lock();
  const [, pid, start, scope, home] = readdirSync(folder.modelDir)[0].split('-');
  await lock.release();
  const path = join(
    folder.modelDir,
    `trainer-${Object.values({ pid, start, scope, home, ...changes }).join('-')}-ab.lock`,
  );
  writeFileSync(path, '');
  return path;
}

test('a second trainer is refused with the holder’s process id, until the first releases the lock', async () => {
  const folder = new CheckpointFolder(join(scratchFolder(), 'not/made/yet'));
  const lock = await folder.lock();
  await expect(folder.lock()).rejects.toThrow(`Process ${process.pid} is already training in ${folder.modelDir}`);
  await lock.release();
  await lock.release();
  await (await folder.lock()).release();
  expect(readdirSync(folder.modelDir)).toEqual([]);
});

test('of processes that find a dead holder together, exactly one takes over; its own death frees the folder', async () => {
  const folder = newFolder();
  await leaveClaim(folder, { pid: 999_999_999 });
  const contenders = [1, 2, 3].map(() => startScript('test/checkpoint/contender.ts', [folder.modelDir]));
  const killAll = () => Promise.all(contenders.map(({ child, finished }) => child.kill('SIGKILL') && finished));
  onTestFinished(killAll);
  const nextLines = () =>
    Promise.all(contenders.map(async ({ child }) => (await once(child.stdout, 'data'))[0].trim()));

  await nextLines();
  for (const { child } of contenders) child.stdin.write('go\n');
  const outcomes = await nextLines();
  expect(outcomes.filter((outcome) => outcome === 'granted')).toHaveLength(1);
  const holder = contenders[outcomes.indexOf('granted')].child.pid;
  expect(outcomes.filter((outcome) => outcome.startsWith(`FolderLockedError: Process ${holder} `))).toHaveLength(2);

  await killAll();
  await (await folder.lock()).release();
  expect(readdirSync(folder.modelDir)).toEqual([]);
});

test('two contenders that start together do not both give up', async () => {
  const folder = newFolder();
  const outcomes = await Promise.allSettled(Array.from({ length: 4 }, () => folder.lock()));
  const granted = outcomes.filter(({ status }) => status === 'fulfilled');
  expect(granted).toHaveLength(1);
  await granted[0].value.release();
});

test.runIf(existsSync('/proc/self/stat'))('a new process with a dead holder’s id does not hold the lock', async () => {
  const folder = newFolder();
  const claim = await leaveClaim(folder, { start: 1 });
  await (await folder.lock()).release();
  expect(existsSync(claim)).toBe(false);
});

test('a copy of a locked folder is free, and a link to it is not', async () => {
  const folder = newFolder();
  const lock = await folder.lock();
  onTestFinished(() => lock.release());
  const [copy, link] = [scratchFolder(), join(scratchFolder(), 'link')];
  cpSync(folder.modelDir, copy, { recursive: true });
  symlinkSync(folder.modelDir, link);
  await (await new CheckpointFolder(copy).lock()).release();
  expect(readdirSync(copy)).toEqual([]);
  await expect(new CheckpointFolder(link).lock()).rejects.toThrow(FolderLockedError);
});

test.each([0, -40, 3600])(
  'a holder on another machine, whose clock is off by %i s, keeps the lock while its heartbeat continues',
  async (offsetSecs) => {
    const folder = newFolder();
    const claim = await leaveClaim(folder, { pid: 999_999_999, scope: 'f00' });
    const beat = () => utimesSync(claim, new Date(), new Date(Date.now() + 1000 * offsetSecs));
    beat();
    const heartbeat = setInterval(beat, 30);
    try {
      await expect(folder.lock()).rejects.toThrow('Process 999999999 on another machine or in another container');
    } finally {
      clearInterval(heartbeat);
    }
    await (await acquireLock(folder.modelDir, 50)).release();
    expect(existsSync(claim)).toBe(false);
  },
);

test('a process is not blocked by a claim that it could not remove', async () => {
  const [folder, away] = [newFolder(), join(scratchFolder(), 'away')];
  const lock = await folder.lock();
  renameSync(folder.modelDir, away);
  await lock.release();
  renameSync(away, folder.modelDir);
  await (await folder.lock()).release();
  expect(readdirSync(folder.modelDir)).toEqual([]);
});

test('a claim from a thread of this process that has ended is taken over', async () => {
  const folder = newFolder();
  const claim = await leaveClaim(folder, {});
  await (await acquireLock(folder.modelDir, 50)).release();
  expect(existsSync(claim)).toBe(false);
});

test('a trainer whose lock was taken away stops writing', async () => {
  const folder = newFolder();
  const lock = await folder.lock();
  rmSync(join(folder.modelDir, readdirSync(folder.modelDir)[0]));
  await expect(folder.save(checkpointAt(1))).rejects.toThrow(FolderLockedError);
  expect(await folder.steps()).toEqual([]);
  await lock.release();
});
