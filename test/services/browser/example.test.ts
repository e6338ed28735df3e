// examples/browser, built by Vite against the built package, and used as a visitor would.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'vite';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../programs.js';
import { buildWithVite, createProject, openTab, serveFolder } from './site.js';

const LAST_STEP = 6400;
const STEPS_PER_EPOCH = 128;
const STEPS_PER_POINT = 20;

const project = mkdtempSync(join(tmpdir(), 'hookstep-example-'));

beforeAll(async () => {
  createProject(project, 'examples/browser');
  expect(await buildWithVite(project)).toEqual([]);
});
afterAll(() => rmSync(project, { recursive: true, force: true }));

/** Runs in the page. */
function readPage() {
  const text = (id) => document.getElementById(id).textContent;
  const number = (id) => Number(text(id).replaceAll(',', ''));
  const curve = [...document.getElementById('curve').points].map(({ y }) => y);
  const [step, saved, loss] = ['step', 'saved', 'loss'].map(number);
  return { status: text('status'), digest: text('digest'), step, saved, loss, curve };
}

async function visit(profile, address) {
  await profile.addInitScript(`globalThis.readPage = ${readPage}`);
  const { tab, complaints } = await openTab(profile, address);
  onTestFinished(() => expect(complaints).toEqual([]));
  return {
    tab,
    press: (name) => tab.getByRole('button', { name }).click(),
    /** What the page shows in the first frame in which `isReady` holds of it. */
    async when(isReady) {
      const shown = await tab.waitForFunction(`[readPage()].find(${isReady})`);
      return shown.jsonValue();
    },
  };
}

async function visitBuiltPage() {
  const profile = await (await launchChromium()).newContext();
  return visit(profile, await serveFolder(join(project, 'dist')));
}

test('it draws as it trains, and ends with the same weights and curve however it is interrupted', async () => {
  const { tab, press, when } = await visitBuiltPage();
  expect(await tab.evaluate(() => crossOriginIsolated)).toBe(false);

  const frames = await tab.evaluate(async () => {
    const frames = [];
    while (/^(Loading|Starting|Training)/.test(readPage().status)) {
      const { step, curve } = readPage();
      frames.push({ step, points: curve.length });
      await new Promise(requestAnimationFrame);
    }
    return frames.filter(({ points }) => points > 0);
  });
  const unbroken = await tab.evaluate(readPage);
  expect(unbroken).toMatchObject({ status: 'Finished', step: LAST_STEP, saved: LAST_STEP });
  expect(unbroken.loss).toBeLessThan(0.05);
  expect(unbroken.curve).toHaveLength(LAST_STEP / STEPS_PER_POINT);
  // In percent from the top of the chart.
  expect(unbroken.curve.at(-1) - unbroken.curve[0]).toBeGreaterThan(40);

  // A loop that yielded the thread only to save would get no frame in the middle of an epoch.
  const midEpoch = frames.filter(({ step }) => Math.abs((step % STEPS_PER_EPOCH) - STEPS_PER_EPOCH / 2) < 20);
  expect(new Set(midEpoch.map(({ points }) => points)).size).toBeGreaterThan(5);

  await tab.reload();
  expect(await when(({ status }) => status === 'Finished')).toEqual(unbroken);

  await press('Start over');
  await when(({ status, saved }) => status === 'Training' && saved > 1000 && saved < 6400);
  await tab.reload();
  const resumed = await when(({ status, step }) => status.includes('resumed') && step > 0);
  expect(resumed.step).toBeGreaterThan(1000);
  expect(resumed.curve).toEqual(unbroken.curve.slice(0, resumed.step / STEPS_PER_POINT));

  await press('Pause');
  const paused = await when(({ status }) => status === 'Paused');
  expect(paused.step).toBeLessThan(LAST_STEP);
  expect(paused.digest).not.toBe(unbroken.digest);
  await press('Resume');
  expect(await when(({ status }) => status === 'Finished')).toEqual(unbroken);
});

test('it starts over while training, and a second tab takes over only when the first is closed', async () => {
  const first = await visitBuiltPage();
  await first.when(({ saved }) => saved > 500);
  await Promise.all([first.when(({ saved }) => saved < 500), first.press('Start over')]);

  // Frozen in the debugger, the first tab cannot finish however slowly the second one loads.
  const debugging = await first.tab.context().newCDPSession(first.tab);
  await first.when(({ saved }) => saved > 0);
  await debugging.send('Debugger.enable');
  await debugging.send('Debugger.pause');
  const second = await visit(first.tab.context(), first.tab.url());
  await second.when(({ status }) => status.startsWith('Another run or tab is training'));
  await first.tab.close();
  await second.press('Resume');
  await second.when(({ status }) => status.startsWith('Training, resumed'));
});

test("it trains under Vite's development server too", async () => {
  const server = await createServer({ root: project, logLevel: 'error', server: { host: '127.0.0.1', port: 0 } });
  onTestFinished(() => server.close());
  await server.listen();
  const { when } = await visit(await (await launchChromium()).newContext(), server.resolvedUrls.local[0]);
  const { loss } = await when(({ saved }) => saved > 500);
  expect(loss).toBeLessThan(Math.log(3));
});
