// Matches a user's data to a model's inputs and outputs, and refuses what does not fit before any step sees it.
import type * as tf from '@tensorflow/tfjs';
import type { Batch, Column } from '../../data/batch.js';
import { DataError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { type Feed, formatShape, type Shape, sameShape, Value } from '../../runtime/value.js';
import { listNames } from '../../runtime/wording.js';
import { makesMask } from '../../trace/layers/masks.js';
import { inputsOf, type Port, type ScoredOutput, scoredOutputsOf } from '../model/compiled-model.js';

/**
 * `features` for a model's only input, and otherwise `features/0`, `features/1` and so on. Hooks fetch them by these
 * names.
 */
export function columnName(kind: string, index: number, count: number): string {
  return count === 1 ? kind : `${kind}/${index}`;
}

export const hasSparseLabels = ({ lossName }: ScoredOutput): boolean => lossName === 'sparseCategoricalCrossentropy';

/** The column that `batch` has for a port, by its index or by its name. */
function find(batch: Batch, kind: string, ports: readonly Port[], index: number): Column | undefined {
  return (ports.length === 1 && batch[kind]) || (batch[`${kind}/${index}`] ?? batch[`${kind}/${ports[index]!.name}`]);
}

/**
 * Returns the shape `given` as the model takes it, or `undefined` if it does not fit. A last axis of length 1 may be
 * left out, as in a plain list of numbers.
 */
function fitted(given: Shape, expected: Port['shape']): Shape | undefined {
  const lacksLastAxis = given.length === expected.length - 1 && (given.length === 1 || expected.at(-1) === 1);
  const shape = lacksLastAxis ? [...given, 1] : given;
  const fitsAlong = (length: number, axis: number): boolean => axis === 0 || length === (expected[axis] ?? length);
  return shape.length === expected.length && shape.every(fitsAlong) ? shape : undefined;
}

/** The usual label for a masked time step. */
const PADDING_LABEL = -1;

/** What the columns are: features alone, whole arrays with labels, or a dataset's batches with labels. */
type DataKind = 'unlabelled' | 'arrays' | 'batches';

export class ColumnMatcher {
  readonly #inputs: readonly Port[];
  readonly #outputs: readonly ScoredOutput[];
  readonly #warned = new Set<ScoredOutput>();
  readonly #hasMask: boolean;
  #columnCount: number | undefined;

  /** `source` names the data in messages: `the training data`. */
  constructor(
    model: tf.LayersModel,
    readonly source: string,
    readonly kind: DataKind,
  ) {
    this.#inputs = inputsOf(model);
    this.#outputs = kind === 'unlabelled' ? [] : scoredOutputsOf(model);
    this.#hasMask = makesMask(model);
  }

  /** Takes the columns of `features`, `labels` and `sampleWeight`, and returns them under {@link columnName}s. */
  match(batch: Batch): Record<string, Feed> {
    const [inputs, outputs] = [this.#inputs, this.#outputs];
    const columns: Record<string, Feed> = {};
    let first: { readonly label: string; readonly shape: Shape } | undefined;
    const admit = (name: string, label: string, column: Feed): void => {
      first ??= { label, shape: column.shape };
      if (column.shape[0] !== first.shape[0]) {
        this.#refuse(
          `there are ${column.shape[0] ?? 0} rows in ${label} (shape ${formatShape(column.shape)}), ` +
            `but ${first.shape[0]} in ${first.label} (shape ${formatShape(first.shape)}).`,
        );
      }
      columns[name] = column;
    };

    for (const [index, { name, shape }] of inputs.entries()) {
      const label = `the input "${name}"`;
      const column = this.#shaped(label, this.#required(batch, 'features', inputs, index), shape);
      admit(columnName('features', index, inputs.length), label, column);
    }
    for (const [index, { name }] of outputs.entries()) {
      const label = `the labels of "${name}"`;
      admit(columnName('labels', index, outputs.length), label, this.#labels(label, batch, index));
      const weights = batch.sampleWeight ?? find(batch, 'sampleWeight', outputs, index);
      if (!weights) continue;
      const weightsLabel = `the sample weights of "${name}"`;
      admit(columnName('sampleWeight', index, outputs.length), weightsLabel, this.#weights(weightsLabel, weights));
    }
    if (outputs.length > 0) this.#refuseStrayWeights(batch);
    const count = Object.keys(columns).length;
    this.#columnCount ??= count;
    if (count === this.#columnCount) return columns;
    return this.#refuse('only some batches have a "sampleWeight". Give it to all or to none.');
  }

  #required(batch: Batch, kind: 'features' | 'labels', ports: readonly Port[], index: number): Column {
    const column = find(batch, kind, ports, index);
    const hasOneTooMany = `${kind}/${ports.length}` in batch;
    if (column && !hasOneTooMany) return column;
    const names = listNames(ports.map(({ name }) => name));
    const [what, key] = kind === 'features' ? ['input', 'xs'] : ['output', 'ys'];
    return this.#refuse(
      `the model needs ${kind} (or ${key}) for ${ports.length === 1 ? `one ${what}` : `${ports.length} ${what}s`}, ` +
        `${names}, but the columns are ${listNames(Object.keys(batch))}. Give a tensor for each, in a list or by name.`,
    );
  }

  #labels(label: string, batch: Batch, index: number): Feed {
    const output = this.#outputs[index]!;
    const { lossName, shape } = output;
    const given = this.#required(batch, 'labels', this.#outputs, index);
    // As in TF.js, a dataset may hand a user's own loss labels of any shape, such as class numbers for logits.
    const isLeftToLoss = this.kind === 'batches' && output.hasOwnLoss && !fitted(given.shape, shape);
    if (isLeftToLoss) return this.#numbers(label, given);
    const classes = shape.at(-1);
    const lowest = this.#hasMask && shape.length > 2 ? PADDING_LABEL : 0;
    if (hasSparseLabels(output)) {
      const labels = this.#shaped(label, given, shape.with(-1, 1), ' One-hot rows need "categoricalCrossentropy".');
      const stray = labels.data.find((id) => !(Number.isInteger(id) && id >= lowest && id < (classes ?? Infinity)));
      if (stray === undefined) return labels;
      const range = classes
        ? `has shape ${formatShape(shape)}, so its classes are 0 to ${classes - 1}`
        : 'takes classes';
      this.#refuse(`${label} hold ${stray}, but that output ${range}.`);
    }
    const isCategorical = lossName === 'categoricalCrossentropy';
    if (isCategorical && classes === 1) {
      this.#refuse(
        `"${output.name}" has one unit, which "categoricalCrossentropy" cannot train. Use "binaryCrossentropy".`,
      );
    }
    const hint = isCategorical ? ' Class numbers need "sparseCategoricalCrossentropy", or tf.oneHot.' : '';
    const labels = this.#shaped(label, given, shape, hint);
    const stray =
      lossName === 'binaryCrossentropy'
        ? labels.data.find((share) => (share < 0 && share !== lowest) || share > 1)
        : undefined;
    if (stray !== undefined && !this.#warned.has(output)) {
      this.#warned.add(output);
      log.warn(`In ${this.source}, ${label} hold ${stray}, but "binaryCrossentropy" expects labels from 0 to 1.`);
    }
    return labels;
  }

  #weights(label: string, given: Column): Feed {
    const { shape, data } = this.#numbers(label, given);
    const stray = data.find((weight) => !Number.isFinite(weight));
    if (stray !== undefined) this.#refuse(`${label} hold ${stray}. A weight must be a finite number.`);
    const isColumnVector = shape.length > 1 && shape.at(-1) === 1;
    return new Value(isColumnVector ? shape.slice(0, -1) : shape, 'float32', Float32Array.from(data));
  }

  /** Weights for a misspelt output would otherwise be silently ignored. */
  #refuseStrayWeights(batch: Batch): void {
    for (const path in batch) {
      if (!path.startsWith('sampleWeight/')) continue;
      const names = this.#outputs.map(({ name }) => name);
      if (names.some((name, index) => path === `sampleWeight/${name}` || path === `sampleWeight/${index}`)) continue;
      this.#refuse(`"${path}" is for none of the model's outputs, which are ${listNames(names)}.`);
    }
  }

  #shaped(label: string, given: Column, expected: Port['shape'], hint = ''): Feed {
    const column = this.#numbers(label, given);
    if (column.shape[0] === 0) this.#refuse(`there are no rows in ${label}. The data is empty.`);
    const shape = fitted(column.shape, expected);
    if (shape) return shape === column.shape ? column : new Value(shape, column.dtype, column.data);
    const isOneRow = !hint && sameShape(column.shape, expected.slice(1) as number[]);
    const remedy = isOneRow ? ' That is one row: put it in a list, or call batch() on a dataset.' : hint;
    return this.#refuse(
      `${label} must have shape ${formatShape(expected)}, but got ${formatShape(column.shape)}.${remedy}`,
    );
  }

  #numbers(label: string, column: Column): Feed {
    return column.dtype === 'string'
      ? this.#refuse(`${label} must be numbers, but got strings. Encode them first.`)
      : column;
  }

  #refuse(problem: string): never {
    throw new DataError(`In ${this.source}, ${problem}`);
  }
}
