import * as tf from '@tensorflow/tfjs';
import { Estimator, NanLossError, NanTensorHook, optimizers, variable } from 'hookstep';
import { fit, fitDataset, TerminateOnNaN } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import {
  batchesOf,
  compiled,
  errorOf,
  eventSink,
  IN_ORDER,
  lineAt,
  mlp,
  oneStep,
  spoilt,
  wave,
  weightsOf,
  X,
  Y,
} from './models.js';

const guard = (options = {}) => new NanTensorHook({ lossTensor: 'loss', ...options });
const fitError = (model, x, y, args = {}) =>
  errorOf(fit(model, tf.tensor(x), tf.tensor(y), { ...IN_ORDER, hooks: [guard()], ...args }));
const diagnosisOf = async (...args) => (await errorOf(oneStep(...args))).diagnosis;

const POSITIVE = [
  [1, 2],
  [0, 0.5],
  [3, 4],
];

describe('the diagnosis locates a planted fault', () => {
  test('NaN in a feature', async () => {
    const error = await fitError(mlp(), spoilt(X, Number.NaN, 17, 20), Y);
    expect(error).toBeInstanceOf(NanLossError);
    expect(error.diagnosis).toMatchObject({ step: 3, phase: 'input', op: 'features', rows: [1, 4] });
    expect(error.diagnosis.batch.features.toArray()[1][0]).toBeNaN();
    expect(error.message).toContain('Rows 1 and 4 of the batch are affected.');
  });

  test('NaN in a label', async () => {
    const { diagnosis } = await fitError(mlp(), X, spoilt(Y, Number.NaN, 7));
    expect(diagnosis).toMatchObject({ step: 1, phase: 'input', op: 'labels', rows: [7] });
  });

  test('an infinite feature that a tanh hides from the loss', async () => {
    const { diagnosis } = await fitError(mlp(), spoilt(X, Number.POSITIVE_INFINITY, 10), Y);
    expect(diagnosis).toMatchObject({ step: 2, phase: 'input', op: 'features', rows: [2] });
  });

  test.each(['cpu', 'wasm', 'tfjs'])('log(0), on %s', async (engine) => {
    const error = await errorOf(oneStep((x) => tf.log(x).mean(), POSITIVE, { engine }));
    const operands = [{ shape: [3, 2], min: 0, max: 4 }];
    expect(error.diagnosis).toMatchObject({ step: 1, phase: 'forward', op: 'Log', rows: [1], operands });
    expect(lineAt(error.diagnosis.source)).toContain('tf.log(x)');
    expect(error.message.split('\n').slice(0, 3)).toEqual([
      'Training diverged at step 1: Log gave -Infinity in the forward pass.',
      `  at diagnosis.test.ts:${error.diagnosis.source.line}`,
      '  Its operand, of shape [3, 2], ranges from 0 to 4. Row 1 of the batch is affected.',
    ]);
  });

  test('an overflow in a layer, when the loss of another row overflows too', async () => {
    const model = compiled([tf.layers.dense({ name: 'wide', units: 1, inputShape: [1], useBias: false })]);
    model.setWeights([tf.tensor([[1e30]])]);
    const { diagnosis } = await fitError(model, [[1], [1e10]], [[0], [0]]);
    expect(diagnosis).toMatchObject({ phase: 'forward', layer: 'wide', rows: [1] });
  });

  test('a schedule that is infinite at step 0', async () => {
    const optimizer = optimizers.adam({ learningRate: (step) => step.rsqrt() });
    const { diagnosis, message } = await fitError(mlp(), X, Y, { optimizer });
    expect(diagnosis).toMatchObject({ step: 1, phase: 'update', op: 'Rsqrt', layer: undefined });
    expect(lineAt(diagnosis.source)).toContain('step.rsqrt()');
    expect(message).toContain('in the learning rate');
  });

  test('the gradient of sqrt at 0, although the loss is finite', async () => {
    const diagnosis = await diagnosisOf((x) => {
      const roots = x.sqrt();
      return roots.mean();
    }, POSITIVE);
    expect(diagnosis).toMatchObject({ phase: 'backward', op: 'Sqrt', rows: [1], operands: [{ min: 0, max: 4 }] });
    expect(lineAt(diagnosis.source)).toContain('x.sqrt()');
  });

  test('the gradient of a log whose result tf.where discards', async () => {
    const diagnosis = await diagnosisOf((x) => tf.where(x.greater(0), x.log(), 0).mean(), POSITIVE);
    expect(diagnosis).toMatchObject({ phase: 'backward', op: 'Log', rows: [1] });
  });

  test('an overflowing exp', async () => {
    const diagnosis = await diagnosisOf((x) => x.mul(25).exp().mean(), POSITIVE);
    expect(diagnosis).toMatchObject({ phase: 'forward', op: 'Exp', rows: [2], operands: [{ max: 100 }] });
  });

  test('a gradient that the user wrote', async () => {
    const inverse = tf.customGrad((x, save) => {
      save([x]);
      return { value: x.add(1), gradFunc: (dy, [saved]) => dy.div(saved) };
    });
    const diagnosis = await diagnosisOf((x) => inverse(x).mean(), POSITIVE);
    expect(diagnosis).toMatchObject({ phase: 'backward', op: 'customGrad', rows: [1] });
  });

  class Normalize extends tf.layers.Layer {
    static className = 'Normalize';
    call(inputs) {
      const [x] = [inputs].flat();
      return x.div(x.abs().sum(-1, true));
    }
  }

  test('0/0 in a custom layer', async () => {
    const x = X.with(12, [0, 0, 0]);
    const { diagnosis } = await fitError(mlp(undefined, new Normalize({})), x.with(0, x[12]).with(12, X[12]), Y);
    expect(diagnosis).toMatchObject({ step: 1, phase: 'forward', op: 'RealDiv', layer: 'normalize', rows: [0] });
    expect(lineAt(diagnosis.source)).toContain('x.div(');
  });

  test('a part of a custom layer, under the name that its variables have', async () => {
    class Block extends tf.layers.Layer {
      static className = 'Block';
      scaler = new Normalize({});
      call(inputs) {
        return this.scaler.apply([inputs].flat()[0]);
      }
    }
    const { diagnosis } = await fitError(mlp(undefined, new Block({ name: 'head' })), X.with(0, [0, 0, 0]), Y);
    expect(diagnosis.layer).toBe('head/scaler');
  });

  test('an overflow inside a recurrent layer', async () => {
    const [kernelInitializer, recurrentInitializer] = [1, 1e6].map((value) => tf.initializers.constant({ value }));
    const rnn = { units: 2, activation: 'linear', inputShape: [12, 1], kernelInitializer, recurrentInitializer };
    const model = compiled([tf.layers.simpleRNN({ ...rnn, name: 'memory' }), tf.layers.dense({ units: 1 })]);
    const x = wave(8, 12).map((steps, row) => steps.map((value) => [row === 5 ? value : 0]));
    const { diagnosis } = await fitError(model, x, Y.slice(0, 8));
    expect(diagnosis).toMatchObject({ phase: 'forward', layer: 'memory', rows: [5], source: undefined });
    expect(diagnosis.op).toMatch(/MatMul/);
  });

  test('too high a rate', async () => {
    const { message, diagnosis } = await fitError(mlp(tf.train.sgd(1000)), X, Y, { epochs: 20 });
    expect(diagnosis.step).toBeGreaterThan(1);
    expect(message).toMatch(/blew up.*Lower the learning rate, or clip/);
  });

  test('an update that would overflow, although the loss and the gradients are finite', async () => {
    const optimizer = optimizers.sgd({ learningRate: 1e38 });
    const diagnosis = await diagnosisOf((x) => x.square().sum(), POSITIVE, { optimizer });
    expect(diagnosis).toMatchObject({ step: 1, phase: 'update', op: 'sgd' });
    expect(diagnosis.message).toContain('the update of "scale"');
  });

  test('0/0 in an optimizer that has no epsilon', async () => {
    const optimizer = optimizers.adam({ epsilon: 0 });
    const diagnosis = await diagnosisOf((x) => x.mul([0, 1]).sum(), POSITIVE, { optimizer });
    expect(diagnosis).toMatchObject({ step: 1, phase: 'update', op: 'adam' });
  });

  test('a compiled loss that does not suit the last layer', async () => {
    const model = mlp();
    model.compile({ optimizer: 'sgd', loss: 'poisson' });
    const { message } = await fitError(model, X, Y);
    expect(message).toMatch(/Log gave NaN in the forward pass\.\n {2}in the loss\n.*needs positive predictions/s);
  });

  test('a row of a sequence, which a dense layer has merged with the time axis', async () => {
    const lossOf = (x) =>
      x
        .reshape([-1, 1])
        .matMul(tf.ones([1, 4]))
        .log()
        .mean();
    expect((await diagnosisOf(lossOf, POSITIVE)).rows).toEqual([1]);
  });
});

