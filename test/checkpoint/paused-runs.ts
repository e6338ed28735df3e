// Jobs that put every kind of built-in state into a checkpoint. test/fixtures/paused-runs-* hold them, paused in
// mid-run, so they must not change. Run as a script with a folder, this writes such fixtures for a new format version.
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import * as hookstep from 'hookstep';
import { EarlyStopping, fit, ReduceLROnPlateau } from 'hookstep/keras';

export const PAUSED_AT = 13;

const xs = Array.from({ length: 20 }, (_, row) => [Math.sin(row), Math.cos(3 * row)]);
const ys = xs.map(([a, b]) => [2 * a - b]);

function modelFn({ features, labels, mode }) {
  const predictions = tf.layers.dense({ units: 1 }).apply(features);
  if (mode === 'predict') return { predictions };
  const loss = tf.losses.meanSquaredError(labels, predictions);
  return { loss, trainOp: hookstep.optimizers.adam({ learningRate: 0.05 }).minimize(loss) };
}

/** Each gives what it ended with, as a list of numbers. */
export const JOBS = {
  async estimator(modelDir, moreHooks = []) {
    const rows = hookstep.Dataset.fromArrays({ features: xs, labels: ys });
    const hooks = [
      ...moreHooks,
      new hookstep.StopAtStepHook({ numSteps: 31 }),
      new hookstep.LoggingTensorHook({ tensors: { logged: 'loss' }, everyNIter: 7, atEnd: true }),
      new hookstep.SummarySaverHook({ scalars: { summarised: 'loss' }, saveSteps: 9 }),
      new hookstep.StepsPerSecHook(),
      new hookstep.NumParamsHook(),
      hookstep.stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 100, runEverySteps: 4 }),
    ];
    const sink = new hookstep.MemorySink();
    const estimator = new hookstep.Estimator({ modelDir, modelFn, config: { sinks: [sink] } });
    const { globalStep } = await hookstep.trainAndEvaluate(estimator, {
      train: { input: rows.shuffle().batch(4).repeat(), hooks },
      eval: { input: rows.batch(20), everySteps: 5, exporters: [new hookstep.BestExporter()] },
    });
    const points = sink.points.filter(({ step, tag }) => step > PAUSED_AT && !tag.endsWith('sec'));
    const evaluations = hookstep.evaluationsOf(await hookstep.loadCheckpoint(modelDir));
    return [
      globalStep,
      ...points.flatMap(({ step, value }) => [step, value]),
      ...evaluations.map(({ metrics }) => metrics.loss),
    ];
  },

  async fit(modelDir, hooks = []) {
    const layer = tf.layers.dense({ units: 1, inputShape: [2], kernelInitializer: 'zeros' });
    const model = tf.sequential({ layers: [layer] });
    model.compile({ optimizer: tf.train.adam(0.05), loss: 'meanSquaredError' });
    const [x, y] = [tf.tensor(xs), tf.tensor(ys)];
    // No gain is large enough for either, so both act on what they remember of the first epoch.
    const callbacks = [
      new ReduceLROnPlateau({ monitor: 'loss', minDelta: 9, patience: 2, factor: 0.5 }),
      new EarlyStopping({ monitor: 'loss', minDelta: 9, patience: 4, restoreBestWeights: true }),
    ];
    const { history } = await fit(model, x, y, { modelDir, epochs: 9, batchSize: 4, verbose: 0, callbacks, hooks });
    const result = [...history.loss, ...model.getWeights().flatMap((weight) => [...weight.dataSync()])];
    tf.dispose([x, y]);
    model.dispose();
    return result;
  },

  /** Its callback changes the step in each way that a checkpoint records. */
  async edited(modelDir, hooks = []) {
    const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
    const layers = [
      tf.layers.dense({ units: 3, inputShape: [2], activation: 'tanh', useBias: false, kernelInitializer }),
      tf.layers.batchNormalization(),
      tf.layers.dropout({ rate: 0.5 }),
      tf.layers.dense({ units: 1, kernelInitializer }),
    ];
    const [model, state] = [tf.sequential({ layers }), { share: 0 }];
    const loss = (labels, outputs) => labels.sub(outputs).square().add(outputs.abs().mul(state.share));
    model.compile({ optimizer: tf.train.sgd(0.05), loss });
    const callbacks = {
      name: 'edits',
      onEpochEnd(epoch) {
        state.share += 0.1;
        if (epoch > 0) return;
        layers[2].rate = 0.25;
        model.compile({ optimizer: tf.train.momentum(0.02, 0.9), loss, metrics: [tf.metrics.meanAbsoluteError] });
      },
      saveState: () => state,
      restoreState: (saved) => Object.assign(state, saved),
    };
    const { history } = await fit(model, xs, ys, { modelDir, epochs: 4, batchSize: 4, verbose: 0, callbacks, hooks });
    return [...history.loss, ...model.getWeights().flatMap((weight) => [...weight.dataSync()])];
  },
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const pause = { afterRun: ({ globalStep, requestPause }) => globalStep === PAUSED_AT && requestPause('paused') };
  for (const [name, job] of Object.entries(JOBS)) {
    const modelDir = mkdtempSync(join(tmpdir(), 'hookstep-'));
    await job(modelDir, [pause]);
    const { path } = await hookstep.loadCheckpoint(modelDir);
    cpSync(path, join(process.argv[2], name, basename(path)));
    rmSync(modelDir, { recursive: true });
  }
}
