// Both entry points, bundled from the built package with no configuration, give in a page what they give in Node.
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../support/folders.js';
import { launchChromium } from '../programs.js';
import * as jobs from './library/jobs.js';
import { buildWithVite, createProject, openTab, serveFolder } from './site.js';

const ISOLATION = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };
const { session, estimator, layersByMode, keras } = jobs;
const JOBS = [session, estimator, layersByMode, keras];

const project = mkdtempSync(join(tmpdir(), 'hookstep-browser-'));
const sites = { Vite: join(project, 'dist'), esbuild: join(project, 'esbuild') };
const warnings = {};
const inNode = {};

beforeAll(async () => {
  createProject(project, 'test/services/browser/library');
  warnings.Vite = await buildWithVite(project);
  const entryPoints = [join(project, 'main.js')];
  warnings.esbuild = (await build({ entryPoints, bundle: true, minify: true, outdir: sites.esbuild })).warnings;
  cpSync(join(project, 'index.html'), join(sites.esbuild, 'index.html'));
  for (const job of JOBS) inNode[job.name] = await job({ folder: join(project, 'node', job.name) });
});
afterAll(() => rmSync(project, { recursive: true, force: true }));

async function open(site, { headers, args } = {}) {
  const { tab, complaints } = await openTab(await launchChromium(args), await serveFolder(site, headers));
  onTestFinished(() => expect(complaints).toEqual([]));
  return tab;
}

const runIn = (tab, job, options) =>
  tab.evaluate(([job, options]) => globalThis.jobs[job]({ folder: `runs/${job}`, ...options }), [job, options]);

describe.each(Object.entries(sites))('bundled by %s', (bundler, site) => {
  test('there is no warning', () => {
    expect(warnings[bundler]).toEqual([]);
  });

  test('wasm gives the same bits as in Node, without cross-origin isolation', async () => {
    const tab = await open(site);
    expect(await tab.evaluate(() => [crossOriginIsolated, typeof SharedArrayBuffer])).toEqual([false, 'undefined']);
    await tab.evaluate(() => tf.setBackend('cpu'));
    for (const { name: job } of JOBS) expect(await runIn(tab, job, { threads: 4 }), job).toEqual(inNode[job]);
  });

  test('with cross-origin isolation wasm starts workers, and gives the same bits', async () => {
    const tab = await open(site, { headers: ISOLATION });
    const large = { width: 256, steps: 100 };
    const [losses] = await Promise.all([runIn(tab, 'session', { ...large, threads: 2 }), tab.waitForEvent('worker')]);
    expect(losses).toEqual(await session({ ...large, threads: 1, folder: scratchFolder() }));
  });
});

test.each([
  ['tfjs', 'cpu'],
  ['tfjs', 'webgl'],
  ['wasm', 'webgl'],
])("the engine %s agrees with Node while TF.js's backend is %s", async (engine, backend) => {
  const tab = await open(sites.Vite, { args: ['--enable-unsafe-swiftshader'] });
  expect(await tab.evaluate((name) => tf.setBackend(name), backend)).toBe(true);
  for (const { name: job } of JOBS) {
    expect(await runIn(tab, job, { engine }), job).toEqual(inNode[job].map((value) => expect.closeTo(value, 4)));
  }
  expect(await tab.evaluate(() => tf.getBackend())).toBe(backend);
});

test('a page predicts with an export that Node made, given its address', async () => {
  const exported = join(project, 'node/estimator/export/best/10');
  cpSync(exported, join(sites.Vite, 'model'), { recursive: true });
  const tab = await open(sites.Vite);
  const predictFrom = (path) =>
    tab.evaluate((path) => globalThis.jobs.predictions(new URL(path, location.href).href).catch(String), path);
  expect(await predictFrom('model/model.safetensors')).toEqual(await jobs.predictions(exported));
  expect(await predictFrom('missing.safetensors')).toMatch(/^NotFoundError: There is no file at http:.*missing/);
  expect(await predictFrom('index.html')).toMatch(/^NotFoundError: There is no file at/);
  await expect(runIn(tab, 'session', { folder: tab.url() })).rejects.toThrow('it is an address, not a path');
  await tab.context().setOffline(true);
  expect(await predictFrom('model/model.safetensors?again')).toMatch(/^FailedPreconditionError: Could not download/);
});

test('deleting the database forgets every run, and the next one works', async () => {
  const tab = await open(sites.Vite);
  const first = await runIn(tab, 'session');
  expect(await runIn(tab, 'session')).not.toEqual(first);
  await tab.evaluate(() => void indexedDB.deleteDatabase('hookstep'));
  expect(await runIn(tab, 'session')).toEqual(first);
});

test('features that need Node say so in their errors', async () => {
  const tab = await open(sites.Vite);
  await expect(runIn(tab, 'session', { engine: 'native' })).rejects.toThrow('use the engine "cpu"');
  await expect(tab.evaluate(() => hookstep.Dataset.fromCsv('iris.csv'))).rejects.toThrow('Use Dataset.fromArrays');
});
