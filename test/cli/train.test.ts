import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { loadPredictor, readRunLog } from 'hookstep';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { csvOf, onLine5, sampleHeader, sampleRows, sampleText, sampleWith, saved } from '../data/tables.js';
import { mlflowStandIn } from '../sinks/stand-ins.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot, runScript, startScript } from '../support/processes.js';
import { hookstep, hookstepJson, predictions, readCsv } from './run.js';

const PENGUINS = join(projectRoot, 'examples/data/penguins.csv');
const newFolder = () => join(scratchFolder(), 'run');
const trainArgs = (data, dir, ...flags) =>
  ['train', data, '--label', 'species', '--model-dir', dir, '--max-steps', 20].concat(flags);
const weightsOf = async (dir) => (await hookstepJson('inspect', dir)).weightsSha256;
const mean = (numbers) => numbers.reduce((sum, each) => sum + each) / numbers.length;

test('a classifier is trained, stopped early and exported, and evaluate, predict and inspect agree on it', async () => {
  const dir = newFolder();
  const schedule = ['--patience', 2, '--eval-every-steps', 400];
  const train = (label) => hookstepJson('train', PENGUINS, '--label', label, '--model-dir', dir, ...schedule);
  const run = await train(' SPECIES');
  expect(run).toMatchObject({
    task: 'classification',
    rows: 344,
    columns: { Island: 'categorical', 'Body Mass (g)': 'numeric' },
    resumedFrom: null,
    stopReason: { kind: 'hook' },
  });
  expect(run.metrics.accuracy).toBeGreaterThan(0.94);
  expect(run.stderr).toMatch(/Body Mass \(g\) +numeric .* 2 missing, imputed/);

  const { globalStep, checkpoint, evaluations, variables } = await hookstepJson('inspect', dir);
  expect([globalStep, existsSync(checkpoint)]).toEqual([run.globalStep, true]);
  expect(Math.min(...evaluations.map(({ metrics }) => metrics.loss))).toBe(run.metrics.loss);
  expect(variables).toContainEqual({ name: 'dnn/logits/bias', shape: [3], dtype: 'float32', role: 'model' });

  const before = readdirSync(dir, { recursive: true });
  const { rows, metrics } = await hookstepJson('evaluate', dir, PENGUINS);
  const predicted = await predictions(dir, PENGUINS);
  const truth = readCsv(PENGUINS).map(({ Species }) => Species);
  expect(Object.keys(predicted[0])).toEqual([
    'prediction',
    'probability_Adelie',
    'probability_Chinstrap',
    'probability_Gentoo',
  ]);
  expect([rows, predicted.length]).toEqual([344, 344]);
  expect(mean(truth.map((name, row) => Number(predicted[row].prediction === name)))).toBeCloseTo(metrics.accuracy, 6);
  expect(mean(truth.map((name, row) => -Math.log(predicted[row][`probability_${name}`])))).toBeCloseTo(metrics.loss, 5);
  expect(readdirSync(dir, { recursive: true })).toEqual(before);

  const again = await train('species');
  expect(again).toMatchObject({
    globalStep,
    resumedFrom: globalStep,
    metrics: run.metrics,
    stopReason: run.stopReason,
  });

  const predictor = await loadPredictor(join(dir, 'export/best'));
  const [{ className }] = await predictor.predict([
    {
      Island: 'Biscoe',
      'Beak Length (mm)': 49,
      'Beak Depth (mm)': 15,
      'Flipper Length (mm)': 220,
      'Body Mass (g)': null,
      Sex: 'MALE',
    },
  ]);
  predictor.dispose();
  expect(className).toBe('Gentoo');
});

