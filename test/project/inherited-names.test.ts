// Users name things freely, and every plain object already has a `constructor` and a `toString`.
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  defineGraph,
  Estimator,
  evaluationsOf,
  LatestExporter,
  LoggingTensorHook,
  loadCheckpoint,
  loadPredictor,
  MonitoredSession,
  metrics,
  named,
  optimizers,
  placeholder,
  readRunLog,
  trainAndEvaluate,
  variable,
} from 'hookstep';
import { fit } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { hookstepJson, predictions } from '../cli/run.js';
import { csvOf, saved } from '../data/tables.js';
import { counter, crashAt, numbers, range } from '../estimator/models.js';
import { scratchFolder } from '../support/folders.js';

const own = (record, name) => Object.getOwnPropertyDescriptor(record, name)?.value;

describe.each(['constructor', 'prototype', 'toString'])('%s may name', (name) => {
  test('an evaluation and an exporter, across a resume', async () => {
    const modelDir = scratchFolder();
    const run = (...hooks) =>
      trainAndEvaluate(counter({ modelDir, config: { saveCheckpointsSteps: 3 } }), {
        train: { input: numbers([1]).repeat(), maxSteps: 6, hooks },
        eval: { name, input: numbers([1]), everySteps: 2, exporters: [new LatestExporter({ name })] },
      });
    await expect(run(crashAt(4))).rejects.toThrow('crash');
    expect(own((await run()).evaluations, name).total).toBe(6);
    expect(evaluationsOf(await loadCheckpoint(modelDir)).map(({ globalStep }) => globalStep)).toEqual([2, 4, 6]);
    expect((await loadPredictor(join(modelDir, 'export', name))).globalStep).toBe(6);
  });

  test('a feature, a variable, a tensor, a metric and a prediction', async () => {
    const modelDir = scratchFolder();
    const estimator = new Estimator({
      modelDir,
      modelFn({ features }) {
        const product = features[name].mul(variable(name, () => tf.scalar(2)));
        const loss = named(name, product.mean());
        return {
          loss,
          trainOp: optimizers.sgd({ learningRate: 0.5 }).minimize(loss),
          evalMetrics: { [name]: metrics.mean(product, { direction: 'decrease' }) },
          predictions: { [name]: product },
        };
      },
    });
    const input = [{ features: { [name]: [1] } }];
    const result = await trainAndEvaluate(estimator, {
      train: { input, hooks: [new LoggingTensorHook({ tensors: [name], everyNIter: 1 })] },
      eval: { input, exporters: [new BestExporter({ metric: name })] },
    });
    expect(own(result.metrics, name)).toBe(1.5);
    expect(own((await readRunLog(modelDir)).evaluations.at(-1).metrics, name)).toBe(1.5);
    const predictor = await loadPredictor(join(modelDir, 'export', 'best'));
    expect(own(predictor.metrics, name)).toBe(1.5);
    expect(own((await predictor.predict([{ [name]: 2 }]))[0], name)).toBe(3);
  });

  test('a placeholder and a fetch', async () => {
    const graph = defineGraph({ [name]: placeholder([]) }, (inputs) => ({ twice: inputs[name].mul(2) }));
    await MonitoredSession.use({ graph }, async (session) => {
      expect(own(await session.run({ [name]: graph.outputs.twice }, { [name]: 2 }), name)).toBe(4);
      await expect(session.run(graph.outputs.twice)).rejects.toThrow(`"${name}"`);
    });
  });

  test("one of fit's metrics", async () => {
    const model = tf.sequential({
      layers: [tf.layers.dense({ units: 1, inputShape: [1], kernelInitializer: 'ones' })],
    });
    model.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
    const args = { verbose: 0, metrics: { [name]: metrics.meanAbsoluteError }, modelDir: scratchFolder() };
    const { history } = await fit(model, tf.tensor([[1]]), tf.tensor([[3]]), args);
    expect(own(history, name)).toEqual([2]);
  });
});

test.each(['constructor', '__proto__'])("%s may name a table's column, its label and a category", async (name) => {
  const rows = range(40).map((row) => [row % 2 ? name : 'other', Math.sin(row).toFixed(4), row % 2 ? name : 'other']);
  for (const [header, label] of [
    [[name, 'x', 'y'], 'y'],
    [['team', name, 'y'], 'y'],
    [['team', 'x', name], name],
  ]) {
    const [table, dir] = [saved(csvOf([header, ...rows])), join(scratchFolder(), 'run')];
    await hookstepJson('train', table, '--label', label, '--model-dir', dir, '--max-steps', 200);
    expect((await hookstepJson('evaluate', dir, table)).metrics.accuracy).toBe(1);
    expect((await predictions(dir, table))[1].prediction).toBe(name);
  }
});
