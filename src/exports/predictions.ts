// What a model function may predict, and how a batch of it becomes rows of plain values.
import type { Rank, Tensor } from '@tensorflow/tfjs';
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is, rule } from '../runtime/options.js';
import { formatShape, type NestedNumbers, nest, sizeOf, type Value } from '../runtime/value.js';
import { isHandle, isTensor } from '../trace/handles.js';

/** A prediction of strings, made by {@link lookUp}. The graph computes ids, and the host looks them up. */
export class VocabularyLookup<Ids extends Tensor = Tensor> {
  readonly vocabulary: readonly string[];
  readonly ids: Ids;

  /** @internal */
  constructor(vocabulary: readonly string[], ids: Ids) {
    this.vocabulary = vocabulary;
    this.ids = ids;
  }
}

/**
 * Predicts the words of `vocabulary` at `ids`. A model function's `predictions` accept it in place of a tensor.
 *
 * @example
 * const predictions = { species: lookUp(['Adelie', 'Gentoo'], logits.argMax(1)) };
 */
export function lookUp<Ids extends Tensor>(vocabulary: readonly string[], ids: Ids): VocabularyLookup<Ids> {
  checkArgument('lookUp: the vocabulary', vocabulary, is.listOf(is.string));
  checkArgument('lookUp: the ids', ids, isTensor);
  return new VocabularyLookup(vocabulary, ids);
}

/** One tensor, or several by name. Axis 0 of each is the batch axis. */
export type Predictions = Tensor | VocabularyLookup | { readonly [key: string]: Tensor | VocabularyLookup };

/** One example's value of one prediction: a number, a string, or nested lists of them. */
export type PredictionValue = number | string | PredictionValue[];

type Cell<T extends Tensor, Element, Otherwise> = [T['rankType']] extends [Rank.R1]
  ? Element
  : [T['rankType']] extends [Rank.R2]
    ? Element[]
    : Otherwise;

/** One example's predictions. A tensor whose rank is in its type gives a number or a list; others give either. */
export type PredictionRow<P> =
  P extends VocabularyLookup<infer Ids>
    ? Cell<Ids, string, PredictionValue>
    : P extends Tensor
      ? Cell<P, number, NestedNumbers>
      : { -readonly [Key in keyof P]: PredictionRow<P[Key]> };

/** The predictions of a whole batch, as lists with an entry for each example. */
export type PredictionBatch<P> = P extends VocabularyLookup | Tensor
  ? PredictionRow<P>[]
  : { -readonly [Key in keyof P]: PredictionRow<P[Key]>[] };

/** Where one predicted tensor goes in a row. Without a `key` it is the whole row. */
export type Output = { readonly key?: string | undefined; readonly vocabulary?: readonly string[] | undefined };

export interface PredictedTensor extends Output {
  readonly tensor: Tensor;
}

const isPrediction = (value: unknown): value is Tensor | VocabularyLookup =>
  isHandle(value) || value instanceof VocabularyLookup;

export const isPredictions = rule(
  'a tensor, or an object of one or more tensors',
  (value) =>
    isPrediction(value) ||
    (is.object.accepts(value) &&
      Object.keys(value as object).length > 0 &&
      Object.values(value as object).every(isPrediction)),
);

export function listPredictions(predictions: Predictions): PredictedTensor[] {
  const entries = isPrediction(predictions) ? [[undefined, predictions] as const] : Object.entries(predictions);
  return entries.map(([key, prediction]) =>
    prediction instanceof VocabularyLookup
      ? { key, tensor: prediction.ids, vocabulary: prediction.vocabulary }
      : { key, tensor: prediction },
  );
}

export function describeOutput({ key }: Output): string {
  return key === undefined ? 'The prediction' : `The prediction "${key}"`;
}

/** Refuses a prediction that cannot be split into rows. */
export function checkRowForEachExample(output: Output, shape: readonly number[], batchSize: number): void {
  if (shape[0] === batchSize) return;
  throw new InvalidArgumentError(
    `${describeOutput(output)} has shape ${formatShape(shape)} for a batch of ${batchSize}, so it cannot be split ` +
      'into rows. Its first axis must count the examples; mind squeeze(), which drops that axis in a batch of 1.',
  );
}

function elementsOf(output: Output, { data }: Value): ArrayLike<number | string> {
  const { vocabulary } = output;
  if (!vocabulary) return data;
  return Array.from(data, (id) => {
    const word = vocabulary[id];
    if (word !== undefined) return word;
    throw new DataError(
      `${describeOutput(output)} has the id ${id}, but its vocabulary has ${vocabulary.length} words.`,
    );
  });
}

function assemble(outputs: readonly Output[], cellOf: (index: number) => unknown): unknown {
  if (outputs[0]!.key === undefined) return cellOf(0);
  return Object.fromEntries(outputs.map(({ key }, index) => [key, cellOf(index)]));
}

/** The first `count` rows of `values`, which hold one tensor for each of `outputs`. */
export function toRows(outputs: readonly Output[], values: readonly Value[], count: number): unknown[] {
  const readers = values.map((value, index) => {
    const [elements, shape] = [elementsOf(outputs[index]!, value), value.shape.slice(1)];
    const size = sizeOf(shape);
    return (row: number) => nest(elements, shape, row * size);
  });
  return Array.from({ length: count }, (_, row) => assemble(outputs, (index) => readers[index]!(row)));
}

/** `values` as nested lists, not split into rows. */
export function toLists(outputs: readonly Output[], values: readonly Value[]): unknown {
  return assemble(outputs, (index) => nest(elementsOf(outputs[index]!, values[index]!), values[index]!.shape));
}