test.each(['dnn', 'linear', 'wide-deep'])('a %s regressor works in the units of its label', async (model) => {
  const dir = newFolder();
  const flags = ['--model', model, '--max-steps', 300, '--eval-every-steps', 300];
  const run = await hookstepJson('train', PENGUINS, '--label', 'body mass (g)', '--model-dir', dir, ...flags);
  expect(run.task).toBe('regression');
  expect(run.stderr).toMatch(/"Body Mass \(g\)" is missing in 2 rows, left out of training/);
  const { metrics, scoredRows } = await hookstepJson('evaluate', dir, PENGUINS);
  const predicted = await predictions(dir, PENGUINS);
  const errors = readCsv(PENGUINS).flatMap((row, index) =>
    row['Body Mass (g)'] ? (row['Body Mass (g)'] - predicted[index].prediction) ** 2 : [],
  );
  expect(scoredRows).toBe(342);
  expect(Math.sqrt(mean(errors))).toBeCloseTo(metrics.rmse, 1);
  expect(metrics.r2).toBeGreaterThan(0.8);
});

test('the form of a table changes neither the model nor its predictions', async () => {
  const dayFirst = (cell) => cell.split('-').reverse().join('/');
  const untidy = (row, index) =>
    row
      .with(2, row[2].replace('.', ','))
      .with(7, dayFirst(row[7]))
      .with(6, index === 0 ? 'Male.' : row[6])
      .concat('same')
      .reverse();
  const header = [...sampleHeader, 'Batch'].map((name) => ` ${name.toUpperCase().replaceAll('_', ' ')}`).reverse();
  const messy = saved(
    `\uFEFFPenguins\r\n\r\n${csvOf([header, ...sampleRows.map(untidy)], { delimiter: ';', lineEnd: '\r\n' })}`,
  );
  const clean = saved(sampleText);
  const [cleanDir, messyDir] = [newFolder(), newFolder()];
  expect((await hookstepJson(...trainArgs(clean, cleanDir))).columns.observed_on).toBe('date');
  const { stderr, columns } = await hookstepJson(...trainArgs(messy, messyDir));

  expect(await weightsOf(messyDir)).toBe(await weightsOf(cleanDir));
  expect(columns.BATCH).toBe('ignored');
  for (const note of [/line 3 is taken as the header/, /"Male." is merged with "MALE"/, /BATCH +ignored +constant/])
    expect(stderr).toMatch(note);
  const expected = await predictions(cleanDir, clean);
  expect(await predictions(cleanDir, messy)).toEqual(expected);

  // One row cannot show whether the day comes first, but the training table did.
  const lone = saved(csvOf([sampleHeader.slice(1), sampleRows[1].with(7, '02/11/2007').slice(1)]));
  expect(await predictions(messyDir, lone)).toEqual([expected[1]]);
  expect(await hookstep('predict', cleanDir, lone)).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining('--date-order dmy'),
  });
});

test('ids are left out, many categories are embedded, and a column that gives the label away is named', async () => {
  const rows = Array.from({ length: 600 }, (_, row) => {
    const shop = (row * 7) % 60;
    const isHigh = shop % 2 === 1 && row % 11 !== 0;
    return [
      row + 1,
      `u${row}`,
      16_777_200 + shop,
      1 + (row % 5),
      isHigh ? 'paid' : 'open',
      (row * 37) % 101,
      isHigh ? 1 : -1,
    ].map(String);
  });
  const data = saved(csvOf([['', 'user', 'shop', 'Region ID', 'status', 'Price, net', 'y'], ...rows]));
  const train = (dir, ...flags) =>
    hookstepJson('train', data, '--label', 'y', '--model-dir', dir, '--max-steps', 100, ...flags);
  const { columns, stderr } = await train(newFolder());
  expect(Object.values(columns)).toEqual([
    'ignored',
    'ignored',
    'categorical',
    'categorical',
    'categorical',
    'numeric',
  ]);
  expect(stderr).toMatch(/shop +categorical +60 categories, embedded/);
  expect(stderr.match(/".*" gives the label away/g)).toEqual(['"status" gives the label away']);

  const dir = newFolder();
  const second = await train(dir, '--ignore', 'status,region id', '--ignore', 'Price, net');
  expect(second.columns).toMatchObject({ status: 'ignored', 'Region ID': 'ignored', 'Price, net': 'ignored' });
  expect(second.metrics.auc).toBeGreaterThan(0.85);
  const unseen = await hookstep('predict', dir, saved('shop\n16777200\n16777201\n5\n'));
  expect(
    unseen.stdout
      .split('\n')
      .map((line) => line.split(',')[0])
      .slice(0, 3),
  ).toEqual(['prediction', '-1', '1']);
  expect(unseen).toMatchObject({ status: 0, stderr: expect.stringMatching(/did not learn in 1 row, such as "5"/) });
});