describe('a mask of -Infinity', () => {
  const masked = (scores) => scores.add(tf.tensor([0, Number.NEGATIVE_INFINITY])).softmax();

  test('is not reported as a fault', async () => {
    expect((await oneStep((x) => masked(x).mul(x).mean(), POSITIVE)).loss).toBeCloseTo(4 / 6);
  });

  test('is not blamed for a fault before it or after it', async () => {
    expect((await diagnosisOf((x) => masked(x.sub(2).sqrt()).mean(), POSITIVE)).op).toBe('Sqrt');
    expect((await diagnosisOf((x) => masked(x.mul(40).exp()).mean(), POSITIVE)).op).toBe('Exp');
    expect((await diagnosisOf((x) => masked(x).mul(x).sum(1).log().mean(), POSITIVE)).op).toBe('Log');
  });

  test('that covers a whole row is the fault of the softmax', async () => {
    const lossOf = (x, raw) => x.add(raw.min(1, true).sign().log()).softmax().mean();
    expect(await diagnosisOf(lossOf, POSITIVE)).toMatchObject({ op: 'Softmax', rows: [1] });
  });
});

test('huge but finite gradients are not a divergence', async () => {
  const optimizer = optimizers.sgd({ learningRate: 1e-30 });
  expect((await oneStep((x) => x.mul(1e25).sum(), POSITIVE, { optimizer })).loss).toBeCloseTo(10.5e25, -20);
});

