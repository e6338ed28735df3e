// The default engine on the workloads' models at other sizes, to show that it is not tuned to the usual ones.
import { CONTENDERS, measure } from './contenders.js';
import { format, percent, type Row, table } from './markdown.js';
import type { Results } from './results.js';
import { flopsOf, OTHER_SIZES, WORKLOADS, type WorkloadName } from './specs.js';

const LEAST_PART = 0.7;

/** A table of one run at each size, beside the usual size's median in `results`. */
export async function measureOtherSizes(workloads: readonly WorkloadName[], results: Results): Promise<string> {
  const names = workloads.filter((name) => name !== 'iris');
  const rows: Row[] = [];
  for (const [size, changes] of Object.entries(OTHER_SIZES)) {
    const cells: string[] = [];
    for (const name of names) {
      const workload = { ...WORKLOADS[name], ...changes[name] };
      const outcome = await measure(CONTENDERS.cpu, `${name}, ${size}`, workload);
      const flops = typeof outcome === 'string' ? Number.NaN : outcome.stepsPerSecond * flopsOf(workload);
      const part = flops / (results.median('cpu', name) * flopsOf(WORKLOADS[name]));
      cells.push(`${format(flops / 1e9)} (${part < LEAST_PART ? '**missed:** ' : ''}${percent(part)})`);
    }
    rows.push([`The ${size} size`, ...cells]);
  }
  const title = `GFLOP/s (of that at the usual size; the target is ${percent(LEAST_PART)})`;
  return table([title, ...names.map((name) => `\`${name}\``)], rows);
}