test("users' text stays text, on a terminal and in a spreadsheet", async () => {
  const names = { Adelie: '=1+1', Chinstrap: '\u001b[31mred', Gentoo: 'None' };
  const data = saved(sampleWith({ species: (cell) => names[cell] }).replace('island', 'is\u009bland'));
  const dir = newFolder();
  const trained = await hookstep(...trainArgs(data, dir, '--max-steps', 100));
  expect(trained.stderr).toContain('is\\u009bland');
  expect(trained.stderr + trained.stdout).not.toMatch(/(?!\n)\p{Cc}/u);
  const classes = (await predictions(dir, data)).map(({ prediction }) => prediction);
  expect(new Set(classes)).toEqual(new Set(["'=1+1", '\\u001b[31mred', 'None']));
});

describe('resuming', () => {
  test('a higher --max-steps ends where one run would have, whatever the logging', async () => {
    const data = saved(sampleText);
    const [whole, parts] = [newFolder(), newFolder()];
    await hookstepJson(...trainArgs(data, whole, '--dropout', 0.2, '--max-steps', 45));
    await hookstepJson(...trainArgs(data, parts, '--dropout', 0.2));
    const resaved = saved(sampleWith({}, { delimiter: ';' }).replace('island', 'Island'));
    const second = await hookstepJson(
      ...trainArgs(resaved, parts, '--dropout', 0.2, '--max-steps', 45, '--log-every-steps', 5, '--threads', 1),
    );
    expect(second).toMatchObject({ resumedFrom: 20, globalStep: 45, stopReason: { kind: 'maxSteps' } });
    expect(await weightsOf(parts)).toBe(await weightsOf(whole));
    const { params, scalars } = await readRunLog(parts);
    expect(params).toMatchObject({ label: 'species', dropout: 0.2, 'max-steps': 45 });
    expect([...scalars.keys()]).toContain('loss');
  });

  test('other data or model flags are refused, with what changed', async () => {
    const data = saved(sampleText);
    const dir = newFolder();
    await hookstepJson(...trainArgs(data, dir));
    const weights = await weightsOf(dir);
    for (const [other, flags, change] of [
      [data, ['--hidden', '8,4', '--seed', 1], /--hidden was [\d,]+ and is now 8,4; --seed was 0 and is now 1/],
      [data, ['--learning-rate', 0.5], /--learning-rate was/],
      [data, ['--label', 'sex'], /--label was "species" and is now "sex"/],
      [data, ['--ignore', 'island'], /--ignore.*no longer use "island"/],
      [data, ['--eval-data', data], /--eval-data was not given/],
      [saved(sampleWith({ body_mass_g: onLine5('3701') })), [], /the data has changed in "body_mass_g"\./],
      [saved(csvOf([sampleHeader, ...sampleRows.slice(1)])), [], /the number of rows was 60 and is now 59/],
    ]) {
      expect(await hookstep(...trainArgs(other, dir, '--max-steps', 40, ...flags))).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(change),
      });
    }
    expect(await weightsOf(dir)).toBe(weights);
  });
});

