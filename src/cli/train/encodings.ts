// Chooses how each number and date is encoded: a scale that is robust to outliers, and the boundaries, cycles and codes along
// which the label changes. All of it comes from the training rows alone.

import { clamp } from '../../runtime/numbers.js';
import { CYCLES } from '../model.js';
import { MONTH_PART_NAMES, MONTH_PARTS } from '../month.js';
import type { Cycle, MonthPart, NumericFeature } from '../recipe.js';
import { groupsOf, isJagged } from './codes.js';
import { type Cut, type Findings, type Fit, findCuts } from './cuts.js';
import { isInformative } from './free-text.js';
import {
  countCategories,
  hasCategories,
  type LoadedColumn,
  scaleOf,
  type UsedColumn,
  valuesAt,
} from './loaded-table.js';
import { fencesOf, type Range } from './outliers.js';

/** The search for cuts reads about this many cells, within these bounds on the rows. */
const SAMPLE = { cells: 500_000, fewestRows: 2000, mostRows: 20_000 };
/** A column gets a piece between quantiles for each of its cuts, within bounds, and a step at each of the strongest. */
const PIECES = { fewest: 2, most: 48, mostPerRootOfRows: 0.5, mostSteps: 4, leastGainOfStep: 0.002 };
/** A number this many deviations from 0 would lose too many of its digits in float32. */
const FAR_DEVIATIONS = 10_000;
const MOST_TARGET_CLASSES = 5;
const CYCLE_NAMES = Object.keys(CYCLES) as Cycle[];
const MINUTES_PER_DAY = 1440;
/** Within fewer days than this, a day of the month says little more than the date does. */
const LEAST_SPAN_FOR_MONTHS = 85;
/** Each search may uncover codes that stronger ones hid in the search before. */
const MOST_SEARCHES = 3;

const sortedValues = (column: LoadedColumn, rows: Int32Array): Float64Array =>
  valuesAt(column, rows)
    .filter((value) => !Number.isNaN(value))
    .sort();

/** The targets for the trees: the clipped label, or an indicator for each of the commonest classes. */
function targetsOf(label: LoadedColumn, rows: Int32Array): Float64Array[] {
  const values = valuesAt(label, rows);
  if (!hasCategories(label)) {
    const fences = fencesOf(values.toSorted());
    return [values.map((value) => clamp(value, ...fences))];
  }
  const counts = countCategories(label, rows);
  const classes = [...counts.keys()].filter((id) => counts[id]! > 0).sort((a, b) => counts[b]! - counts[a]!);
  return classes
    .slice(0, classes.length === 2 ? 1 : MOST_TARGET_CLASSES)
    .map((id) => values.map((value) => Number(value === id)));
}

/** Encodes a category as a number that a tree can split: the mean target of its earlier rows. */
function meansSoFar(ids: Float64Array, target: Float64Array): Float64Array {
  const unseen = { sum: scaleOf(target).mean, count: 1 };
  const totals = new Map<number, typeof unseen>();
  return ids.map((id, row) => {
    const { sum, count } = totals.get(id) ?? unseen;
    totals.set(id, { sum: sum + target[row]!, count: count + 1 });
    return sum / count;
  });
}

/** The position is in whole minutes, so that one hour has exactly the same position on every day. */
function positionIn(cycle: Cycle, days: number): number {
  const { period, floor } = CYCLES[cycle];
  const time = floor ? Math.floor(days) : days;
  return Math.round((time - period * Math.floor(time / period)) * MINUTES_PER_DAY);
}

const stepsAmong = (cuts: readonly Cut[]): Cut[] => cuts.filter(({ gain }) => gain > PIECES.leastGainOfStep);
const ascending = (values: readonly number[]): number[] => [...new Set(values)].sort((a, b) => a - b);

/** Something about a column that the trees may split. */
type Aspect = 'value' | Cycle | MonthPart | 'isMissing';

/** A useless input still shifts the others' cuts, so these are dropped unless a cut on them has a large gain. */
const ON_TRIAL: readonly Aspect[] = ['day', 'daysLeft', 'isMissing'];

