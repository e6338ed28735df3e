// The outcomes of repeated runs, and their medians.
import type { Measurement } from './contenders/stopwatch.js';
import type { Outcome } from './contenders.js';

export class Results {
  readonly #outcomes = new Map<string, Outcome[]>();

  add(row: string, column: string, outcome: Outcome): void {
    this.#outcomes.set(`${row} ${column}`, [...this.#of(row, column), outcome]);
  }

  /** Why a run gave no measurement, if one gave none. */
  failure(row: string, column: string): string | undefined {
    return this.#of(row, column).find((outcome) => typeof outcome === 'string');
  }

  /** NaN when nothing was measured. */
  median(row: string, column: string, figure: keyof Measurement = 'stepsPerSecond'): number {
    const sorted = this.#sorted(row, column, figure);
    const middle = (sorted.length - 1) / 2;
    return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
  }

  /** Half the range of the speeds, as a part of their median. */
  spread(row: string, column: string): number {
    const sorted = this.#sorted(row, column, 'stepsPerSecond');
    return (sorted.at(-1)! - sorted[0]!) / 2 / this.median(row, column);
  }

  #of(row: string, column: string): Outcome[] {
    return this.#outcomes.get(`${row} ${column}`) ?? [];
  }

  #sorted(row: string, column: string, figure: keyof Measurement): number[] {
    const figures = this.#of(row, column).flatMap((outcome) => (typeof outcome === 'string' ? [] : outcome[figure]));
    return figures.sort((a, b) => a - b);
  }
}