test('the reported scores are those of --eval-data, and --hooks adds hooks to the run', async () => {
  const heldOut = saved(csvOf([sampleHeader, ...sampleRows.slice(0, 9)]));
  const hooks = saved(
    'export default [{ afterRun(run) { if (run.globalStep === 7) run.requestStop("seven"); } }];',
    'hooks.mjs',
  );
  const dir = newFolder();
  const run = await hookstepJson(
    ...trainArgs(saved(sampleText), dir, '--eval-data', heldOut, '--hooks', hooks, '--quiet'),
  );
  expect(run).toMatchObject({ globalStep: 7, stopReason: { kind: 'hook', message: 'seven' }, stderr: '' });
  expect((await hookstepJson('evaluate', dir, heldOut)).metrics).toEqual(run.metrics);
});

test('the output has few progress lines, explains each score, and mentions only flags that exist', async () => {
  const dir = newFolder();
  const { stderr } = await hookstep(...trainArgs(saved(sampleText), dir, '--eval-every-steps', 2));
  expect(stderr.match(/^Step /gm).length).toBeLessThan(5);
  expect((await hookstep('evaluate', dir, saved(sampleText))).stdout).toMatch(
    /on 60 rows:\n +loss .*\n +accuracy +[\d.]+ +the share of rows.*\nConfusion matrix/,
  );
  const withWord = saved(sampleWith({ body_mass_g: onLine5('heavy') }));
  const refusal = await hookstep('predict', dir, withWord);
  expect(refusal.stderr.match(/--[\w-]+/g)).toEqual(['--missing', '--skip-lines']);
  expect((await hookstep(...trainArgs(saved(sampleText), newFolder(), '--eval-data', withWord))).stderr).toMatch(
    /line 5.*do not reach --eval-data/,
  );
});

test('--graphite gets the training loss', async () => {
  let received = '';
  const server = createServer((socket) => socket.on('data', (bytes) => (received += bytes))).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const address = `127.0.0.1:${server.address().port}`;
  await hookstepJson(...trainArgs(saved(sampleText), newFolder(), '--graphite', address, '--log-every-steps', 10));
  await expect.poll(() => received).toMatch(/^loss [\d.]+ \d+$/m);
});

test('a mistake in the arguments of predict gives the correct command', async () => {
  const [runs, data] = [scratchFolder(), saved(sampleText)];
  await hookstepJson(...trainArgs(data, join(runs, 'first')));
  expect((await hookstep('predict', runs, data)).stderr).toMatch(/no model in .* Name one of the runs in it: "first"/);
  expect(await hookstep('predict', data)).toMatchObject({
    status: 2,
    stderr: "error: missing required argument 'data' (see hookstep predict --help)\n",
  });
});

describe('bad input gives one line and status 2, and leaves no folder', () => {
  test.each([
    ['a missing file', undefined, [], /no-such\.csv: there is no such file/],
    ['an unknown label', sampleText, ['--label', 'kind'], /no column "kind".*"species", "island"/],
    ['an empty label', sampleWith({ species: () => '' }), [], /"species" is empty in every row/],
    ['one class', sampleWith({ species: () => 'Adelie' }), [], /nothing to learn/],
    ['an ignored label', sampleText, ['--ignore', 'species'], /both asked for and left out/],
    [
      'regression on words',
      sampleText,
      ['--task', 'regression'],
      /line 2, column "species": "Chinstrap" is not a number/,
    ],
    ['no features', 'species,n\na,1\nb,1\na,1\nb,1\n', [], /no column to learn from.*"n" is left out \(constant\)/],
    ['only a header', `${sampleHeader}\n`, [], /no rows/],
    [
      'a failed formula',
      sampleWith({ body_mass_g: onLine5('#DIV/0!') }),
      [],
      /line 5, column "body_mass_g".*--missing '#DIV\/0!'.*--skip-lines 5/,
    ],
    ['a number past float32', sampleWith({ body_mass_g: onLine5('1.0e39') }), [], /"body_mass_g" holds 1e\+39/],
    ['another encoding', Buffer.from('species,é\n', 'latin1'), [], /--encoding windows-1252/],
    ['a bad number', sampleText, ['--batch-size', 'many'], /--batch-size.*whole number/],
    ['missing hooks', sampleText, ['--hooks', 'no-such.mjs'], /--hooks no-such\.mjs/],
  ])('%s', async (_name, contents, flags, message) => {
    const dir = newFolder();
    const { status, stdout, stderr } = await hookstep(
      ...trainArgs(contents === undefined ? 'no-such.csv' : saved(contents), dir, ...flags),
    );
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^error: .*\n$/);
    expect([status, stdout, existsSync(dir)]).toEqual([2, '', false]);
  });

  test.each(['evaluate', 'predict', 'inspect'])('%s refuses a folder with no model', async (command) => {
    for (const dir of [newFolder(), scratchFolder(), ...(command === 'inspect' ? [] : [PENGUINS])]) {
      const args = command === 'inspect' ? [dir] : [dir, PENGUINS];
      expect(await hookstep(command, ...args)).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/^error: .*\n$/),
      });
    }
  });
});

