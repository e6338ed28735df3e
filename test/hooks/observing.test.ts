import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  defineGraph,
  defineHook,
  LoggingTensorHook,
  LogVariablesInitHook,
  NanTensorHook,
  named,
  optimizers,
  ProfilerHook,
  placeholder,
  SummarySaverHook,
} from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { train } from './models.js';

const rows = Array.from({ length: 50 }, (_, row) =>
  Array.from({ length: 9 }, (_, column) => Math.sin(row * column + 1)),
);
const input = () =>
  Dataset.fromArrays({ x: rows, y: rows.map((row) => row.slice(0, 3)) })
    .shuffle()
    .batch(8)
    .repeat();

function network() {
  return defineGraph({ x: placeholder([null, 9]), y: placeholder([null, 3]) }, ({ x, y }) => {
    const linear = named('linear', tf.layers.dense({ units: 13 }).apply(x));
    const normal = named('normal', tf.layers.batchNormalization().apply(linear, { training: true }));
    const hidden = named('hidden', tf.layers.dropout({ rate: 0.25 }).apply(normal.tanh(), { training: true }));
    const loss = named('loss', tf.losses.meanSquaredError(y, tf.layers.dense({ units: 3 }).apply(hidden)));
    return { train: optimizers.adam({ learningRate: 0.01 }).minimize(loss) };
  });
}

function observersOf({ gradients, learningRate }) {
  const extending = {
    begin(graph) {
      this.sparsity = graph.extend(({ hidden }) => hidden.equal(0).cast('float32').mean());
    },
    beforeRun({ globalStep }) {
      return globalStep % 4 === 1 ? { fetches: this.sparsity } : undefined;
    },
  };
  return [
    defineHook({ every: { steps: 2 }, fetches: ['linear', 'normal', 'hidden'] }),
    defineHook({ every: { steps: 3 }, fetches: { gradients, learningRate } }),
    new SummarySaverHook({ histograms: ({ variables }) => variables.map(({ name }) => name), saveSteps: 5 }),
    new LoggingTensorHook({ tensors: ['loss', 'dense/kernel'], everyNIter: 7, atEnd: true }),
    new NanTensorHook({ lossTensor: 'loss' }),
    new LogVariablesInitHook(),
    new ProfilerHook({ saveSteps: 10, outputDir: scratchFolder() }),
    extending,
  ];
}

async function finalBytes(engine, makeHooks) {
  const graph = network();
  const bytes = {};
  const keeper = {
    async end(session) {
      const { variables } = await session.snapshot();
      for (const [name, { value }] of variables) bytes[name] = Buffer.from(value.data.buffer).toString('hex');
    },
  };
  await train({ graph, engine, input: input(), hooks: [...makeHooks(graph.outputs.train), keeper], maxRuns: 30 });
  return bytes;
}

test.each(['wasm', 'tfjs'])(
  'hooks that fetch activations, gradients and weights change no bit on %s',
  async (engine) => {
    const unobserved = await finalBytes(engine, () => []);
    expect(Object.keys(unobserved)).toEqual(expect.arrayContaining(['dense/kernel', 'dense_1/bias']));
    expect(await finalBytes(engine, observersOf)).toEqual(unobserved);
  },
);
