// usage: callback-costs.ts [WORKLOAD...]. What a callback on every batch costs `fit`. The workloads have a loss function of
// their own, so this includes tracing it again to see whether it has changed. Calls with and without the callback take
// turns, because a shared machine's speed drifts.
import { fit } from 'hookstep/keras';
import { type Row, table, target, withSpread } from './markdown.js';
import { median } from './results.js';
import { WORKLOADS, type Workload, type WorkloadName } from './specs.js';
import { buildModel, buildRows, compiled } from './workloads.js';

const TURNS = 5;
const TURN_MS = 3000;

async function ratiosFor(workload: Workload): Promise<number[]> {
  const model = compiled(buildModel(workload), workload);
  const { xs, y } = buildRows(workload);
  const timeOf = async (epochs: number, callbacks: readonly object[]): Promise<number> => {
    const startMs = performance.now();
    await fit(model, xs, y, { batchSize: workload.batchSize, epochs, verbose: 0, callbacks });
    return performance.now() - startMs;
  };
  await timeOf(1, []);
  let epochs = 1;
  while ((await timeOf(epochs, [])) < TURN_MS / 2) epochs *= 2;
  const ratios: number[] = [];
  while (ratios.length < TURNS) ratios.push((await timeOf(epochs, [])) / (await timeOf(epochs, [{ onBatchEnd() {} }])));
  return ratios;
}

const chosen = process.argv.slice(2);
const rows: Row[] = [];
for (const name of (chosen.length > 0 ? chosen : Object.keys(WORKLOADS)) as WorkloadName[]) {
  const ratios = await ratiosFor(WORKLOADS[name]);
  const least = name === 'iris' ? 0.7 : 0.9;
  rows.push([`\`${name}\``, `${withSpread(ratios, '×')} ${target(least, median(ratios) >= least)}`]);
}
console.log(table(['A callback on every batch', 'Speed over that with none (target)'], rows));
