// Recoverable errors, divergence, and the position in the input.

import * as tf from '@tensorflow/tfjs';
import {
  AbortedError,
  Dataset,
  defineGraph,
  MonitoredSession,
  NanTensorHook,
  optimizers,
  placeholder,
  UnavailableError,
  variable,
} from 'hookstep';
import { TerminateOnNaN } from 'hookstep/keras';
import { describe, expect, test, vi } from 'vitest';
import { weightsOf } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { batchesOf, failOnce, fitLine, lineEstimator, lineModel, savedIn, stopAt } from './support.js';

async function fitted(modelDir, hooks) {
  const model = lineModel();
  const { history } = await fitLine(model, { modelDir, hooks, epochs: 2 });
  return [model.optimizer.iterations, history, weightsOf(model)];
}

async function trained(modelDir, hooks, input = batchesOf(2).repeat(2)) {
  await lineEstimator(modelDir, { saveCheckpointsSteps: 4 }).train(input, { hooks });
  return savedIn(modelDir);
}

describe.each([fitted, trained])('$name', (call) => {
  test('a recovery ends as an unbroken run does', async () => {
    expect(await call(scratchFolder(), [failOnce(17)])).toEqual(await call(scratchFolder(), []));
  });

  test('a run that dies just after its recovery ends as an unbroken run does', async () => {
    let starts = 0;
    const dies = {
      afterCreateSession: () => void starts++,
      beforeRun() {
        if (starts === 2) throw new Error('died');
      },
    };
    const modelDir = scratchFolder();
    await expect(call(modelDir, [failOnce(17), dies])).rejects.toThrow('died');
    expect(await call(modelDir, [])).toEqual(await call(scratchFolder(), []));
  });

  test('a stop in the aborted run is not an error, and ends the run at the same step', async () => {
    const end = vi.fn();
    const aborted = await call(scratchFolder(), [stopAt(7), failOnce(7, AbortedError), { end }]);
    expect(aborted).toEqual(await call(scratchFolder(), [stopAt(7)]));
    expect(end).toHaveBeenCalledOnce();
  });

  test('peeks that overlap drop no batch', async () => {
    const betweenRuns = async ({ session }) => void (await Promise.all([session.peek('loss'), session.peek('labels')]));
    expect(await call(scratchFolder(), [{ every: { steps: 3 }, betweenRuns }])).toEqual(
      await call(scratchFolder(), []),
    );
  });
});

test('where the run cannot return exactly, the error reaches the caller', async () => {
  await expect(fitted(undefined, [failOnce(17)])).rejects.toThrow(UnavailableError);
  async function* readOnce() {
    yield* batchesOf(2);
  }
  await expect(trained(scratchFolder(), [failOnce(7)], readOnce())).rejects.toThrow(UnavailableError);
});

test('in a manually driven session, the retry of a run that asked to stop is the last', async () => {
  const graph = defineGraph({}, () => {
    const loss = variable('w', () => tf.scalar(3)).square();
    return { loss, train: optimizers.sgd().minimize(loss) };
  });
  const [losses, end] = [[], vi.fn()];
  await MonitoredSession.use({ graph, hooks: [stopAt(1), failOnce(1, AbortedError), { end }] }, async (session) => {
    while (!session.shouldStop()) losses.push((await session.run(graph.outputs)).loss);
  });
  expect(losses).toEqual([9]);
  expect(end).toHaveBeenCalledOnce();
});

test('a batch that was put back is the first after a resume', async () => {
  const inputs = { x: placeholder([null]), unfed: placeholder([null]) };
  const graph = defineGraph(inputs, ({ x, unfed }) => ({ seen: x.sum(), other: unfed.sum() }));
  const options = { graph, input: Dataset.fromArrays({ x: [1, 2, 3] }).batch(1) };
  const checkpoint = await MonitoredSession.use(options, async (session) => {
    await session.run('seen');
    await expect(session.run('other')).rejects.toThrow('unfed');
    return session.rawSession.snapshot();
  });
  expect(await MonitoredSession.use({ ...options, checkpoint }, (session) => session.run('seen'))).toBe(2);
});

test.each([
  ['NanTensorHook', () => new NanTensorHook({ lossTensor: 'loss', failOnNanLoss: false })],
  ['TerminateOnNaN', () => new TerminateOnNaN().toHook()],
])('%s turns divergence into a stop under both front ends', async (_, make) => {
  const results = [
    await fitLine(lineModel({ rate: 1e6 }), { modelDir: scratchFolder(), epochs: 6, hooks: [make()] }),
    await lineEstimator(scratchFolder(), { rate: 1e6 }).train(batchesOf(2).repeat(), { maxSteps: 99, hooks: [make()] }),
  ];
  expect(results.map(({ stopReason }) => stopReason.kind)).toEqual(['hook', 'hook']);
});
