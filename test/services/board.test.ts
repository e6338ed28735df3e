import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { RunLogSink } from '../../src/sinks/run-log/run-log-sink.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { runLineJob } from './line-job.js';
import { launchChromium } from './programs.js';

const PATIENCE = { timeout: 60_000 };

/** Runs the built command, because the page's scripts exist only in the build, and opens the address that it prints. */
async function openBoard(folder, pageOptions = {}) {
  const command = spawn(process.execPath, [join(projectRoot, 'dist/cli/main.js'), 'board', folder, '--port', '0']);
  onTestFinished(() => void command.kill());
  const [url] = /http:\S+/.exec((await once(command.stdout, 'data')).toString());
  const page = await (await launchChromium()).newPage(pageOptions);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  const chart = (title) => page.locator('.chart', { has: page.getByRole('heading', { name: title, exact: true }) });
  const countOf = (title) => chart(title).locator('header small').textContent();
  const pictureOf = (title) =>
    chart(title)
      .locator('canvas')
      .evaluate((canvas) => canvas.toDataURL());
  return { page, command, faults, chart, countOf, pictureOf };
}

function logRun(modelDir, tag, values) {
  const sink = new RunLogSink(modelDir);
  sink.open({ mode: 'train', globalStep: 0 });
  for (const [index, value] of values.entries()) sink.scalars(index + 1, { [tag]: value });
  sink.flush();
  return sink;
}

test('a curve grows while a job trains', async () => {
  const root = scratchFolder();
  const { page, faults, countOf, pictureOf } = await openBoard(root);
  await page.getByText('Waiting for a run').waitFor();
  const pictures = [];
  const watch = {
    every: { steps: 50 },
    async betweenRuns({ globalStep }) {
      await expect.poll(() => countOf('watched'), PATIENCE).toBe(`${globalStep / 5} points`);
      expect(await page.locator('.status').textContent()).toBe('running');
      pictures.push(await pictureOf('watched'));
      if (globalStep === 50) await page.getByLabel('Show line').focus();
      else expect(await page.evaluate(() => document.activeElement.ariaLabel)).toBe('Show line');
    },
  };
  await runLineJob({ modelDir: join(root, 'line'), maxSteps: 150, hooks: [watch] });

  expect(new Set(pictures).size).toBe(3);
  await expect.poll(() => page.locator('.heading').textContent(), PATIENCE).toBe('linefinishedreached step 150');
  const text = await page.locator('main').textContent();
  for (const shown of ['Best eval loss', 'model.ckpt-150.safetensors', 'export/best', 'engine', 'input', 'MiB'])
    expect(text).toContain(shown);
  expect(faults).toEqual([]);
});

test('the controls overlay, smooth, rescale and zoom', async () => {
  const root = scratchFolder();
  const noisy = Array.from({ length: 5000 }, (_, step) => 1 / (step + 1) + 0.01 * (step % 7));
  logRun(join(root, 'a'), 'loss', noisy);
  logRun(join(root, 'b'), 'loss', [1, 0, -1, Number.NaN]);
  const { page, command, faults, chart, countOf, pictureOf } = await openBoard(root, { colorScheme: 'dark' });
  await expect.poll(() => countOf('loss'), PATIENCE).toBe('not finite at step 4');
  expect(await chart('loss').locator('.legend .key').count()).toBe(2);
  await page.getByLabel('Show b').uncheck();
  await expect.poll(() => countOf('loss'), PATIENCE).toBe('5,000 points');

  for (const change of [
    () => page.getByRole('slider').fill('0'),
    () => page.getByLabel('Log scale').check(),
    () => page.getByLabel('Dark theme').click(),
  ]) {
    const before = await pictureOf('loss');
    await change();
    await expect.poll(() => pictureOf('loss'), PATIENCE).not.toBe(before);
  }
  expect(await page.locator('html').getAttribute('class')).not.toContain('dark');

  const { x, y, width } = await chart('loss').locator('.u-over').boundingBox();
  await page.mouse.move(x + 0.2 * width, y + 20);
  await expect
    .poll(() => chart('loss').locator('.tooltip').textContent(), PATIENCE)
    .toMatch(/step (9\d\d|1,0\d\d)train/);
  await page.mouse.down();
  await page.mouse.move(x + 0.3 * width, y + 20, { steps: 4 });
  await page.mouse.up();
  await expect.poll(() => countOf('loss'), PATIENCE).toMatch(/^[45]\d\d points$/);
  await page.getByText('Show all steps').click();
  await expect.poll(() => countOf('loss'), PATIENCE).toBe('5,000 points');
  expect(faults).toEqual([]);

  command.kill();
  await page.getByText('does not answer').waitFor();
});

test('names are shown as text', async () => {
  const [root, name] = [scratchFolder(), '<img src=x onerror=alert(1)>'];
  const sink = logRun(join(root, name), name, [1, 2]);
  sink.params({ [name]: name });
  sink.evaluation({ name, globalStep: 2, metrics: { [name]: 1 } });
  sink.close({ status: 'failed', message: name });
  const { page, faults, countOf } = await openBoard(root);
  await expect.poll(() => countOf(name), PATIENCE).toBe('3 points');
  expect(await page.locator('.heading').textContent()).toBe(`${name}failed${name}`);
  expect(await page.locator('img[src=x]').count()).toBe(0);
  expect(faults).toEqual([]);
});
