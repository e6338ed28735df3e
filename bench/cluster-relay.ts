// Measures what the relay in front of a cluster's ports costs, by alternating the same jobs with it and without it. Run
// with `npm run --silent source -- bench/cluster-relay.ts [rounds]`. Without the relay the ports are open to all, so
// each job gets a network namespace of its own from `unshare`.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, type Hook, optimizers, setVerbosity, trainAndEvaluate } from 'hookstep';
import { nativeVariables } from './environments.js';
import { format, table } from './markdown.js';
import { withTemporaryFolder } from './processes.js';
import { median } from './results.js';

const WARM_UP_STEPS = 20;
const MEASURED_SECS = 5;
const BATCH_SIZE = 64;

/** The widths of a dense network's input and layers. */
const MODELS = {
  '200 weights': [16, 12, 1],
  '235,000 weights': [784, 256, 128, 10],
  '5 million weights': [1024, 2048, 1400, 10],
};
const CLUSTERS = {
  'All-reduce': { chief: ['127.0.0.1:2220'], worker: ['127.0.0.1:2221'] },
  'Parameter server': { chief: ['127.0.0.1:2220'], ps: ['127.0.0.1:2221'] },
};

const script = fileURLToPath(import.meta.url);

/** One task of a job. The chief prints its steps a second. */
async function runTask([inputs, ...layers]: number[]): Promise<void> {
  setVerbosity('error');
  let startMs = 0;
  const stopwatch: Hook = {
    afterRun({ globalStep, session, requestStop }) {
      if (globalStep === WARM_UP_STEPS) startMs = performance.now();
      const secs = (performance.now() - startMs) / 1000;
      if (!session.isChief || globalStep <= WARM_UP_STEPS || secs < MEASURED_SECS) return;
      console.log((globalStep - WARM_UP_STEPS) / secs);
      requestStop('measured');
    },
  };
  const estimator = new Estimator({
    modelDir: `${tmpdir()}/run`,
    modelFn({ features }) {
      const dense = (input: tf.Tensor, units: number) => tf.layers.dense({ units, activation: 'tanh' }).apply(input);
      const loss = layers
        .reduce((input, units) => dense(input, units) as tf.Tensor, features as tf.Tensor)
        .square()
        .mean();
      return { loss, trainOp: optimizers.sgd({ learningRate: 0.001 }).minimize(loss) };
    },
  });
  const input = Dataset.fromArrays({ features: tf.ones([BATCH_SIZE, inputs!]) }).batch(BATCH_SIZE);
  await trainAndEvaluate(estimator, {
    train: { input: input.repeat(), hooks: [stopwatch] },
    eval: { input, everySteps: 1_000_000 },
  });
}

async function runJob(cluster: object, widths: string): Promise<void> {
  const tasks = Object.keys(cluster).map((type) => {
    const env = { ...process.env, TF_CONFIG: JSON.stringify({ cluster, task: { type, index: 0 } }) };
    return once(fork(script, ['task', widths], { env }), 'exit');
  });
  process.exitCode = (await Promise.all(tasks)).every(([status]) => status === 0) ? 0 : 1;
}

function stepsPerSec(cluster: object, widths: number[], allow: string): Promise<number> {
  const job = [process.execPath, ...process.execArgv, script, 'job', JSON.stringify(widths), JSON.stringify(cluster)];
  const isolated = ['--user', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...job];
  return withTemporaryFolder(async (variables) => {
    const env = { ...variables, ...nativeVariables(), HOOKSTEP_CLUSTER_ALLOW: allow };
    return Number(
      execFileSync('unshare', isolated, { env, encoding: 'utf8', stdio: 'pipe' }).trim().split('\n').at(-1),
    );
  });
}

async function compare(rounds: number): Promise<void> {
  const rows: string[][] = [];
  for (const [kind, cluster] of Object.entries(CLUSTERS)) {
    for (const [model, widths] of Object.entries(MODELS)) {
      const [direct, relayed]: [number[], number[]] = [[], []];
      for (let round = 0; round < rounds; round++) {
        direct.push(await stepsPerSec(cluster, widths, '0.0.0.0/0,::/0'));
        relayed.push(await stepsPerSec(cluster, widths, ''));
      }
      const [without, withRelay] = [median(direct), median(relayed)];
      rows.push([`${kind}, ${model}`, format(without), format(withRelay), (withRelay / without).toFixed(2)]);
    }
  }
  console.log(table(['Steps a second', 'Without the relay', 'With it', 'Ratio'], rows));
}

const [command = '3', widths = '', cluster = ''] = process.argv.slice(2);
if (command === 'task') await runTask(JSON.parse(widths));
else if (command === 'job') await runJob(JSON.parse(cluster), widths);
else await compare(Number(command));
