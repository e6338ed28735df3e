// What the NaN guard and HealthHook cost a healthy run: `npm run source -- bench/guard.ts [WORKLOAD...]`.
// Sessions with and without them take short turns in one process, since a machine's speed drifts by more than that.
import type * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, HealthHook, type Hook, MonitoredSession, optimizers, placeholder } from 'hookstep';
import { median } from './results.js';
import { WORKLOADS, type WorkloadName } from './specs.js';
import { buildModel, buildRows, lossOf } from './workloads.js';

const TURN_MS = 20;
const [WARM_UP_TURNS, COUNTED_TURNS] = [20, 150];

/** Opens a session, and returns a function that times a given number of steps, in milliseconds. */
async function open(name: WorkloadName, hooks: Hook[]): Promise<(steps: number) => Promise<number>> {
  const workload = WORKLOADS[name];
  const { xs, y } = buildRows(workload);
  const model = buildModel(workload);
  const columns = Object.fromEntries([...xs, y].map((column, index) => [`column_${index}`, column]));
  const types = Object.entries(columns).map(([key, { shape, dtype }]) => [
    key,
    placeholder([workload.batchSize, ...shape.slice(1)], { dtype: dtype as 'float32' }),
  ]);
  const graph = defineGraph(Object.fromEntries(types), (inputs) => {
    const tensors = Object.values(inputs) as tf.Tensor[];
    const logits = model.apply(tensors.slice(0, -1), { training: true }) as tf.Tensor;
    const { optimizer, learningRate } = workload;
    return optimizers[optimizer]({ learningRate }).minimize(lossOf(tensors.at(-1)!, logits));
  });
  const input = Dataset.fromArrays(columns).batch(workload.batchSize).repeat();
  const session = await MonitoredSession.create({ graph, input, hooks });
  return async (steps) => {
    const startMs = performance.now();
    for (let step = 0; step < steps; step++) await session.run(graph.outputs);
    return performance.now() - startMs;
  };
}

const given = process.argv.slice(2) as WorkloadName[];
for (const name of given.length > 0 ? given : (Object.keys(WORKLOADS) as WorkloadName[])) {
  const plain = await open(name, []);
  const guarded = await open(name, [{ onDivergence: () => 'stop' }]);
  const measured = await open(name, [new HealthHook({ every: { steps: 1 } })]);
  for (const take of [plain, guarded, measured]) await take(3);
  const steps = Math.ceil((20 * TURN_MS) / (await plain(20)));
  const ratios = { guard: [] as number[], health: [] as number[] };
  for (let turn = 0; turn < WARM_UP_TURNS + COUNTED_TURNS; turn++) {
    const [plainMs, guardedMs] =
      turn % 2 ? [await plain(steps), await guarded(steps)] : [await guarded(steps), await plain(steps)].reverse();
    ratios.guard.push(guardedMs! / plainMs!);
    if (turn % 5 === 0) ratios.health.push((await measured(steps)) / plainMs!);
  }
  const guardPercent = 100 * (median(ratios.guard.slice(WARM_UP_TURNS)) - 1);
  // By default, one step in 100 is measured.
  const healthPercent = median(ratios.health.slice(WARM_UP_TURNS / 5)) - 1;
  console.log(`${name}: the guard costs ${guardPercent.toFixed(1)}%, and HealthHook ${healthPercent.toFixed(1)}%`);
}
