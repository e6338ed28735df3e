// The results as Markdown tables, as they stand in docs/performance.md.
import { availableParallelism, cpus } from 'node:os';
import type { Measurement } from './contenders/stopwatch.js';
import { CONTENDERS, type ContenderName } from './contenders.js';
import type { Results } from './results.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

export interface Benchmark {
  readonly results: Results;
  readonly contenders: readonly ContenderName[];
  readonly workloads: readonly WorkloadName[];
  readonly peakGigaflops: number;
}

type Row = readonly string[];

/** How many times as fast as the better of some peers each engine is meant to be. */
const TARGETS: {
  ours: ContenderName[];
  peers: ContenderName[];
  against: string;
  times: Record<WorkloadName, number>;
}[] = [
  {
    ours: ['wasm', 'fit'],
    peers: ['tf-estimator'],
    against: '`tf.estimator`',
    times: { iris: 20, mlp: 0.7, cnn: 1, recsys: 2, lstm: 1.5 },
  },
  {
    ours: ['wasm', 'fit'],
    peers: ['tfjs-cpu', 'tfjs-wasm'],
    against: 'the better TF.js backend',
    times: { iris: 30, mlp: 15, cnn: 100, recsys: 100, lstm: 15 },
  },
  {
    ours: ['native'],
    peers: ['tf-estimator'],
    against: '`tf.estimator`',
    times: { iris: 5, mlp: 1, cnn: 1, recsys: 1, lstm: 1 },
  },
];

const format = (value: number): string =>
  Number.isNaN(value)
    ? '–'
    : value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const percent = (part: number): string => `${Math.round(100 * part)}%`;

function againstTarget(ratio: number, target: number): string {
  return Number.isFinite(ratio) ? `${format(ratio)}× (${ratio >= target ? '' : '**missed:** '}${target}×)` : '–';
}

function table(header: Row, rows: readonly Row[]): string {
  const alignments = header.map((_, place) => (place === 0 ? '---' : '--:'));
  return rows.length === 0 ? '' : [header, alignments, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

export function report({ results, contenders, workloads, peakGigaflops }: Benchmark): string {
  const header = (title: string): Row => [title, ...workloads.map((name) => `\`${name}\``)];
  const ran = (name: ContenderName) => contenders.includes(name);
  const rowsOf = (names: readonly ContenderName[], cell: (name: ContenderName, workload: WorkloadName) => string) =>
    names.map((name) => [
      CONTENDERS[name].label,
      ...workloads.map((each) => results.failure(name, each) ?? cell(name, each)),
    ]);
  const figureRows = (figure: keyof Measurement) =>
    rowsOf(contenders, (name, workload) => format(results.median(name, workload, figure)));

  const speeds = rowsOf(
    contenders,
    (name, workload) => `${format(results.median(name, workload))} ±${percent(results.spread(name, workload))}`,
  );
  const ratios = TARGETS.filter(({ peers }) => peers.some(ran)).flatMap(({ ours, peers, against, times }) =>
    ours.filter(ran).map((name) => [
      `${CONTENDERS[name].label}, over ${against}`,
      ...workloads.map((workload) => {
        const best = Math.max(...peers.map((peer) => results.median(peer, workload) || 0));
        return againstTarget(results.median(name, workload) / best, times[workload]);
      }),
    ]),
  );
  const arithmetic = rowsOf(
    contenders.filter((name) => name === 'wasm'),
    (name, workload) => {
      const gigaflops = (results.median(name, workload) * WORKLOADS[workload].flops) / 1e9;
      return `${format(gigaflops)} (${percent(gigaflops / peakGigaflops)})`;
    },
  );
  const hookRow = (title: string, hooks: string, base: string, target: number) => {
    const [speed, baseSpeed] = [results.median('hooks', hooks), results.median('hooks', base)];
    return Number.isNaN(speed)
      ? []
      : [[title, format(speed), format(baseSpeed), againstTarget(speed / baseSpeed, target)]];
  };

  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, Node ${process.versions.node}.`,
    table(header('Steps a second'), speeds),
    table(header('Ratio (target)'), ratios),
    table(header(`GFLOP/s (of a SIMD peak of ${format(peakGigaflops)})`), arithmetic),
    table(
      ['Hooks that fetch the loss, on `iris`', 'Steps a second', 'Against', 'Ratio (target)'],
      [
        ...hookRow('Ten on every step, against one', 'ten', 'one', 0.5),
        ...hookRow('Ten due every 100 steps, against none', 'tenSeldom', 'none', 0.9),
      ],
    ),
    table(header('Milliseconds to the end of the first step'), figureRows('firstStepMs')),
    table(header('Peak resident megabytes'), figureRows('peakMegabytes')),
  ]
    .filter((section) => section)
    .join('\n\n');
}
