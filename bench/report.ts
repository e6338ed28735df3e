// Formats the results as Markdown, for the README (the headline table) and for "Results" in docs/performance.md
// (the others).
import { availableParallelism, cpus } from 'node:os';
import { TARGET_LABELS } from '../src/engines/cpu/target.js';
import { chooseTarget } from '../src/engines/cpu/x64/host.node.js';
import type { Measurement } from './contenders/stopwatch.js';
import { CONTENDERS, type ContenderName, PEERS } from './contenders.js';
import { format, percent, type Row, table, target, withSpread } from './markdown.js';
import type { Results } from './results.js';
import { flopsOf, WORKLOADS, type WorkloadName } from './specs.js';

export interface Benchmark {
  readonly results: Results;
  readonly contenders: readonly ContenderName[];
  readonly workloads: readonly WorkloadName[];
  readonly peakGigaflops: number;
}

/** How many times as fast as the fastest peer the default engine is meant to be. */
const SPEED_TARGETS = {
  zen4OrLater: { iris: 12, mlp: 1.8, cnn: 5, recsys: 3, lstm: 2, gpt: 2, resnet: 2 },
  other: { iris: 12, mlp: 1.1, cnn: 2.5, recsys: 2, lstm: 1.2, gpt: 1.2, resnet: 1.2 },
} satisfies Record<string, Record<WorkloadName, number>>;

const PROCESSOR = cpus()[0]?.model.trim() ?? 'unknown';
const TARGET = chooseTarget().target;
// AMD's processors have had AVX-512 since Zen 4.
const speedTargets = SPEED_TARGETS[TARGET === 'avx512' && PROCESSOR.includes('AMD') ? 'zen4OrLater' : 'other'];

class Report {
  constructor(private readonly benchmark: Benchmark) {}

  headline(): string {
    const { results, workloads } = this.benchmark;
    const peers = workloads.map((workload) => results.fastest(PEERS, workload));
    if (peers.includes(undefined) || !this.benchmark.contenders.includes('cpu')) return '';
    const row = (title: string, cell: (peer: ContenderName, workload: WorkloadName) => string): Row => [
      title,
      ...workloads.map((workload, index) => cell(peers[index]!, workload)),
    ];
    return table(this.#header('Steps a second'), [
      row('hookstep', (_, workload) => format(results.median('cpu', workload))),
      row('The fastest peer', (peer, workload) => format(results.median(peer, workload))),
      row('Which is', (peer) => CONTENDERS[peer].label.split(',')[0]!),
      row('Ratio', (peer, workload) => `${format(results.median('cpu', workload) / results.median(peer, workload))}×`),
    ]);
  }

  speeds(): string {
    const { results, contenders } = this.benchmark;
    const speeds = this.#rows(contenders, (name, workload) =>
      withSpread(results.figures(name, workload, 'stepsPerSecond')),
    );
    const ratios = this.#ratioRow('hookstep over the fastest peer (target)', (workload) => {
      const peer = results.fastest(PEERS, workload);
      const ratio = peer ? results.median('cpu', workload) / results.median(peer, workload) : Number.NaN;
      return { ratio, goal: speedTargets[workload], isMet: ratio >= speedTargets[workload] };
    });
    return table(this.#header('Steps a second'), [...speeds, ...ratios]);
  }

  arithmetic(): string {
    const { results, peakGigaflops } = this.benchmark;
    const rows = this.#rows(['cpu'], (name, workload) => {
      const gigaflops = (results.median(name, workload) * flopsOf(WORKLOADS[workload])) / 1e9;
      return `${format(gigaflops)} (${percent(gigaflops / peakGigaflops)})`;
    });
    return table(this.#header(`GFLOP/s (of a measured peak of ${format(peakGigaflops)})`), rows);
  }

  /** A figure of which less is better. The default engine is meant to need no more than any of `peers`. */
  cost(title: string, figure: keyof Measurement, peers: readonly ContenderName[], against: string): string {
    const { results, contenders } = this.benchmark;
    const figures = this.#rows(contenders, (name, workload) => format(results.median(name, workload, figure)));
    const ratios = this.#ratioRow(`hookstep over ${against} (at most)`, (workload) => {
      const theirs = peers.map((peer) => results.median(peer, workload, figure)).filter(Number.isFinite);
      const ratio = theirs.length > 0 ? results.median('cpu', workload, figure) / Math.min(...theirs) : Number.NaN;
      return { ratio, goal: 1, isMet: ratio <= 1 };
    });
    return table(this.#header(title), [...figures, ...ratios]);
  }

  /** Returns no row if no workload has a ratio. */
  #ratioRow(title: string, judge: (workload: WorkloadName) => { ratio: number; goal: number; isMet: boolean }): Row[] {
    const cells = this.benchmark.workloads
      .map(judge)
      .map(({ ratio, goal, isMet }) => (Number.isNaN(ratio) ? '–' : `${format(ratio)}× ${target(goal, isMet)}`));
    return cells.every((cell) => cell === '–') ? [] : [[title, ...cells]];
  }

  #header(title: string): Row {
    return [title, ...this.benchmark.workloads.map((name) => `\`${name}\``)];
  }

  #rows(names: readonly ContenderName[], cell: (name: ContenderName, workload: WorkloadName) => string): Row[] {
    const { results, contenders, workloads } = this.benchmark;
    return names
      .filter((name) => contenders.includes(name))
      .map((name) => [
        CONTENDERS[name].label,
        ...workloads.map((workload) => results.failure(name, workload) ?? cell(name, workload)),
      ]);
  }
}

/** The paragraphs, each a line or a table. */
export function report(benchmark: Benchmark): string[] {
  const tables = new Report(benchmark);
  const pythonPeers = PEERS.filter((name) => !name.startsWith('tfjs'));
  return [
    `Measured on ${availableParallelism()} cores (${PROCESSOR}, ${TARGET_LABELS[TARGET]}), with Node ${process.versions.node}.`,
    tables.headline(),
    tables.speeds(),
    tables.arithmetic(),
    tables.cost('Milliseconds to the end of the first step', 'firstStepMs', ['jax'], 'JAX'),
    tables.cost('Peak resident megabytes', 'peakMegabytes', pythonPeers, 'the smallest Python peer'),
  ].filter((paragraph) => paragraph !== '');
}
