// A graph, a hook, and a session that the program drives itself.
import * as tf from '@tensorflow/tfjs';
import { defineGraph, defineHook, MonitoredSession, optimizers, placeholder, scalar, variable } from 'hookstep';

const graph = defineGraph({ x: placeholder([null, 2]) }, ({ x }) => {
  const w = variable('w', () => tf.fill([2, 1], 10));
  const wanted = x.matMul(tf.ones([2, 1]));
  const loss = scalar(x.matMul(w).sub(wanted).square().mean());
  return { loss, train: optimizers.adam({ learningRate: 0.001 }).minimize(loss) };
});

// The loss is computed in the training step itself. `results.loss` is a number, and `results.los` does not compile.
const printLoss = defineHook({
  fetches: { loss: graph.outputs.loss },
  afterRun: (_context, { results }) => console.log(results.loss.toFixed(3)),
});

const session = await MonitoredSession.create({ graph, hooks: [printLoss] });
for (let i = 0; i < 10; i++) await session.run(graph.outputs.train, { x: [[Math.random(), Math.random()]] });
await session.close();
