import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { curveOf, logRun } from '../board/logs.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { builtCommand, eventually, openBoard } from './board-page.js';
import { runLineJob } from './line-job.js';

const noisy = (length) => curveOf(length, (step) => 1 / step + 0.01 * (step % 7));
const styleOf = (locator, property) =>
  locator.evaluateAll((all, name) => all.map((each) => getComputedStyle(each)[name]), property);

/** The ratio of WCAG 2 between an element's text and its own background. */
const contrastOf = (locator) =>
  locator.evaluate((element) => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const luminanceOf = (color) => {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
        byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
      );
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const { color, backgroundColor } = getComputedStyle(element);
    const ratio = luminanceOf(color) / luminanceOf(backgroundColor);
    return Math.max(ratio, 1 / ratio);
  });

test('a curve grows while a job trains, in a folder that did not exist at first', async () => {
  const root = join(scratchFolder(), 'runs');
  const { page, faults, noteOf } = await openBoard(root);
  await page.getByText('Waiting for a run').waitFor();
  const watch = {
    every: { steps: 50 },
    async betweenRuns({ globalStep }) {
      await eventually(() => noteOf('watched')).toBe(`${globalStep / 5} points`);
      expect(await page.locator('.status').textContent()).toBe('running');
      if (globalStep === 50) await page.getByLabel('Show line').focus();
      else expect(await page.evaluate(() => document.activeElement.ariaLabel)).toBe('Show line');
    },
  };
  await runLineJob({ modelDir: join(root, 'line'), maxSteps: 150, hooks: [watch] });

  await eventually(() => page.locator('.heading').textContent()).toBe('linefinishedreached step 150');
  const text = await page.locator('main').textContent();
  for (const shown of ['Best eval loss', 'model.ckpt-150.safetensors', 'export/best', 'engine', 'input', 'MiB'])
    expect(text).toContain(shown);
  expect(faults).toEqual([]);
});

describe('the list of runs', () => {
  test("the ticked run's curves keep its name and colour under another run's heading", async () => {
    const root = scratchFolder();
    for (const name of ['a', 'b']) logRun(join(root, name), noisy(20));
    const { page, card, button } = await openBoard(root);
    await button('Only a').click();
    await page.getByRole('button', { name: /^b running/ }).press('Enter');
    await eventually(() => page.locator('h1').textContent()).toBe('b');
    expect(await page.evaluate(() => document.activeElement.title)).toBe(join(root, 'b'));
    await eventually(() => card('loss').locator('.legend .key').allTextContents()).toEqual(['a']);
    await page.getByRole('heading', { name: 'Curves of a' }).waitFor();
    const colorOfA = await styleOf(page.getByLabel('Show a'), 'backgroundColor');
    expect(await styleOf(card('loss').locator('.line'), 'stroke')).toEqual(colorOfA);
    await button('Add b').click();
    await eventually(() => card('loss').locator('.legend .key').allTextContents()).toEqual(['a', 'b']);
  });

  test('a run keeps its colour when one is added before it', async () => {
    const root = scratchFolder();
    logRun(join(root, 'b'), [1, 2]);
    const { page } = await openBoard(root);
    const colors = () => styleOf(page.locator('#runs input'), 'backgroundColor');
    await eventually(colors).toHaveLength(1);
    const [before] = await colors();
    logRun(join(root, 'a'), [1, 2]);
    await eventually(colors).toEqual([expect.not.stringContaining(before), before]);
  });

  test('selecting no run, or a filter without a match, shows a message and a way to undo it', async () => {
    const { page, button, noteOf } = await openBoard(join(projectRoot, 'test/fixtures/run-log-v1'));
    await button('None').click();
    await page.getByText('No run is ticked').waitFor();
    await button('Tick all runs').click();
    await page.getByLabel('Filter by tag').fill('zebra');
    await page.getByText('No curve matches “zebra”').waitFor();
    await button('Clear the filter').click();
    await eventually(() => noteOf('loss')).toBe('4 points');
  });
});

