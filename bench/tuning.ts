// Compares `tune` with training each of its 27 trials to the end: the steps taken, and the best held-out loss found.
// Usage: npm run source -- bench/tuning.ts [SEED...]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { type Hook, setLogger, tune } from 'hookstep';
import { fit } from 'hookstep/keras';

const [TRIALS, EPOCHS, ROWS, BATCH_SIZE] = [27, 27, 1024, 32];

/** Friedman's first regression problem (1991), with 5 inputs that matter and 5 that do not. */
function friedman(count: number, seed: number): [number[][], number[]] {
  const x = tf.randomUniform([count, 10], 0, 1, 'float32', seed).arraySync() as number[][];
  const noise = tf.randomNormal([count], 0, 1, 'float32', seed).dataSync();
  const y = x.map(([a = 0, b = 0, c = 0, d = 0, e = 0], row) => {
    return 10 * Math.sin(Math.PI * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + noise[row]!;
  });
  return [x.map((row) => row.map((value) => 2 * value - 1)), y.map((value) => (value - 14) / 5)];
}
const [training, validationData] = [friedman(ROWS, 1), friedman(ROWS, 2)];

function train({ rate, units }: { rate: number; units: number }, more: { modelDir?: string; hooks?: Hook[] } = {}) {
  const seeded = (seed: number) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
  const hidden = tf.layers.dense({ units, activation: 'relu', inputShape: [10], ...seeded(1) });
  const model = tf.sequential({ layers: [hidden, tf.layers.dense({ units: 1, ...seeded(2) })] });
  model.compile({ optimizer: tf.train.adam(rate), loss: 'meanSquaredError' });
  return fit(model, ...training, {
    epochs: EPOCHS,
    batchSize: BATCH_SIZE,
    validationData,
    verbose: 0,
    threads: 1,
    ...more,
  });
}

setLogger(() => {});
for (const seed of process.argv.length > 2 ? process.argv.slice(2).map(Number) : [0, 1, 2]) {
  const dir = mkdtempSync(join(tmpdir(), 'hookstep-tuning-'));
  const { best, trials } = await tune({
    dir,
    seed,
    space: { rate: { logUniform: [1e-4, 1] }, units: { choice: [4, 16, 64] } },
    trials: TRIALS,
    metric: 'loss',
    direction: 'decrease',
    train: ({ params, ...more }) => train(params, more),
  }).finally(() => rmSync(dir, { recursive: true }));
  const full: number[] = [];
  for (const { params } of trials) full.push((await train(params)).history.val_loss!.at(-1)!);
  const share = trials.reduce((sum, { steps }) => sum + steps, 0) / (TRIALS * EPOCHS * (ROWS / BATCH_SIZE));
  const gap = best.score / Math.min(...full) - 1;
  console.log(
    `seed ${seed}: ${(100 * share).toFixed(1)}% of the steps, and a best loss ${(100 * gap).toFixed(1)}% above theirs`,
  );
}