/** One column of numbers or dates, while its encoding is being chosen. */
class NumberEncoding {
  /** The trees' inputs, with a value for each row of the sample. The `value` of codes is their mean target. */
  readonly inputs = new Map<Aspect, Float64Array>();
  /** The values in the sample, with their gaps. */
  readonly #values: Float64Array;
  #isCodes = false;
  readonly #sorted: Float64Array;
  readonly #fences: Range;
  readonly #scale: { readonly mean: number; readonly std: number };

  constructor(
    private readonly feature: NumericFeature,
    column: LoadedColumn,
    trainRows: Int32Array,
    sample: Int32Array,
  ) {
    this.#sorted = sortedValues(column, trainRows);
    this.#fences = fencesOf(this.#sorted);
    this.#scale = scaleOf(this.#sorted.map((value) => clamp(value, ...this.#fences)));
    this.#values = valuesAt(column, sample);
    const values = this.#values.map((value) => (Number.isNaN(value) ? this.#scale.mean : value));
    this.inputs.set('value', values);
    const span = feature.cells === 'date' ? this.#sorted.at(-1)! - this.#sorted[0]! : 0;
    for (const cycle of CYCLE_NAMES.filter((each) => span >= CYCLES[each].leastSpan)) {
      const positions = values.map((days) => positionIn(cycle, days));
      this.inputs.set(cycle, positions);
    }
    if (span >= LEAST_SPAN_FOR_MONTHS) {
      for (const part of MONTH_PART_NAMES) this.inputs.set(part, values.map(MONTH_PARTS[part].onHost));
    }
    if (feature.hasGaps)
      this.inputs.set(
        'isMissing',
        this.#values.map((value) => Number(Number.isNaN(value))),
      );
  }

