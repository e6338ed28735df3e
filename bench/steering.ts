// What steering costs a run that gets no command, and how long a command takes.
// Run with `npm run --silent source -- bench/steering.ts`.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  CheckpointSaverHook,
  Dataset,
  defineGraph,
  MonitoredSession,
  optimizers,
  placeholder,
  setVerbosity,
} from 'hookstep';
import { sendCommand } from '../src/steering/send-command.js';
import { SteeringHook } from '../src/steering/steering-hook.js';
import { median } from './results.js';

const ROUNDS = 41;
const MS_IN_ROUND = 400;
const COMMANDS = 20;

setVerbosity('warn');
const scratch = mkdtempSync(join(tmpdir(), 'hookstep-bench-'));

async function openSession(units: number, isSteered: boolean) {
  const modelDir = mkdtempSync(join(scratch, 'run-'));
  const features = Array.from({ length: 1024 }, (_, row) =>
    Array.from({ length: units }, (_, at) => Math.sin(row * at)),
  );
  const input = Dataset.fromArrays({ features, labels: features.map(([, x]) => [x!]) })
    .batch(32)
    .repeat();
  const graph = defineGraph(
    { features: placeholder([null, units]), labels: placeholder([null, 1]) },
    ({ features, labels }) => {
      const hidden = tf.layers.dense({ units, activation: 'relu' }).apply(features);
      const loss = tf.losses.meanSquaredError(labels, tf.layers.dense({ units: 1 }).apply(hidden) as tf.Tensor);
      return { train: optimizers.sgd({ learningRate: 0.001 }).minimize(loss) };
    },
  );
  const saver = new CheckpointSaverHook({ checkpointDir: modelDir, saveSecs: 600 });
  const hooks = isSteered ? [saver, new SteeringHook({ modelDir, saver })] : [saver];
  const session = await MonitoredSession.create({ graph, input, hooks, threads: 1 });
  /** Microseconds for each step. */
  const runFor = async (ms: number): Promise<number> => {
    const [start, first] = [performance.now(), session.globalStep];
    while (performance.now() - start < ms) for (let step = 0; step < 20; step++) await session.run(graph.outputs.train);
    return (1000 * (performance.now() - start)) / (session.globalStep - first);
  };
  return { modelDir, runFor, close: () => session.close() };
}

for (const units of [16, 256]) {
  const rounds: [plain: number, steered: number][] = [];
  for (let round = 0; round < ROUNDS; round++) {
    // Only one session is open at a time, so that the plain one does not pay for the other's timer.
    const micros: [number, number] = [0, 0];
    for (const which of round % 2 ? [0, 1] : [1, 0]) {
      const { runFor, close } = await openSession(units, which === 1);
      await runFor(MS_IN_ROUND / 4);
      micros[which] = await runFor(MS_IN_ROUND);
      await close();
    }
    rounds.push(micros);
  }
  const ratio = median(rounds.map(([plain, steered]) => steered / plain));
  console.log(
    `a step of ${median(rounds.map(([plain]) => plain)).toFixed(1)} µs, with no command: ${ratio.toFixed(3)}×`,
  );
}

const { modelDir, runFor, close } = await openSession(256, true);
const delays: number[] = [];
const training = (async () => {
  while (delays.length < COMMANDS) await runFor(10);
})();
while (delays.length < COMMANDS) {
  const start = performance.now();
  await sendCommand(modelDir, { action: 'rate', value: 0.001 });
  delays.push(performance.now() - start);
}
await training;
await close();
console.log(
  `a rate command, from sending to its answer: median ${median(delays).toFixed(0)} ms, at most ${Math.max(...delays).toFixed(0)} ms`,
);
rmSync(scratch, { recursive: true });
