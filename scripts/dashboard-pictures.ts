// Trains a small sweep, steers one of its runs, and takes the pictures of docs/dashboard.md.
// Run with `npm run build && npm run --silent source -- scripts/dashboard-pictures.ts [OUTPUT_FOLDER]`. It needs Chromium.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  Estimator,
  HealthHook,
  type Hook,
  metrics,
  NanLossError,
  optimizers,
  trainAndEvaluate,
  type Value,
} from 'hookstep';
import { chromium } from 'playwright-core';
import type { Command } from '../src/steering/command.js';
import { sendCommand } from '../src/steering/send-command.js';

const output = process.argv[2] ?? 'docs/images';
const root = mkdtempSync(join(tmpdir(), 'hookstep-pictures-'));
const LAYERS = ['dense_1', 'dense_2', 'dense_3', 'head'];
const GRID = 48;

function spirals(count: number, seed: number) {
  const blur = tf.randomNormal([count, 2], 0, 0.055, 'float32', seed).dataSync();
  const features = Array.from(tf.randomUniform([count], 0, 1, 'float32', seed).dataSync(), (radius, row) => {
    const angle = 11 * radius + Math.PI * (row % 2);
    return [radius * Math.cos(angle) + blur[2 * row]!, radius * Math.sin(angle) + blur[2 * row + 1]!];
  });
  return Dataset.fromArrays({ features, labels: features.map((_, row) => [row % 2]) });
}

const [training, holdout] = [spirals(8192, 1), spirals(2048, 2)];
const plane = Array.from({ length: GRID ** 2 }, (_, at) =>
  [at % GRID, Math.floor(at / GRID)].map((x) => (2.2 * x) / GRID - 1.1),
);

/** Logs the weights, and what the model predicts all over the plane. */
const logMedia: Hook = {
  every: { steps: 250 },
  afterRun({ session, writer, globalStep }) {
    const read = (name: string): Value => session.getVariable(name) as Value;
    const apply = (input: tf.Tensor, layer: string): tf.Tensor => {
      const [kernel, bias] = ['kernel', 'bias']
        .map((name) => read(`${layer}/${name}`))
        .map(({ data, shape }) => tf.tensor(data, [...shape]));
      const sum = input.matMul(kernel!).add(bias!);
      return layer === 'head' ? sum.sigmoid() : sum.relu();
    };
    const colors = tf.tidy(() =>
      LAYERS.reduce(apply, tf.tensor(plane)).mul([0.6, 0.12, -0.8]).add([0.31, 0.36, 0.94]).dataSync(),
    );
    writer.image(globalStep, 'prediction', { shape: [GRID, GRID, 3], data: colors as Float32Array });
    for (const layer of LAYERS.slice(0, 2)) writer.histogram(globalStep, `${layer}/kernel`, read(`${layer}/kernel`));
  },
};

function train(name: string, optimizer: 'adam' | 'sgd', learningRate: number, hooks: Hook[] = []) {
  const estimator = new Estimator({
    modelDir: join(root, name),
    config: { saveSummarySteps: 5 },
    modelFn({ features, labels, mode }) {
      const layers = LAYERS.map((name) =>
        tf.layers.dense(name === 'head' ? { name, units: 1 } : { name, units: 48, activation: 'relu' }),
      );
      const logits = layers.reduce((input, layer) => layer.apply(input) as tf.Tensor, features);
      if (mode === 'predict') return { predictions: tf.sigmoid(logits) };
      const loss = tf.losses.sigmoidCrossEntropy(labels, logits);
      const isRight = tf.equal(logits.greater(0).cast('float32'), labels).cast('float32');
      const evalMetrics = { accuracy: metrics.mean(isRight, { direction: 'increase' }) };
      return { loss, evalMetrics, trainOp: optimizers[optimizer]({ learningRate }).minimize(loss) };
    },
  });
  const logSettings: Hook = {
    afterCreateSession: ({ writer }) => writer.params({ optimizer, learningRate, batchSize: 128 }),
  };
  return trainAndEvaluate(estimator, {
    train: {
      input: () => training.shuffle().batch(128).repeat(),
      maxSteps: 8000,
      hooks: [logSettings, new HealthHook(), ...hooks],
    },
    eval: { input: () => holdout.batch(256), everySteps: 250 },
  });
}

await train('adam-0.0003', 'adam', 0.0003);
await train('adam-0.003', 'adam', 0.003);
await train('adam-0.3', 'adam', 0.3);
await train('sgd-1000', 'sgd', 1000).catch((error) => {
  if (!(error instanceof NanLossError)) throw error;
});

const steer = (command: Command) => sendCommand(join(root, 'steered'), command);
const script = new Map<number, Command>([
  [2000, { action: 'rate', value: 0.001 }],
  [3000, { action: 'watch', value: 'dense_3/output' }],
  [6400, { action: 'hold' }],
]);
const board = spawn(process.execPath, ['dist/cli/main.js', 'board', root, '--port', '0']);
const [url] = /http:\S+/.exec(String(await once(board.stdout, 'data')))!;
/** It gives the run time to see each command, so that the command takes effect at its step. */
const commander: Hook = {
  afterRun: ({ globalStep }) => script.has(globalStep) && Promise.race([steer(script.get(globalStep)!), sleep(1000)]),
};
const live = train('steered', 'adam', 0.0001, [logMedia, commander]);

const browser = await chromium.launch({
  executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
  args: ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
const shown = (...names: string[]): string => names.map((name) => `only=${join(root, name)}`).join('&');
const PICTURES = [
  ['dashboard', 'steered', `theme=dark&${shown('adam-0.0003', 'adam-0.003', 'steered')}`, 728],
  ['dashboard-diagnosis', 'sgd-1000', `theme=light&tab=compare&sort=best:eval loss`, 720],
  ['dashboard-layers', 'adam-0.3', 'theme=light&tab=layers', 880],
  ['dashboard-media', 'steered', 'theme=dark&tab=media', 880],
] as const;
for (const [file, run, view, height] of PICTURES) {
  const page = await browser.newPage({ viewport: { width: 1360, height }, deviceScaleFactor: 1.25 });
  await page.goto(`${url}#run=${join(root, run)}&${view}`);
  await page.locator('.status-word.held').waitFor({ timeout: 300_000 });
  await sleep(4000);
  await page.screenshot({ path: join(output, `${file}.png`) });
  await page.close();
}
await browser.close();
await steer({ action: 'stop' });
await live;
board.kill();
rmSync(root, { recursive: true });