  /** Changes the inputs by what a search has found, and returns whether there was a change. */
  revise({ cuts, fits }: Findings, target: Float64Array): boolean {
    const unused = ON_TRIAL.filter(
      (aspect) => this.inputs.has(aspect) && stepsAmong(this.#cutsOf(aspect, cuts)).length === 0,
    );
    for (const aspect of unused) this.inputs.delete(aspect);
    if (this.#isCodes || !this.#looksLikeCodes(fits)) return unused.length > 0;
    this.#isCodes = true;
    this.inputs.set('value', meansSoFar(this.#values, target));
    return true;
  }

  #cutsOf(aspect: Aspect, cuts: Findings['cuts']): readonly Cut[] {
    const input = this.inputs.get(aspect);
    return input ? cuts.get(input)! : [];
  }

  /** Whether the label, less the effects of the other columns, is jagged along this one. */
  #looksLikeCodes(fits: readonly Fit[]): boolean {
    const groups = this.feature.cells === 'number' ? groupsOf(this.#values) : undefined;
    if (!groups) return false;
    return fits.some(({ residuals, effects }) => {
      const own = effects.get(this.inputs.get('value')!);
      return isJagged(groups, (row) => residuals[row]! + (own?.[row] ?? 0));
    });
  }

  /**
   * Builds the feature from the cuts of each input. A linear model gets no pieces, and is clipped only if there are
   * outliers.
   */
  finish(cuts: Findings['cuts'], isLinear: boolean): NumericFeature {
    const { mean, std } = this.#scale;
    const scaled = (value: number) => Math.fround((clamp(value, ...this.#fences) - mean) / std);
    const [low, high] = this.#fences.map(scaled) as [number, number];
    const hasOutliers = this.#sorted[0]! < this.#fences[0] || this.#sorted.at(-1)! > this.#fences[1];
    const origin = Math.abs(mean) > FAR_DEVIATIONS * std ? Math.floor(mean) : undefined;
    const boundaries = ascending(
      this.#boundaries(isLinear || this.#isCodes ? [] : this.#cutsOf('value', cuts)).map(scaled),
    );
    const cycles = CYCLE_NAMES.filter((cycle) => this.#cutsOf(cycle, cuts).length > 0);
    const inMonth = MONTH_PART_NAMES.flatMap((part) => {
      const steps = stepsAmong(this.#cutsOf(part, cuts));
      return steps.length > 0 ? [[part, ascending(steps.flatMap(({ below, above }) => [below, above]))]] : [];
    });
    return {
      ...this.feature,
      origin,
      mean: mean - (origin ?? 0),
      std,
      clip: low < high && (hasOutliers || !isLinear) ? [low, high] : undefined,
      boundaries: boundaries.length > 2 ? boundaries : undefined,
      cycles: cycles.length > 0 ? cycles : undefined,
      inMonth: inMonth.length > 0 ? Object.fromEntries(inMonth) : undefined,
      codes: this.#isCodes ? [...new Set(this.#sorted)].map((code) => code - (origin ?? 0)) : undefined,
    };
  }

  #boundaries(cuts: readonly Cut[]): number[] {
    if (cuts.length === 0) return [];
    const sorted = this.#sorted;
    const most = Math.min(PIECES.most, PIECES.mostPerRootOfRows * Math.sqrt(sorted.length));
    const count = Math.max(1, Math.round(Math.min(PIECES.fewest + cuts.length, most)));
    const quantiles = Array.from(
      { length: count + 1 },
      (_, index) => sorted[Math.round((index / count) * (sorted.length - 1))]!,
    );
    const steps = stepsAmong(cuts).slice(0, PIECES.mostSteps);
    // Outliers get a piece of their own, so that they do not bend the curve of the other values.
    const inliers = sorted.filter((value) => clamp(value, ...this.#fences) === value);
    return [inliers[0]!, inliers.at(-1)!, ...quantiles, ...steps.flatMap(({ below, above }) => [below, above])];
  }
}

/** Searches until the inputs are settled. The effects of codes would otherwise count as noise. */
function search(numbers: readonly NumberEncoding[], categories: Float64Array[], targets: Float64Array[]): Findings {
  for (let count = 1; ; count++) {
    const findings = findCuts([...numbers.flatMap(({ inputs }) => [...inputs.values()]), ...categories], targets);
    if (count === MOST_SEARCHES) return findings;
    const revised = numbers.filter((each) => each.revise(findings, targets[0]!));
    if (revised.length === 0) return findings;
  }
}

export interface Encodings {
  /** The columns, each with its finished feature. */
  readonly encoded: readonly UsedColumn[];
  /** The columns of free text that seem to say nothing about the label. */
  readonly uninformative: ReadonlySet<LoadedColumn>;
  /** The share of the label's variance that seems to be noise. The first version did not estimate it. */
  readonly noiseShare?: number;
}

/** `trainRows` are in random order. */
export function chooseEncodings(
  used: readonly UsedColumn[],
  label: LoadedColumn,
  trainRows: Int32Array,
  isLinear: boolean,
): Encodings {
  const sample = trainRows.subarray(0, clamp(SAMPLE.cells / used.length, SAMPLE.fewestRows, SAMPLE.mostRows));
  const targets = targetsOf(label, sample);
  const encodings = used.map(({ feature, column }) =>
    feature.kind === 'numeric' ? new NumberEncoding(feature, column, trainRows, sample) : undefined,
  );
  // The trees get the categories too, so that the variance that they explain is not counted as noise.
  const categories = used
    .filter(({ feature }) => feature.kind === 'categorical')
    .map(({ column }) => meansSoFar(valuesAt(column, sample), targets[0]!));
  const numbers = encodings.filter((each) => each !== undefined);
  const { cuts, fits } = search(numbers, categories, targets);
  const residuals = fits.map((fit) => fit.residuals);
  const encoded = used.map(({ column, feature }, index) => ({
    column,
    feature: encodings[index]?.finish(cuts, isLinear) ?? feature,
  }));
  const isUninformative = ({ column, feature }: UsedColumn) =>
    feature.kind === 'words' && hasCategories(column) && !isInformative(feature, column, sample, residuals);
  const uninformative = used.filter(isUninformative).map(({ column }) => column);
  return {
    encoded,
    // The text is kept if there is nothing else to learn from.
    uninformative: new Set(uninformative.length < used.length ? uninformative : []),
    noiseShare:
      residuals.reduce((sum, each) => each.reduce((total, value) => total + value ** 2, sum), 0) /
      (residuals.length * sample.length),
  };
}
