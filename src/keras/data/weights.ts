// Class weights, which become sample weights on the host.
import type * as tf from '@tensorflow/tfjs';
import { DataError, InvalidArgumentError } from '../../runtime/errors.js';
import { rule } from '../../runtime/options.js';
import { type Feed, formatShape, Value } from '../../runtime/value.js';
import { listNames } from '../../runtime/wording.js';
import type { Table } from './batches.js';
import { columnName } from './columns.js';

/** The weight of each class, by its number. */
type ClassWeight = Readonly<Record<number, number>>;

/** For a model's only output, or for each output in a list or by name. */
export type ClassWeights = ClassWeight | readonly (ClassWeight | null)[] | Readonly<Record<string, ClassWeight>>;

const holdsOnly = (value: unknown, accepts: (item: unknown) => boolean): boolean =>
  typeof value === 'object' && value !== null && Object.values(value).every(accepts);
const isClassWeight = (value: unknown): value is ClassWeight => holdsOnly(value, Number.isFinite);

export const isClassWeights = rule(
  'a weight for each class, such as { 0: 1, 1: 5 }, or one such object for each output',
  (value) => isClassWeight(value) || holdsOnly(value, (item) => item === null || isClassWeight(item)),
);

/** Returns a function that multiplies the sample weights of matched columns by the weight of each row's class. */
export function classWeigher({ outputNames }: tf.LayersModel, given: ClassWeights = []): (columns: Table) => Table {
  const byOutput = splitByOutput(outputNames, given);
  return (columns) => {
    for (const [index, byClass] of byOutput.entries()) {
      if (!byClass) continue;
      const labels = columns[columnName('labels', index, byOutput.length)]!;
      const name = columnName('sampleWeight', index, byOutput.length);
      columns[name] = weigh(outputNames[index]!, labels, byClass, columns[name]);
    }
    return columns;
  };
}

function splitByOutput(names: readonly string[], given: ClassWeights): (ClassWeight | undefined)[] {
  const keys = Object.keys(given);
  if (keys.length === 0) return [];
  const isForOneOutput = isClassWeight(given);
  if (isForOneOutput && names.length === 1) return [given];
  const fits = Array.isArray(given) ? keys.length === names.length : keys.every((key) => names.includes(key));
  if (isForOneOutput || !fits) {
    throw new InvalidArgumentError(
      `"classWeight" must be a list with an entry for each of the outputs ${listNames(names)}, ` +
        `or an object with some of those names, but its keys are ${listNames(keys)}.`,
    );
  }
  return names.map((name, index) => Reflect.get(given, Array.isArray(given) ? index : name) ?? undefined);
}

function weigh(output: string, { shape, data }: Feed, byClass: ClassWeight, sampleWeights: Feed | undefined): Value {
  const [rows = 0, width = 1] = shape;
  if (shape.length > 2) {
    throw new DataError(
      `"classWeight" needs one class in each row, but the labels of "${output}" have shape ${formatShape(shape)}. ` +
        'Give "sampleWeight" instead.',
    );
  }
  const weights = new Float32Array(rows);
  for (let row = 0; row < rows; row++) {
    const label = width === 1 ? data[row]! : argMax(data.subarray(row * width, (row + 1) * width));
    const weight = byClass[label];
    if (weight === undefined) {
      throw new DataError(
        `The labels of "${output}" hold the class ${label}, which "classWeight" lacks. Give it a weight.`,
      );
    }
    weights[row] = weight * (sampleWeights?.data[row] ?? 1);
  }
  return new Value([rows], 'float32', weights);
}

function argMax(values: ArrayLike<number>): number {
  let best = 0;
  for (let index = 1; index < values.length; index++) if (values[index]! > values[best]!) best = index;
  return best;
}
