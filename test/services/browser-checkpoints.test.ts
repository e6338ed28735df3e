import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { build } from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../support/processes.js';
import { launchChromium } from './programs.js';

/** Gives a function that opens a tab with the modules in browser-checkpoints.page.ts as `window.hookstep`. */
async function openBrowser() {
  const [{ output }] = await build({
    configFile: false,
    logLevel: 'error',
    resolve: { alias: [{ find: /^#platform\/(.*)/, replacement: join(projectRoot, 'src/$1.browser.ts') }] },
    build: {
      write: false,
      lib: {
        entry: join(projectRoot, 'test/services/browser-checkpoints.page.ts'),
        name: 'hookstep',
        formats: ['iife'],
      },
    },
  });
  const server = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const profile = await (await launchChromium()).newContext();
  return async () => {
    const tab = await profile.newPage();
    await tab.goto(`http://127.0.0.1:${server.address().port}/`);
    await tab.evaluate(`${output[0].code}; window.hookstep = hookstep; undefined`);
    return tab;
  };
}

test('in a browser, checkpoints outlive their tab, and the lock does not', async () => {
  const openTab = await openBrowser();
  const [first, second] = [await openTab(), await openTab()];
  const tryLock = () => new hookstep.CheckpointFolder('./runs/a/').lock().then(() => 'granted', String);

  expect(await first.evaluate(tryLock)).toBe('granted');
  await first.evaluate(async () => {
    const folder = new hookstep.CheckpointFolder('runs/a');
    for (const step of [1, 2, 3]) await folder.save(hookstep.checkpointAt(step), { keepMax: 2 });
    await hookstep.files.write(folder.pathOf(3), 'damaged');
  });
  expect(await second.evaluate(tryLock)).toMatch(/^FolderLockedError/);
  await first.close();
  await expect.poll(() => second.evaluate(tryLock), { timeout: 30_000 }).toBe('granted');

  const found = await second.evaluate(async () => {
    const { globalStep } = await hookstep.loadCheckpoint('runs/a');
    await hookstep.files.rename('runs/a', 'runs/b');
    return { globalStep, runs: await hookstep.files.list('runs'), names: await hookstep.files.list('runs/b') };
  });
  expect(found).toEqual({
    globalStep: 2,
    runs: ['b'],
    names: ['model.ckpt-2.safetensors', 'model.ckpt-3.safetensors.damaged'],
  });

  const bytes = await second.evaluate(async () => {
    await hookstep.richCheckpoint().save('rich.safetensors');
    return [...(await hookstep.files.read('rich.safetensors'))];
  });
  expect(Buffer.from(bytes)).toEqual(readFileSync(join(projectRoot, 'test/fixtures/checkpoint-v1.safetensors')));
});

test('files are stored as blobs, and as plain bytes where IndexedDB refuses those', async () => {
  const tab = await (await openBrowser())();
  const found = await tab.evaluate(async () => {
    const { put } = IDBObjectStore.prototype;
    const areBlobs = [];
    // The second file gets the error that Safari's private windows give.
    IDBObjectStore.prototype.put = function (value, key) {
      if (key === '/second' && value instanceof Blob) throw new DOMException('No blobs.', 'UnknownError');
      areBlobs.push(value instanceof Blob);
      return put.call(this, value, key);
    };
    const { files } = hookstep;
    for (const name of ['first', 'second']) await files.write(name, `the ${name}`);
    const texts = await Promise.all(['first', 'second'].map(files.readText));
    return { areBlobs, texts, hasStamp: Boolean(await files.stampOf('second')) };
  });
  expect(found).toEqual({ areBlobs: [true, false], texts: ['the first', 'the second'], hasStamp: true });
});
