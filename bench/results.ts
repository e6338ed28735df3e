// The outcomes of repeated runs, and their medians.
import type { Measurement } from './contenders/stopwatch.js';
import type { ContenderName, Outcome } from './contenders.js';
import type { WorkloadName } from './specs.js';

/** NaN when there are no figures. */
export function median(figures: readonly number[]): number {
  const sorted = figures.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

/** Half the range of the figures, as a fraction of their median. */
export function spread(figures: readonly number[]): number {
  return (Math.max(...figures) - Math.min(...figures)) / 2 / median(figures);
}

export class Results {
  readonly #outcomes = new Map<string, Outcome[]>();

  add(contender: ContenderName, workload: WorkloadName, outcome: Outcome): void {
    this.#outcomes.set(`${contender} ${workload}`, [...this.#of(contender, workload), outcome]);
  }

  /** Why a run gave no measurement, if one gave none. */
  failure(contender: ContenderName, workload: WorkloadName): Exclude<Outcome, Measurement> | undefined {
    return this.#of(contender, workload).find((outcome) => typeof outcome === 'string');
  }

  median(contender: ContenderName, workload: WorkloadName, figure: keyof Measurement = 'stepsPerSecond'): number {
    return median(this.figures(contender, workload, figure));
  }

  /** Of those that gave a measurement, the one with the most steps a second. */
  fastest(contenders: readonly ContenderName[], workload: WorkloadName): ContenderName | undefined {
    const measured = contenders.filter((name) => Number.isFinite(this.median(name, workload)));
    return measured.toSorted((a, b) => this.median(b, workload) - this.median(a, workload))[0];
  }

  /** One figure for each run that gave a measurement. */
  figures(contender: ContenderName, workload: WorkloadName, figure: keyof Measurement): number[] {
    return this.#of(contender, workload).flatMap((outcome) => (typeof outcome === 'string' ? [] : outcome[figure]));
  }

  #of(contender: ContenderName, workload: WorkloadName): Outcome[] {
    return this.#outcomes.get(`${contender} ${workload}`) ?? [];
  }
}
