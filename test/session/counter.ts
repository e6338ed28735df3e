import * as tf from '@tensorflow/tfjs';
import { assignAdd, defineGraph, globalStep, group, placeholder, variable } from 'hookstep';

/** `train` adds the sum of `x` to `total`, and 1 to the step. */
export function counterGraph() {
  return defineGraph({ x: placeholder([null]) }, ({ x }) => {
    const total = variable('total', () => tf.scalar(0));
    return { sum: x.sum(), train: group(assignAdd(total, x.sum()), assignAdd(globalStep(), 1)) };
  });
}

export const ONE = { x: [1] };

export async function runSteps(session, graph, steps, feeds = ONE) {
  for (let step = 0; step < steps && !session.shouldStop(); step++) await session.run(graph.outputs.train, feeds);
}
