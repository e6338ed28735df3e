// A whole cluster on one machine: a chief, a worker, a parameter server and an evaluator, which stops the others early.
// With --all-reduce there is no parameter server, and the two trainers step together.
//
// It needs Linux and the native engine:
//
//   npm run source -- examples/by-hand/cluster.ts
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { columns, Dataset, DNNRegressor, stopIfLowerHook, trainAndEvaluate } from 'hookstep';

const isAllReduce = process.argv.includes('--all-reduce');

/** What a scheduler does: starts this same program once for each task, with its own TF_CONFIG. */
async function launch(): Promise<void> {
  const cluster = {
    chief: ['localhost:2220'],
    worker: ['localhost:2221'],
    ...(isAllReduce ? {} : { ps: ['localhost:2222'] }),
  };
  const tasks = [...Object.keys(cluster), 'evaluator'].map((type) => {
    const env = { ...process.env, TF_CONFIG: JSON.stringify({ cluster, task: { type, index: 0 } }) };
    return once(fork(fileURLToPath(import.meta.url), process.argv.slice(2), { env }), 'exit');
  });
  process.exitCode = (await Promise.all(tasks)).every(([status]) => status === 0) ? 0 : 1;
}

/** Points on a wave, from a sequence that every process computes identically. */
function wave(count: number, from: number) {
  const x = Array.from({ length: count }, (_, index) => (((from + index) * 0.618) % 1) * 6 - 3);
  return Dataset.fromArrays({ features: { x }, labels: x.map(Math.sin) });
}

/** Every role runs this same code. */
async function work(role: string): Promise<void> {
  const regressor = new DNNRegressor({
    modelDir: `runs/cluster-${isAllReduce ? 'all-reduce' : 'ps'}`,
    featureColumns: [columns.numeric('x')],
    hiddenUnits: [16, 16],
  });
  const { globalStep, stopReason, metrics } = await trainAndEvaluate(regressor, {
    train: {
      input: wave(512, 0).shuffle().repeat().batch(32),
      maxSteps: 5000,
      hooks: [stopIfLowerHook({ metricName: 'loss', threshold: 0.02 })],
    },
    eval: { input: wave(128, 512).batch(128), everySteps: 100 },
  });
  const score = metrics.loss === undefined ? '' : `, held-out loss ${metrics.loss.toFixed(4)}`;
  console.log(`${role}: ended at step ${globalStep} (${stopReason.message})${score}`);
}

await (process.env.TF_CONFIG ? work(JSON.parse(process.env.TF_CONFIG).task.type) : launch());
