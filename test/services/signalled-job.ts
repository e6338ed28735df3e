// Trains and evaluates, and holds still at one moment until a line comes on standard input, so that a test can send its
// signals exactly there. Arguments: the moment, and the model folder.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { columns, Dataset, FinalExporter, LinearClassifier, trainAndEvaluate } from 'hookstep';
import { ROWS } from './crash/table.mjs';

const [moment, modelDir] = process.argv.slice(2);
const calls = [];
let hasHeld = false;

async function holdAt(here, wait = () => once(process.stdin, 'data')) {
  if (here !== moment || hasHeld) return;
  hasHeld = true;
  const waiting = wait();
  console.error('holding');
  await waiting;
  process.stdin.destroy();
}

const batches = Dataset.fromArrays({
  features: { a: ROWS.map(({ a }) => a) },
  labels: ROWS.map(({ label }) => label),
}).batch(16);
let count = 0;
const input = batches.repeat().map(async (batch) => {
  if (++count < 7) return batch;
  await holdAt('input');
  return batch;
});

const witness = {
  begin: () => holdAt('start'),
  end: () => calls.push('end'),
  close: () => calls.push('close'),
};
const classifier = new LinearClassifier({ modelDir, featureColumns: [columns.numeric('a')] });
const { name, signal, globalStep } = await trainAndEvaluate(classifier, {
  train: { input, maxSteps: 50, hooks: [witness] },
  eval: {
    input: batches,
    everySteps: 10,
    hooks: [
      { afterRun: () => holdAt('evaluation') },
      { afterRun: () => holdAt('file', () => readFile(join(modelDir, 'pipe'))) },
    ],
    exporters: [new FinalExporter()],
  },
}).catch((error) => error);
process.stdin.destroy();
const listeners = process.listenerCount('SIGINT') + process.listenerCount('SIGTERM');
console.log(JSON.stringify({ name, signal, globalStep, calls, listeners }));