describe('reading a chart', () => {
  test('the hover box leaves out a run that had ended, and says which value is smoothed', async () => {
    const root = scratchFolder();
    logRun(join(root, 'long'), noisy(12_000));
    logRun(join(root, 'short'), noisy(2800));
    const { readAt } = await openBoard(root);
    const [head, ...rows] = await readAt('loss', 10_300 / 12_000);
    expect(head).toEqual([expect.stringMatching(/^Step 10,[23]\d\d$/), 'Smoothed', 'Value']);
    expect(rows.map(([name]) => name)).toEqual(['long']);
    await eventually(() => readAt('loss', 0.1)).toHaveLength(3);
  });

  test('a spike and the best point among thousands of evaluations are drawn and read as they are', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, []);
    const special = { 5000: 5, 15000: 0.001 };
    for (let globalStep = 1; globalStep <= 20_000; globalStep++)
      sink.evaluation({ name: 'eval', globalStep, metrics: { loss: special[globalStep] ?? 0.2 } });
    const { page, card, noteOf } = await openBoard(modelDir, { fragment: '#scale=log' });
    await eventually(() => noteOf('loss')).toBe('20,000 points');
    const heights = await card('loss')
      .locator('.line')
      .evaluate((line) => line.getBBox().height);
    expect(heights).toBeGreaterThan(150);
    await page.getByLabel('Log scale').uncheck();
    await eventually(() => card('loss').locator('.value-axis text').allTextContents()).toContain('5');
  });

  test('the keys read and zoom it, and a step reads the same after a zoom', async () => {
    const modelDir = scratchFolder();
    logRun(
      modelDir,
      curveOf(400, (step) => (step < 390 ? 1 : 0.001)),
    );
    const { page, card, cellsOf, noteOf } = await openBoard(modelDir);
    const reading = () => cellsOf(card('loss').locator('.tooltip'));
    await eventually(() => noteOf('loss')).toBe('400 points');
    await card('loss').getByRole('application').focus();
    for (const key of ['End', 'Shift+ArrowLeft', 'ArrowRight', 'ArrowRight', 'ArrowRight', 'ArrowRight'])
      await page.keyboard.press(key);
    const expected = [
      ['Step 394', 'Smoothed', 'Value'],
      [expect.any(String), '0.3284', '0.001000'],
    ];
    await eventually(reading).toEqual(expected);
    for (const count of [201, 101, 51, 26, 14, 8, 5]) {
      await page.keyboard.press('+');
      await eventually(() => noteOf('loss')).toBe(`${count} points`);
    }
    expect(await reading()).toEqual(expected);
    await page.keyboard.press('0');
    await eventually(() => noteOf('loss')).toBe('400 points');
  });

  test.each([1280, 390])('with 15 long names the hover box stays in a window %d wide', async (width) => {
    const root = scratchFolder();
    for (let run = 0; run < 15; run++) logRun(join(root, `${'a-very-long-name-'.repeat(6)}${run}`), noisy(50 + run));
    const { page, readAt } = await openBoard(root, { viewport: { width, height: 500 } });
    for (const share of [0.05, 0.45, 0.55, 0.75]) {
      await readAt('loss', share);
      const box = await page.locator('.tooltip').boundingBox();
      expect(Math.min(box.x, box.y, width - box.x - box.width, 500 - box.y - box.height)).toBeGreaterThanOrEqual(0);
    }
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
  });
});

test('a diverged run has its diagnosis, a note and labels on its chart, and leaves the others readable', async () => {
  const root = scratchFolder();
  logRun(join(root, 'fine'), [1, 0.8, 0.5, 0.2]);
  const sink = logRun(join(root, 'wild'), [1, 1e9, 2e32]);
  const details = { step: 4, phase: 'forward', op: 'Exp', source: { file: 'train.ts', line: 41 } };
  sink.event(4, { kind: 'divergence', level: 'error', message: 'Exp gave Infinity.', details });
  sink.close({ status: 'failed', message: 'Exp gave Infinity.' });
  const { page, faults, card } = await openBoard(root, { fragment: `#run=${join(root, 'wild')}` });
  const labels = () => card('loss').locator('.value-axis text').allTextContents();
  expect(await card('Why it diverged').locator('dd').last().textContent()).toBe('train.ts:41');
  expect(await card('loss').locator('.fault').textContent()).toBe('wild diverged at step 4.');
  await eventually(labels).toContain('0.6');
  await page.getByLabel('Log scale').check();
  await eventually(labels).toContain('1e+30');
  expect(faults).toEqual([]);
});