test('a failure gives status 1, with a stack trace only on request', async () => {
  const hooks = saved('export default [{ afterRun() { throw new Error("broken hook"); } }];', 'hooks.mjs');
  const fail = (...flags) =>
    hookstep(...trainArgs(saved(sampleText), newFolder(), '--hooks', hooks, '--quiet', ...flags));
  expect(await fail()).toMatchObject({ status: 1, stderr: 'error: broken hook\n' });
  expect((await fail('--verbose')).stderr).toMatch(/broken hook\n +at /);
});

test('as a process: SIGTERM saves and gives 143, and nothing but the result reaches the terminal', async () => {
  const dir = newFolder();
  const args = trainArgs(PENGUINS, dir, '--no-early-stop', '--json').map(String);
  const { child, output, finished } = startScript('src/cli/main.ts', [...args, '--max-steps', '100000000']);
  await expect.poll(() => output.stderr, { timeout: 60_000 }).toContain('held-out');
  child.kill('SIGTERM');
  const paused = await finished;
  const { globalStep, stopReason } = JSON.parse(paused.stdout);
  expect([paused.status, stopReason.kind]).toEqual([143, 'signal']);

  const resumed = await runScript('src/cli/main.ts', [...args, '--max-steps', String(globalStep + 1), '--quiet']);
  expect(resumed).toMatchObject({ status: 0, stderr: '' });
  expect(JSON.parse(resumed.stdout)).toMatchObject({ resumedFrom: globalStep, globalStep: globalStep + 1 });
});

test("--mlflow gets the best model's scores, at its step", async () => {
  const server = await mlflowStandIn();
  const schedule = ['--max-steps', 60, '--eval-every-steps', 10, '--mlflow', server.uri];
  const { bestStep, metrics } = await hookstepJson(...trainArgs(saved(sampleText), newFolder(), ...schedule));
  expect(server.points('best/loss')).toEqual([[bestStep, metrics.loss]]);
  expect(server.points('best/accuracy')).toEqual([[bestStep, metrics.accuracy]]);
});

test('on a terminal of 80 columns, the bar shows the held-out metric', async () => {
  vi.stubEnv('TERM', 'xterm').stubEnv('NO_COLOR', '1');
  const { isTTY, columns } = process.stderr;
  Object.assign(process.stderr, { isTTY: true, columns: 80 });
  onTestFinished(() => void Object.assign(process.stderr, { isTTY, columns }));
  const hooks = saved(
    'export default [{ afterRun(run) { if (run.globalStep > 24) run.requestStop(); } }];',
    'hooks.mjs',
  );
  const flags = ['--max-steps', 1e12, '--eval-every-steps', 10, '--hooks', hooks];
  const { stderr } = await hookstep(...trainArgs(saved(sampleText), newFolder(), ...flags));
  expect(stderr).toMatch(/step 25\/1000000000000 .* eval\/accuracy [\d.]+/);
});
