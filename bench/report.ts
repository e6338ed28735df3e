// The results as Markdown, as they stand under "Results" in docs/performance.md.
import { availableParallelism, cpus } from 'node:os';
import type { Measurement } from './contenders/stopwatch.js';
import { CONTENDERS, type ContenderName } from './contenders.js';
import type { HookCost } from './hook-costs.js';
import { format, type Row, table } from './markdown.js';
import { TIME_LIMIT_SECS } from './processes.js';
import { median, type Results, spread } from './results.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

export interface Benchmark {
  readonly results: Results;
  readonly contenders: readonly ContenderName[];
  readonly workloads: readonly WorkloadName[];
  readonly peakGigaflops: number;
  readonly hookCosts: readonly HookCost[];
}

type Figure = keyof Measurement;

/** How many times as fast as the better of some peers each of ours is meant to be. */
interface SpeedTarget {
  readonly ours: readonly ContenderName[];
  readonly peers: readonly ContenderName[];
  readonly against: string;
  readonly times: Readonly<Record<WorkloadName, number>>;
}

const ON_WASM = ['wasm', 'fit'] as const;

const SPEED_TARGETS: readonly SpeedTarget[] = [
  {
    ours: ON_WASM,
    peers: ['tf-estimator'],
    against: '`tf.estimator`',
    times: { iris: 20, mlp: 0.7, cnn: 1, recsys: 2, lstm: 1.5 },
  },
  {
    ours: ON_WASM,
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

/** Three slow steps give a measurement. So a run that gave none, with half of its time left for them, is slower than this. */
const TOO_SLOW_SPEED = 3 / (TIME_LIMIT_SECS / 2);

const percent = (part: number): string => `${Math.round(100 * part)}%`;
const withSpread = (figures: readonly number[], unit = ''): string =>
  `${format(median(figures))}${unit} ±${percent(spread(figures))}`;
const target = (times: number, isMet: boolean): string => `(${isMet ? '' : '**missed:** '}${times}×)`;

class Report {
  constructor(private readonly benchmark: Benchmark) {}

  speeds(): string {
    const { results, contenders } = this.benchmark;
    const cell = (name: ContenderName, workload: WorkloadName) =>
      withSpread(results.figures(name, workload, 'stepsPerSecond'));
    return table(this.#header('Steps a second'), this.#rows(contenders, cell));
  }

  speedRatios(): string {
    const rows = SPEED_TARGETS.filter(({ peers }) => this.#ran(peers).length > 0).flatMap((goal) =>
      this.#rows(goal.ours, (name, workload) => this.#speedRatio(goal, name, workload), `, over ${goal.against}`),
    );
    return table(this.#header('Ratio (target)'), rows);
  }

  arithmetic(): string {
    const { peakGigaflops } = this.benchmark;
    const rows = this.#rows(['wasm'], (name, workload) => {
      const gigaflops = (this.#median(name, workload, 'stepsPerSecond') * WORKLOADS[workload].flops) / 1e9;
      return `${format(gigaflops)} (${percent(gigaflops / peakGigaflops)})`;
    });
    return table(this.#header(`GFLOP/s (of a SIMD peak of ${format(peakGigaflops)})`), rows);
  }

  hooks(): string {
    const rows = this.benchmark.hookCosts.map(({ title, ratios, target: least }) => [
      title,
      `${withSpread(ratios, '×')} ${target(least, median(ratios) >= least)}`,
    ]);
    return table(['Hooks that fetch the loss, on `iris`', 'Ratio of speeds (target)'], rows);
  }

  /** A figure of which less is better. On `wasm` it is meant to be at most `most` times that of `tf.estimator`. */
  cost(title: string, figure: Figure, most: number): string {
    const { contenders } = this.benchmark;
    const figures = this.#rows(contenders, (name, workload) => format(this.#median(name, workload, figure)));
    const ratio = (name: ContenderName, workload: WorkloadName): string => {
      const times = this.#median(name, workload, figure) / this.#median('tf-estimator', workload, figure);
      return `${format(times)}× ${target(most, times <= most)}`;
    };
    const ratios = contenders.includes('tf-estimator')
      ? this.#rows(ON_WASM, ratio, ', over `tf.estimator` (at most)')
      : [];
    return table(this.#header(title), [...figures, ...ratios]);
  }

  #speedRatio({ peers, times }: SpeedTarget, name: ContenderName, workload: WorkloadName): string {
    const speedOf = (contender: ContenderName): number => this.#median(contender, workload, 'stepsPerSecond');
    const measured = peers.map(speedOf).filter(Number.isFinite);
    const isBound = measured.length === 0;
    if (isBound && !peers.some((peer) => this.benchmark.results.failure(peer, workload) === 'too slow')) return '–';
    const ratio = speedOf(name) / (isBound ? TOO_SLOW_SPEED : Math.max(...measured));
    return `${isBound ? 'over ' : ''}${format(ratio)}× ${target(times[workload], ratio >= times[workload])}`;
  }

  #median(name: ContenderName, workload: WorkloadName, figure: Figure): number {
    return median(this.benchmark.results.figures(name, workload, figure));
  }

  #ran(names: readonly ContenderName[]): ContenderName[] {
    return names.filter((name) => this.benchmark.contenders.includes(name));
  }

  #header(title: string): Row {
    return [title, ...this.benchmark.workloads.map((name) => `\`${name}\``)];
  }

  #rows(
    names: readonly ContenderName[],
    cell: (name: ContenderName, workload: WorkloadName) => string,
    suffix = '',
  ): Row[] {
    const { results, workloads } = this.benchmark;
    return this.#ran(names).map((name) => [
      CONTENDERS[name].label + suffix,
      ...workloads.map((workload) => results.failure(name, workload) ?? cell(name, workload)),
    ]);
  }
}

/** The paragraphs, each a line or a table. */
export function report(benchmark: Benchmark): string[] {
  const tables = new Report(benchmark);
  return [
    `Measured on ${availableParallelism()} cores (${cpus()[0]?.model.trim()}), with Node ${process.versions.node}.`,
    tables.speeds(),
    tables.speedRatios(),
    tables.arithmetic(),
    tables.hooks(),
    tables.cost('Milliseconds to the end of the first step', 'firstStepMs', 1),
    tables.cost('Peak resident megabytes', 'peakMegabytes', 0.5),
  ].filter((paragraph) => paragraph !== '');
}