test.each(['light', 'dark'])('every status has a contrast of 4.5 or more in the %s theme', async (colorScheme) => {
  const { page } = await openBoard(join(projectRoot, 'test/fixtures/run-log-v1'), { colorScheme });
  for (const status of ['running', 'held', 'finished', 'paused', 'failed', 'interrupted', 'idle']) {
    await page.locator('.status').evaluate((pill, name) => pill.setAttribute('class', `status ${name}`), status);
    expect(await contrastOf(page.locator('.status')), status).toBeGreaterThanOrEqual(4.5);
  }
});

test('the view survives a reload', async () => {
  const root = scratchFolder();
  for (const name of ['a', 'b', 'c']) logRun(join(root, name), noisy(5000));
  const { page, faults, card, button, noteOf, positionIn } = await openBoard(root);
  await page.getByLabel('Show a').uncheck();
  await page.getByRole('button', { name: /^c running/ }).click();
  await page.getByLabel('Filter by tag').fill('los');
  await page.getByLabel('Smoothing').fill('0.5');
  for (const name of ['Log scale', 'Dark theme']) await page.getByLabel(name).check();
  await page.mouse.move(...(await positionIn('loss', 0.2)));
  await page.mouse.down();
  await page.mouse.move(...(await positionIn('loss', 0.3)), { steps: 4 });
  await page.mouse.up();
  await eventually(() => noteOf('loss')).toMatch(/^(9\d\d|1,0\d\d) points$/);
  await eventually(() => page.url()).toContain('from=');
  const appearance = async () => [
    await page.locator('h1').textContent(),
    await page.locator('aside input').evaluateAll((inputs) => inputs.map(({ value, checked }) => [value, checked])),
    await card('loss')
      .locator('.line')
      .evaluateAll((lines) => lines.map((line) => line.getAttribute('d'))),
    await styleOf(page.locator('body'), 'color'),
  ];
  const before = await appearance();
  await page.reload();
  await eventually(appearance).toEqual(before);
  await button('Show all steps').click();
  await eventually(() => noteOf('loss')).toBe('10,000 points');
  expect(faults).toEqual([]);
});

test('images, histograms and text each have a slider over their steps', async () => {
  const modelDir = scratchFolder();
  const sink = logRun(modelDir, []);
  for (const step of [10, 20]) {
    sink.image(step, 'picture', { shape: [1, step, 1], data: new Uint8Array(step) });
    sink.histogram(step, 'weights', [0, step]);
    sink.text(step, 'sample', `text ${step}`);
  }
  sink.flush();
  const { page, faults, card, button } = await openBoard(modelDir);
  await button('media').click();
  const shown = async () => [
    await card('picture')
      .locator('img')
      .evaluate((image) => image.naturalWidth),
    await card('weights').locator('.extent span').last().textContent(),
    await card('sample').locator('pre').textContent(),
  ];
  await eventually(shown).toEqual([20, '20', 'text 20']);
  for (const tag of ['picture', 'weights', 'sample']) await page.getByLabel(`Step of ${tag}`).press('ArrowLeft');
  await eventually(shown).toEqual([10, '10', 'text 10']);
  expect(faults).toEqual([]);
});

test('the view of the layers flags a layer with a warning, and leads to its curve', async () => {
  const modelDir = scratchFolder();
  const sink = logRun(modelDir, [1, 1]);
  for (const step of [1, 2]) sink.scalars(step, { 'health/hidden/mean': 0.5, 'health/hidden/dead_share': 0.45 * step });
  sink.event(2, { kind: 'deadUnits', name: 'hidden', level: 'warning', message: 'Try a lower rate.' });
  const { page, card, button, cellsOf, noteOf } = await openBoard(modelDir);
  await button('layers 1').click();
  await page.getByText('Try a lower rate.').waitFor();
  await eventually(() => cellsOf(card('Layer outputs'))).toEqual([
    ['Layer', 'mean', 'dead share'],
    ['hidden dead units', '0.5000', '90%'],
  ]);
  await button('90%').click();
  await eventually(() => noteOf('health/hidden/dead_share')).toBe('2 points');
});

