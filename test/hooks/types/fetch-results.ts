// Never run. It compiles only if each marked line does not, and every other line does.
import type * as tf from '@tensorflow/tfjs';
import {
  array,
  defineGraph,
  defineHook,
  FinalOpsHook,
  type Hook,
  LoggingTensorHook,
  MonitoredSession,
  MonitoredTrainingSession,
  NanTensorHook,
  placeholder,
  type RunContext,
  type RunValues,
  SessionRunHook,
  scalar,
  type Value,
} from 'hookstep';

const graph = defineGraph({ x: placeholder([null, 2]) }, ({ x }) => ({ loss: scalar(x.mean()), rows: array(x), x }));
const { loss, rows, x } = graph.outputs;

export const withFixedFetches = defineHook({
  fetches: { loss, nested: [rows, 'global_step'], x },
  afterRun(_context, { results }) {
    results.loss satisfies number;
    results.nested satisfies [Value, number];
    // @ts-expect-error: misspelt
    results.los;
    // @ts-expect-error: a tensor of unknown rank may be either a number or a Value
    results.x.toFixed();
  },
});

export const askingOnSomeSteps = defineHook({
  beforeRun: ({ globalStep }) => (globalStep % 2 ? { fetches: { loss } } : undefined),
  afterRun(_context, { results }) {
    results?.loss satisfies number | undefined;
    // @ts-expect-error: there are no results on the steps when it asks for none
    results.loss;
    // @ts-expect-error: misspelt
    results?.los;
  },
});

export class AsClass extends SessionRunHook {
  override beforeRun() {
    return { fetches: { loss } };
  }

  override afterRun(_context: RunContext, { results }: RunValues<AsClass>) {
    results.loss satisfies number;
    // @ts-expect-error: misspelt
    results.los;
  }
}

const finalOps = new FinalOpsHook({ finalOps: { loss } });
finalOps.finalOpsValues?.loss satisfies number | undefined;
// @ts-expect-error: misspelt
finalOps.finalOpsValues?.los;

declare const layer: tf.layers.Layer;
const hooks: Hook[] = [
  finalOps,
  new AsClass(),
  new NanTensorHook({ lossTensor: loss }),
  new LoggingTensorHook({ tensors: layer.weights, everyNIter: 1 }),
  new LoggingTensorHook({ tensors: { loss }, atEnd: true, formatter: (tag, value: number) => tag + value.toFixed(2) }),
  // @ts-expect-error: misspelt
  new LoggingTensorHook({ tensors: { loss }, everyNIters: 1 }),
];

const session = await MonitoredSession.create({ graph, hooks });
const fetched = await session.run({ loss });
fetched.loss satisfies number;
// @ts-expect-error: misspelt
fetched.los;

await MonitoredTrainingSession.use({ graph, checkpointDir: 'runs/types' }, (training) => training.run(loss));
// @ts-expect-error: misspelt
await MonitoredTrainingSession.create({ graph, checkpointDirectory: 'runs/types' });
