// One pass over a user's data, as batches that fit a model: from arrays in memory, or from a dataset.
import type * as tf from '@tensorflow/tfjs';
import { type Batch, type Input, withOpen } from '../../data/batch.js';
import { Dataset } from '../../data/dataset.js';
import { flattener, type InputSource, toInput } from '../../data/input.js';
import { isTfjsDataset } from '../../data/iterables.js';
import { DataError } from '../../runtime/errors.js';
import { whenReady } from '../../runtime/promises.js';
import { type Feed, type NestedNumbers, sizeOf, type TensorData, Value } from '../../runtime/value.js';
import { ColumnMatcher } from './columns.js';

/** Rows of numbers: a tensor, a `Value`, a typed array or nested lists. */
type Rows = tf.Tensor | Value | TensorData | Float64Array | readonly NestedNumbers[];

/** Rows for a model's only input or output, or for each of them in a list or by name. */
export type ModelData = Rows | readonly Rows[] | Readonly<Record<string, Rows>>;

/** Whole columns, matched to a model. */
export type Table = Record<string, Feed>;

export interface Batches extends Input {
  /** Names the data in messages. */
  readonly source: string;
  /** The number of batches in a pass, where that is known. */
  readonly count: number | undefined;
  /** Whether `count` can be relied on to find the end. */
  readonly isCountExact: boolean;
}

export const DEFAULT_BATCH_SIZE = 32;

const flatten = flattener(true);

/** Without `labels`, the data is for prediction. */
export function toTable(
  model: tf.LayersModel,
  source: string,
  data: { features: ModelData; labels?: ModelData; sampleWeight?: ModelData | undefined },
): Table {
  const features = byPosition(data.features, model.inputs.length);
  const labels = data.labels && byPosition(data.labels, model.outputs.length);
  const matcher = new ColumnMatcher(model, source, 'labels' in data ? 'arrays' : 'unlabelled');
  return matcher.match(flatten({ ...data, features, labels }));
}

/** For several inputs or outputs, a list has an entry for each, even where those are plain lists themselves. */
function byPosition(data: ModelData, count: number): ModelData {
  return count > 1 && Array.isArray(data) && data.length === count ? Object.fromEntries(data.entries()) : data;
}

export const rowCountOf = (table: Table): number => Object.values(table)[0]!.shape[0]!;

/** The last `fraction` of the rows are held out, as in TF.js. */
export function splitTable(table: Table, fraction: number): [kept: Table, heldOut: Table] {
  const rows = rowCountOf(table);
  const cut = Math.floor(rows * (1 - fraction));
  if (cut === 0 || cut === rows) {
    throw new DataError(
      `A "validationSplit" of ${fraction} leaves ${cut} of ${rows} rows to train on. Each part needs one.`,
    );
  }
  const slice = (start: number, end: number): Table =>
    Object.fromEntries(
      Object.entries(table).map(([name, { shape, dtype, data }]) => {
        const width = sizeOf(shape.slice(1));
        return [name, new Value(shape.with(0, end - start), dtype, data.subarray(start * width, end * width))];
      }),
    );
  return [slice(0, cut), slice(cut, rows)];
}

/** With a `shuffleSeed`, each pass has an order of its own. */
export function tableBatches(
  model: tf.LayersModel,
  source: string,
  table: Table,
  { batchSize = DEFAULT_BATCH_SIZE, shuffleSeed }: { batchSize?: number | undefined; shuffleSeed?: number | undefined },
): Batches {
  checkStatefulRows(model, source, rowCountOf(table), batchSize);
  const rows = Dataset.fromArrays(table);
  const dataset = (shuffleSeed === undefined ? rows : rows.shuffle({ seed: shuffleSeed })).batch(batchSize);
  const input = toInput(dataset);
  return Object.assign(withOpen(input, input.open), { source, count: dataset.size, isCountExact: true });
}

/** Each batch is checked as it comes, and then handed to `finish`. */
export function datasetBatches(
  model: tf.LayersModel,
  source: string,
  dataset: InputSource,
  finish: (columns: Table) => Table = (columns) => columns,
): Batches {
  const input = toInput(dataset, { supervised: true });
  const matcher = new ColumnMatcher(model, source, 'batches');
  const match = (batch: Batch | undefined): Batch | undefined => batch && finish(matcher.match(batch));
  const open: Input['open'] = (...where) => {
    const cursor = input.open(...where);
    return {
      next: () => whenReady(cursor.next(), match),
      position: () => cursor.position(),
      close: () => cursor.close(),
    };
  };
  const count = countOf(dataset);
  const isCountExact = count !== undefined && dataset instanceof Dataset;
  return Object.assign(withOpen(input, open), { source, count, isCountExact });
}

/** A `tf.data.Dataset` may be wrong about it, and says `null` where it does not know. */
function countOf(dataset: InputSource): number | undefined {
  if (Array.isArray(dataset)) return dataset.length;
  const size = dataset instanceof Dataset || isTfjsDataset(dataset) ? dataset.size : undefined;
  return Number.isFinite(size) ? size! : undefined;
}

/** Finds a mismatch with the model now, rather than after the first epoch. */
export async function checkFirstBatch(batches: Batches): Promise<void> {
  if (batches.readsOnce) return;
  const cursor = batches.open();
  try {
    if (!(await cursor.next())) throw emptyError(batches);
  } finally {
    await cursor.close();
  }
}

export function emptyError({ source }: Batches): DataError {
  return new DataError(`There are no batches in ${source}. The data is empty.`);
}

function checkStatefulRows(model: tf.LayersModel, source: string, rows: number, batchSize: number): void {
  const fixedSize = model.inputs[0]!.shape[0];
  if (!fixedSize || !model.stateful || (rows % fixedSize === 0 && Math.min(batchSize, rows) === fixedSize)) return;
  throw new DataError(
    `The model is stateful, so every batch must have ${fixedSize} rows, but ${source} has ${rows} rows ` +
      `in batches of ${batchSize}. Set "batchSize" to ${fixedSize}, and give a multiple of that.`,
  );
}