test('the table of runs has the parameters that differ and the best of each metric, and sorts by any', async () => {
  const root = scratchFolder();
  for (const [name, units, scores] of [
    ['a', 128, [0.7, 0.6]],
    ['b', 16, [0.5, 0.9]],
    ['c', 32, []],
  ]) {
    const sink = logRun(join(root, name), []);
    sink.params({ units, optimizer: 'adam' });
    for (const [globalStep, auc] of scores.entries())
      sink.evaluation({ name: 'eval', globalStep, metrics: { auc }, directions: { auc: 'increase' } });
    sink.flush();
  }
  const { page, button, cellsOf } = await openBoard(root, { fragment: '#tab=compare' });
  const rows = async () =>
    (await cellsOf(page.locator('.comparison tbody'))).map(([name, , , ...rest]) => [name, ...rest]);
  const [a, b, c] = [
    ['a', '128', '0.7000at 0'],
    ['b', '16', '0.9000at 1'],
    ['c', '32', '–'],
  ];
  await eventually(rows).toEqual([a, b, c]);
  for (const [column, order] of [
    ['parameter units', [b, c, a]],
    ['best eval auc', [b, a, c]],
    ['best eval auc', [a, b, c]],
  ]) {
    await button(column).click();
    await eventually(rows).toEqual(order);
  }
});

test('with 200 runs no answer is as large as 1 MB', async () => {
  const root = scratchFolder();
  logRun(join(root, 'run-0'), noisy(2000));
  for (let run = 1; run < 200; run++) cpSync(join(root, 'run-0'), join(root, `run-${run}`), { recursive: true });
  const { page, noteOf } = await openBoard(root);
  await eventually(() => noteOf('loss')).toBe('400,000 points');
  const sizes = await page.evaluate(() => performance.getEntriesByType('resource').map((each) => each.decodedBodySize));
  expect(Math.max(...sizes)).toSatisfy((bytes) => bytes > 1e5 && bytes < 1e6);
});

test('the notice of a server that hangs or has ended is in the window wherever the page is scrolled', async () => {
  const modelDir = scratchFolder();
  const sink = logRun(modelDir, [1, 2]);
  for (const step of [1, 2]) sink.scalars(step, Object.fromEntries(curveOf(12, (tag) => [`curve ${tag}`, step])));
  sink.flush();
  const { page, command, card } = await openBoard(modelDir);
  const notice = page.getByText('does not answer');
  await card('curve 12').scrollIntoViewIfNeeded();
  command.kill('SIGSTOP');
  await notice.waitFor();
  expect((await notice.boundingBox()).y).toSatisfy((y) => y > 0 && y < 900);
  command.kill('SIGCONT');
  await notice.waitFor({ state: 'hidden' });
  command.kill();
  await notice.waitFor();
});

test('as process 1 of a container, the command ends on SIGTERM', async () => {
  const command = [process.execPath, builtCommand, 'board', scratchFolder(), '--port', '0'];
  const container = spawn('unshare', ['--pid', '--kill-child', ...command]);
  onTestFinished(() => void container.kill('SIGKILL'));
  await once(container.stdout, 'data');
  const board = readFileSync(`/proc/${container.pid}/task/${container.pid}/children`, 'utf8');
  process.kill(Number.parseInt(board, 10), 'SIGTERM');
  expect(await once(container, 'exit')).toEqual([143, null]);
});

test('names are shown as text', async () => {
  const [root, name] = [scratchFolder(), '<img src=x onerror=alert(1)>'];
  const sink = logRun(join(root, name), [1, 2], name);
  logRun(join(root, 'other'), []);
  sink.params({ [name]: name });
  sink.evaluation({ name, globalStep: 2, metrics: { [name]: 1 } });
  sink.scalars(2, { [`health/${name}/mean`]: 1 });
  sink.text(2, name, name);
  sink.event(2, { kind: name, name, level: 'warning', message: name });
  sink.close({ status: 'failed', message: name });
  const { page, faults, noteOf, readAt } = await openBoard(root, { fragment: `#run=${join(root, name)}` });
  await eventually(() => noteOf(name)).toBe('3 points');
  await eventually(() => page.locator('.heading').textContent()).toBe(`${name}failed${name}`);
  await readAt(name, 0.9);
  for (const [tab, part] of [
    ['curves', '.events'],
    ['layers', '.health td'],
    ['media', 'pre'],
    ['compare', 'thead'],
  ]) {
    await page.locator('.tabs button', { hasText: tab }).click();
    expect(await page.locator(part).first().textContent()).toContain(name);
    expect(await page.locator('img[src=x]').count()).toBe(0);
  }
  expect(faults).toEqual([]);
});
