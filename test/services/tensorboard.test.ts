// What both of TensorBoard's readers show after evaluations out of order, rewinds and changed settings.
import * as tf from '@tensorflow/tfjs';
import { decode } from 'fast-png';
import { AbortedError, CheckpointFolder, TensorBoardSink } from 'hookstep';
import { fit, TensorBoard } from 'hookstep/keras';
import { describe, expect, test, vi } from 'vitest';
import { diagonal } from '../sinks/training.js';
import { scratchFolder } from '../support/folders.js';
import { lineEstimator, rows, runLineJob } from './line-job.js';
import { startTensorBoard } from './logging-servers.js';

const ALL_SESSIONS = { allowedStatuses: ['STATUS_UNKNOWN'], sliceSize: 9 };

const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 500 });
const stepsOf = (pairs) => pairs.map(([step]) => step);

describe.each(['Python', 'Rust'] as const)('the %s reader', (reader) => {
  test('keeps the later evaluations when an older checkpoint is evaluated, and shows the newest settings', async () => {
    const modelDir = scratchFolder();
    await runLineJob({ modelDir, maxSteps: 40, params: { learningRate: 0.01 } });
    await runLineJob({ modelDir, maxSteps: 60, params: { learningRate: 0.002 } });
    const { scalars, data } = await startTensorBoard(modelDir, reader);
    await eventually(async () => expect(stepsOf(await scalars('eval', 'loss'))).toEqual([20, 40, 60]));
    const [, ...later] = await scalars('eval', 'loss');

    const checkpoint = await new CheckpointFolder(modelDir).load(20);
    const { loss } = await lineEstimator(modelDir).evaluate(rows, { checkpoint, steps: 1 });
    await eventually(async () =>
      expect(await scalars('eval', 'loss')).toEqual([[20, expect.closeTo(loss, 5)], ...later]),
    );

    const { sessionGroups } = await (await data('plugin/hparams/session_groups', {}, ALL_SESSIONS)).json();
    expect(sessionGroups[0].hparams).toEqual({ learningRate: 0.002 });
  });

  test('shows a fresh start in the same folder apart from the old run', async () => {
    const modelDir = scratchFolder();
    const first = await runLineJob({ modelDir, maxSteps: 40, params: { learningRate: 0.01 } });
    const second = await runLineJob({ modelDir, maxSteps: 20, params: { activation: 'tanh' }, ifChanged: 'restart' });
    const { scalars, data } = await startTensorBoard(modelDir, reader);
    await eventually(async () => {
      expect([await scalars('.', 'watched'), await scalars('previous/1', 'watched')]).toEqual([
        second.losses,
        first.losses,
      ]);
      expect([await scalars('eval', 'loss'), await scalars('previous/1/eval', 'loss')].map(stepsOf)).toEqual([
        [20],
        [20, 40],
      ]);
    });
    const { sessionGroups } = await (await data('plugin/hparams/session_groups', {}, ALL_SESSIONS)).json();
    expect(sessionGroups.map(({ hparams }) => hparams)).toEqual([{ activation: 'tanh' }, { learningRate: 0.01 }]);
  });

  test("shows each epoch of fit's callback once after a recovery", async () => {
    const [logDir, model] = [
      scratchFolder(),
      tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] }),
    ];
    model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    let hasFailed = false;
    const failOnce = {
      onEpochEnd(epoch) {
        if (epoch !== 2 || hasFailed) return;
        hasFailed = true;
        throw new AbortedError('go back');
      },
    };
    const callbacks = [new TensorBoard({ logDir, updateFreq: 'batch' }), failOnce];
    await fit(model, tf.ones([2, 1]), tf.ones([2, 1]), {
      epochs: 4,
      batchSize: 1,
      verbose: 0,
      modelDir: scratchFolder(),
      callbacks,
    });
    const { scalars } = await startTensorBoard(logDir, reader);
    await eventually(async () => {
      expect(stepsOf(await scalars('train', 'epoch_loss'))).toEqual([0, 1, 2, 3]);
      expect(stepsOf(await scalars('batches', 'batch_loss'))).toEqual(stepsOf(diagonal(8)));
    });
  });

  test('shows one history after a rewind, with an evaluator beside training, and shows images', async () => {
    const logDir = scratchFolder();
    const [trainer, evaluator] = [new TensorBoardSink({ logDir }), new TensorBoardSink({ logDir })];
    const train = (from, to, valueAt) => {
      for (let step = from; step <= to; step++) {
        trainer.scalars(step, { x: valueAt(step) });
        if (step % 2 === 0) trainer.evaluationWriter('eval').scalars(step, { x: valueAt(step) });
      }
    };
    trainer.open({ mode: 'train', globalStep: 0 });
    train(1, 8, (step) => (step > 4 ? 1e30 : step));
    trainer.rewind(4);
    train(5, 5, (step) => step);
    evaluator.open({ mode: 'eval', globalStep: 3 });
    evaluator.evaluationWriter('eval').scalars(3, { x: 3 });
    trainer.evaluationWriter('eval').scalars(7, { x: 7 });
    train(6, 6, (step) => step);
    trainer.image(6, 'pair', { shape: [2, 1, 2, 1], data: Int32Array.of(1, 2, 3, 4) });
    for (const sink of [trainer, evaluator]) sink.close();

    const { scalars, data } = await startTensorBoard(logDir, reader);
    await eventually(async () => {
      expect(await scalars('.', 'x')).toEqual(diagonal(6));
      expect(await scalars('eval', 'x')).toEqual([2, 3, 4, 6, 7].map((step) => [step, step]));
    });
    const [{ step, query }] = await (await data('plugin/images/images', { run: '.', tag: 'pair', sample: 1 })).json();
    const png = await (await data('plugin/images/individualImage', query)).arrayBuffer();
    expect([step, [...decode(png).data]]).toEqual([6, [3, 4]]);
  });
});
