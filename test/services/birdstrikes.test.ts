// The command line on a real table of 10,000 rows, with text columns, gaps, and a class called "None".
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';

const LABEL = 'Effect Amount of damage';
const IGNORED = 'Flight Date,Cost Other,Cost Repair,Cost Total $';

const hookstep = (...args) =>
  execFileSync(process.execPath, [join(projectRoot, 'dist/cli/main.js'), ...args], {
    encoding: 'utf8',
    stdio: 'pipe',
    maxBuffer: 1e8,
  });
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

test('the untuned model beats the class frequencies, and predict agrees with evaluate', () => {
  const [table, folder] = [installed('birdstrikes', 'birdstrikes.csv'), join(scratchFolder(), 'run')];
  const labels = parse(readFileSync(table), { columns: true }).map((row) => row[LABEL]);
  const shares = [...new Set(labels)].map((label) => mean(labels.map((each) => Number(each === label))));
  const lossOfFrequencies = -shares.reduce((sum, share) => sum + share * Math.log(share), 0);

  const trained = JSON.parse(
    hookstep('train', table, '--label', LABEL, '--ignore', IGNORED, '--model-dir', folder, '--json'),
  );
  expect(trained.rows).toBe(10_000);
  expect(trained.metrics.loss).toBeLessThan(0.9 * lossOfFrequencies);

  const { metrics } = JSON.parse(hookstep('evaluate', folder, table, '--json'));
  const predicted = parse(hookstep('predict', folder, table), { columns: true });
  expect(mean(predicted.map((row, at) => Number(row.prediction === labels[at])))).toBeCloseTo(metrics.accuracy, 6);
  expect(mean(predicted.map((row, at) => -Math.log(row[`probability_${labels[at]}`])))).toBeCloseTo(metrics.loss, 4);
});
