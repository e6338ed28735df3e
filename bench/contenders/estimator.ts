// usage: estimator.js ENGINE WORKLOAD [HOOKS]. `Estimator.train`, with its usual hooks and those named here.
import { defineHook, type EngineName } from 'hookstep';
import { estimatorFor } from '../estimators.js';
import { WORKLOADS, type WorkloadName } from '../specs.js';
import { startStopwatch } from './stopwatch.js';

// A run with no hooks still needs one to keep time. This one is due so seldom that it costs nothing.
const SELDOM = 10_000;

let total = 0;
const add = (loss: number) => {
  total += loss;
};

const reader = (onLoss: (loss: number) => void, steps?: number) =>
  defineHook({
    ...(steps && { every: { steps } }),
    fetches: { loss: 'loss' },
    afterRun: (_, { results }) => onLoss(results.loss),
  });
const readers = (count: number, steps?: number) => Array.from({ length: count }, () => reader(add, steps));

const HOOKS = {
  one: () => [reader(startStopwatch())],
  ten: () => [reader(startStopwatch()), ...readers(9)],
  none: () => [reader(startStopwatch(SELDOM), SELDOM)],
  tenSeldom: () => [reader(startStopwatch(SELDOM), SELDOM), ...readers(10, 100)],
};

export type HookSet = keyof typeof HOOKS;

const [engine, name, hooks = 'one'] = process.argv.slice(2) as [EngineName, WorkloadName, HookSet?];
const { estimator, input } = estimatorFor(WORKLOADS[name], { engine });
await estimator.train(input, { hooks: HOOKS[hooks]() });
throw new Error(`Training ended before it had been timed, with a total loss of ${total}.`);
