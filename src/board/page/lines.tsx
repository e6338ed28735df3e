// How the lines of a chart are told apart: the colour is the run's, and the pattern that of training or an evaluation.
import type { JSX } from 'preact';
import type { ChartData, Line } from './api.js';
import { colorOf, type Run } from './dashboard.js';
import { Name } from './parts.js';

const PATTERNS = ['solid', 'dashed', 'dotted'] as const;

export interface NamedLine extends Line {
  readonly id: string;
  readonly label: string;
  readonly hasFault: boolean;
  readonly style: ReturnType<typeof colorOf>;
  readonly pattern: (typeof PATTERNS)[number];
}

/** Leaves out the lines of runs that were unticked while the answer was on its way. */
export function nameLines({ lines, faults }: ChartData, ticked: readonly Run[]): NamedLine[] {
  const runs = new Map(ticked.map((run) => [run.name, run]));
  const sources = [...new Set(lines.map(({ evaluation }) => evaluation ?? ''))].sort();
  return lines.flatMap((line) => {
    const run = runs.get(line.run);
    if (!run) return [];
    const { evaluation = '' } = line;
    return {
      ...line,
      id: JSON.stringify([line.run, evaluation]),
      label: `${run.label} ${evaluation}`.trim(),
      hasFault: faults.some((fault) => fault.run === line.run),
      style: colorOf(run),
      pattern: PATTERNS[sources.indexOf(evaluation) % PATTERNS.length]!,
    };
  });
}

export const LineKey = ({ line }: { line: NamedLine }): JSX.Element => (
  <span class="key" style={{ ...line.style, '--pattern': line.pattern }}>
    <Name text={line.label} />
  </span>
);

/** The path of an SVG line through the points. One that has no position, such as 0 on a log scale, is skipped. */
export function pathThrough(xs: readonly number[], ys: readonly number[]): string {
  const points = xs.flatMap((x, index) =>
    Number.isFinite(ys[index]) ? `${x.toFixed(1)} ${ys[index]!.toFixed(1)}` : [],
  );
  // A single point is drawn as a line of no length, whose round ends make a dot.
  return points.length === 0 ? '' : `M${points.join('L')}${points.length === 1 ? 'h0' : ''}`;
}
