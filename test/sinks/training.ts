import * as tf from '@tensorflow/tfjs';
import { assignAdd, defineGraph, globalStep, MonitoredSession, named, SinkHook } from 'hookstep';

/** Runs `steps` steps of a graph whose loss is ten times the number of steps before. */
export async function train({ steps, hooks = [], modelDir = undefined, sinks = undefined, ...options }) {
  const graph = defineGraph({}, () => {
    const loss = named('loss', tf.cast(globalStep(), 'float32').mul(10));
    return { loss, train: assignAdd(globalStep(), 1) };
  });
  const sinkHook = modelDir || sinks ? new SinkHook({ modelDir, sinks }) : undefined;
  const parts = { graph, hooks: sinkHook ? [...hooks, sinkHook] : hooks, writer: sinkHook?.writer, modelDir };
  await MonitoredSession.use({ ...parts, engine: 'tfjs', ...options }, async (session) => {
    for (let step = 0; step < steps && !session.shouldStop(); step++) await session.run(graph.outputs.train);
  });
}

/** A hook that logs each step's number as `x`. */
export const logStep = { afterRun: ({ globalStep, writer }) => writer.scalars(globalStep, { x: globalStep }) };

/** `[1, 1]`, `[2, 2]` and so on: what `logStep` logs. */
export const diagonal = (length) => Array.from({ length }, (_, index) => [index + 1, index + 1]);