test('an id outside its table is still reported as a bad id', async () => {
  const lossOf = (x, raw) => tf.gather(x, raw.sum(1).cast('int32')).mean();
  expect((await errorOf(oneStep(lossOf, POSITIVE))).message).toMatch(/The id 3 is outside a table of 3 rows/);
});

test("the bad step changes no weight, slot or batch norm's average, and the input is read only once", async () => {
  const build = () => mlp(undefined, tf.layers.batchNormalization());
  async function* once(x) {
    for (let row = 0; row < x.length; row += 8) yield { xs: x.slice(row, row + 8), ys: Y.slice(row, row + 8) };
  }
  const [failed, stopped] = [build(), build()];
  const args = { epochs: 1, verbose: 0, threads: 1 };
  const error = await errorOf(fitDataset(failed, once(spoilt(X, Number.NaN, 17)), { ...args, hooks: [guard()] }));
  await fitDataset(stopped, once(X.slice(0, 16)), args);
  expect(error.message).toContain('No variable was changed by this step.');
  expect(failed.optimizer.iterations).toBe(2);
  expect(weightsOf(failed)).toEqual(weightsOf(stopped));
  const slotsOf = async ({ optimizer }) => (await optimizer.getWeights()).map(({ tensor }) => tensor.arraySync());
  expect(await slotsOf(failed)).toEqual(await slotsOf(stopped));
});

test('an Estimator names the line and the last checkpoint, and writes the diagnosis to its sinks', async () => {
  const modelFn = ({ features }) => {
    const loss = tf.log(features.abs().mul(variable('w', () => tf.ones([3])))).mean();
    return { loss, trainOp: optimizers.sgd().minimize(loss) };
  };
  const sink = eventSink();
  const config = { saveCheckpointsSteps: 2, sinks: [sink], threads: 1 };
  const estimator = new Estimator({ modelFn, modelDir: scratchFolder(), config });
  const error = await errorOf(estimator.train(batchesOf(spoilt(X, 0, 30))));
  expect(error.diagnosis).toMatchObject({ step: 4, op: 'Log', rows: [6] });
  expect(lineAt(error.diagnosis.source)).toContain('tf.log(features');
  expect(error.message).toMatch(
    /No variable was changed by this step\. The last checkpoint is .*ckpt-2\.safetensors\.$/,
  );
  expect(sink.events).toMatchObject([{ step: 4, kind: 'divergence', level: 'error', details: { op: 'Log' } }]);
});

describe('a policy other than failing gets the diagnosis in its warning', () => {
  const run = async (args) => {
    const [model, logs] = [mlp(), captureLogs()];
    const history = await fit(model, tf.tensor(spoilt(X, Number.NaN, 9)), tf.tensor(Y), {
      ...IN_ORDER,
      epochs: 2,
      ...args,
    });
    expect(logs.warn).toEqual([expect.stringMatching(/step 2: the input "features" holds NaN/)]);
    return { history, weights: weightsOf(model) };
  };

  test.each([
    ['failOnNanLoss: false', () => ({ hooks: [guard({ failOnNanLoss: false })] })],
    ['TerminateOnNaN', () => ({ callbacks: [new TerminateOnNaN()] })],
  ])('%s stops with the last good weights', async (_, args) => {
    const { history, weights } = await run(args());
    expect(history.epoch).toEqual([0]);
    expect(weights.every(Number.isFinite)).toBe(true);
  });

  test('fit without a guard goes on as TF.js does', async () => {
    const { history, weights } = await run({});
    expect(history.history.loss).toEqual([Number.NaN, Number.NaN]);
    expect(weights.every(Number.isNaN)).toBe(true);
  });
});
