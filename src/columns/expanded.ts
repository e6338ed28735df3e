// Columns that expand one number into several inputs, from which a model can learn any curve. They are computed in the
// graph, so the host still hands over only the number.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { FeatureColumn, type NamedOptions } from './column.js';
import { areBoundaries, isScale, NumericColumn } from './numeric.js';

const isPlainNumber = rule(
  'a numeric column of one number, with no "flagMissing"',
  (value) => value instanceof NumericColumn && value.width === 1,
);

/** The options of {@link piecewiseLinear}. */
export interface PiecewiseLinearOptions extends NamedOptions {
  /** Two or more boundaries, in the units of the source column after its scaling. */
  readonly boundaries: readonly number[];
}

/** The column that {@link piecewiseLinear} returns. */
export class PiecewiseLinearColumn extends FeatureColumn {
  readonly width: number;
  readonly boundaries: readonly number[];

  constructor(
    readonly source: NumericColumn,
    { name = `${source.name}_piecewise`, boundaries }: PiecewiseLinearOptions,
  ) {
    super(name, source.keys, { type: 'piecewiseLinear', of: source.spec, options: { boundaries } });
    this.boundaries = boundaries.map(Math.fround);
    this.width = boundaries.length - 1;
  }
}

/**
 * One input for each interval between two boundaries, which rises from -1 to 1 as the value crosses that interval
 * (Gorishniy et al. 2022). With quantiles as boundaries, neither skew nor outliers matter. Two close ones make a step.
 *
 * @example
 * columns.piecewiseLinear(columns.numeric('income'), { boundaries: [0, 20_000, 50_000, 200_000] });
 */
export function piecewiseLinear(source: NumericColumn, options: PiecewiseLinearOptions): FeatureColumn {
  checkArgument('columns.piecewiseLinear: the source', source, isPlainNumber);
  checkOptions('columns.piecewiseLinear', options, { name: is.nonEmptyString, boundaries: is.required(areBoundaries) });
  const column = new PiecewiseLinearColumn(source, options);
  if (column.width > 0 && areBoundaries.accepts(column.boundaries) && column.boundaries.every(Number.isFinite))
    return column;
  throw new InvalidArgumentError(
    'columns.piecewiseLinear needs two or more "boundaries" that are finite and differ as float32.',
  );
}

/**
 * `values` has a column for each of `columns`. They are expanded together, so that a wide table takes only a few ops.
 */
export function expandPiecewise(values: tf.Tensor, columns: readonly PiecewiseLinearColumn[]): tf.Tensor {
  const pieces = columns.flatMap(({ boundaries }, column) =>
    boundaries.slice(1).map((high, index) => ({ column, low: boundaries[index]!, high })),
  );
  const repeated = tf.gather(
    values,
    tf.tensor1d(
      pieces.map(({ column }) => column),
      'int32',
    ),
    1,
  );
  const risen = tf.mul(
    tf.sub(
      repeated,
      pieces.map(({ low }) => low),
    ),
    pieces.map(({ low, high }) => 2 / (high - low)),
  );
  return tf.sub(tf.clipByValue(risen, 0, 2), 1);
}

/** The options of {@link periodic}. */
export interface PeriodicOptions extends NamedOptions {
  /** The length of one cycle, in the units of the source column after its scaling. */
  readonly period: number;
  /**
   * How many multiples of the cycle's frequency to include. More harmonics can fit a sharper curve. The default is 1.
   */
  readonly harmonics?: number | undefined;
  /** Rounds the value down to a whole number first, as for the weekday of a time in days. */
  readonly floor?: boolean | undefined;
}

/** The column that {@link periodic} returns. */
export class PeriodicColumn extends FeatureColumn {
  readonly width: number;

  constructor(
    readonly source: NumericColumn,
    readonly options: PeriodicOptions,
  ) {
    super(options.name ?? `${source.name}_periodic`, source.keys, {
      type: 'periodic',
      of: source.spec,
      options: { ...options },
    });
    this.width = 2 * (options.harmonics ?? 1);
  }

  /** `values` is `[examples, 1]`. */
  expand(values: tf.Tensor): tf.Tensor {
    const { period, harmonics = 1, floor } = this.options;
    const position = floor ? tf.floor(values) : values;
    // Whole cycles are taken off first, as the sine of a large float32 has few correct digits.
    const inCycle = tf.sub(position, tf.mul(tf.floor(tf.div(position, period)), period));
    const angles = tf.mul(
      inCycle,
      Array.from({ length: harmonics }, (_, index) => (2 * Math.PI * (index + 1)) / period),
    );
    return tf.concat([tf.sin(angles), tf.cos(angles)], 1);
  }
}

/**
 * The sines and then the cosines of a value's position in a cycle, such as the hour of a day or a wind's direction.
 *
 * @example
 * columns.periodic(columns.numeric('hour'), { period: 24, harmonics: 4 });
 */
export function periodic(source: NumericColumn, options: PeriodicOptions): FeatureColumn {
  checkArgument('columns.periodic: the source', source, isPlainNumber);
  checkOptions('columns.periodic', options, {
    name: is.nonEmptyString,
    period: is.required(isScale),
    harmonics: is.positiveInteger,
    floor: is.boolean,
  });
  return new PeriodicColumn(source, { ...options });
}
