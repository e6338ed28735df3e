// Predicting from an export, with no model function.

import { encoderFromSpec } from '../columns/encoder-from-spec.js';
import type { Batch, Column } from '../data/batch.js';
import { createEngine, type EngineChoice, isEngineChoice } from '../engines/create-engine.js';
import { type Node, type NodeOf, prune } from '../graph/graph.js';
import { randomKey } from '../graph/random.js';
import { DataError, FailedPreconditionError, NotFoundError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import type { Json } from '../runtime/saved-state.js';
import { type Feed, formatShape, sameShape, sizeOf } from '../runtime/value.js';
import type { Encoder } from '../trace/trace.js';
import { type ExportContents, readExportFile } from './export-file.js';
import { findExportFile } from './export-folder.js';
import { padSlots, slotsFor, withSlots } from './longer-lists.js';
import { type PredictionValue, toRows } from './predictions.js';
import { hasLongerList, RowWindow } from './rows-to-batch.js';
import { ServingEngine } from './serving-engine.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/** Where a predictor runs. */
export interface PredictorOptions {
  readonly engine?: EngineChoice | undefined;
  readonly threads?: number | undefined;
}

/** An exported model, ready to predict. `Row` is the type of one example's predictions. */
export interface Predictor<Row = Record<string, PredictionValue>> {
  /** The file that it was read from. */
  readonly path: string;
  /** The step of its weights. */
  readonly globalStep: number;
  /** The result of the evaluation at which it was exported, if there was one. */
  readonly metrics: Readonly<Record<string, number>> | undefined;
  /** What the exporter was given to store. */
  readonly metadata: Json | undefined;
  /** Takes any number of rows: objects for named columns, arrays for a single feature array. `null` is a gap. */
  predict(rows: readonly unknown[]): Promise<Row[]>;
  /** Frees the weights. */
  dispose(): void;
}

/** A larger batch is worth its padding while at least this share of it is real. */
const LEAST_FILL = 1 / 4;

class ExportedPredictor<Row> implements Predictor<Row> {
  readonly globalStep: number;
  readonly metrics: ExportContents['metrics'];
  readonly metadata: Json | undefined;
  readonly #model: ServingModel;
  readonly #seed: number;
  readonly #encoders: ReadonlyMap<Json, Encoder>;
  /** The outputs for a single row, by the slots of its lists. */
  readonly #roomier = new Map<string, readonly Node[]>();
  #engine: ServingEngine | undefined;
  #runs = 0;

  constructor(
    readonly path: string,
    contents: ExportContents,
    encoders: ReadonlyMap<Json, Encoder>,
    engine: ServingEngine,
  ) {
    this.globalStep = contents.weights.globalStep;
    this.metrics = contents.metrics;
    this.metadata = contents.metadata;
    this.#model = contents.model;
    this.#seed = contents.seed;
    this.#encoders = encoders;
    this.#engine = engine;
  }

  async predict(rows: readonly unknown[]): Promise<Row[]> {
    checkArgument('predict: the rows', rows, rule('a list with an entry for each example', Array.isArray));
    const { features, graphs, outputs } = this.#model;
    const predictions: Row[] = [];
    while (predictions.length < rows.length) {
      if (!this.#engine) throw new FailedPreconditionError('The predictor has been disposed. Load it again.');
      const start = predictions.length;
      // A row with a longer list goes alone, so that its length changes neither the cost nor the padding of another.
      const ahead = rows.slice(start, start + graphs.at(-1)!.batchSize);
      const firstLong = ahead.findIndex((row) => hasLongerList(row, features));
      const count = firstLong < 0 ? ahead.length : Math.max(firstLong, 1);
      const graph = graphs.findLast(({ batchSize }) => count >= LEAST_FILL * batchSize) ?? graphs[0]!;
      const window = new RowWindow(ahead.slice(0, Math.min(count, graph.batchSize)), start, graph.batchSize);
      const encoded = this.#encode(graph, window);
      const nodes = firstLong === 0 ? this.#makeRoom(graph, encoded) : graph.outputs;
      const feedOf = (name: string) => encoded.get(name) ?? (window.column(name, features[name]!) as Feed);
      const key = randomKey(this.#seed, this.globalStep, this.#runs++);
      const values = await this.#engine.run(nodes, key, ({ attrs }) => fit(attrs, feedOf(attrs.name)));
      predictions.push(...(toRows(outputs, values, window.count) as Row[]));
    }
    return predictions;
  }

  dispose(): void {
    this.#engine?.dispose();
    this.#engine = undefined;
  }

  /** The inputs that feature columns compute, by name. */
  #encode({ encoders }: ServingGraph, window: RowWindow): Map<string, Feed> {
    // Columns are made when an encoder reads them, so that what the model ignores may be absent or anything at all.
    const batch: Batch = {};
    for (const [path, type] of Object.entries(this.#model.features)) {
      let column: Column | undefined;
      const get = () => (column ??= window.paddedColumn(path, type));
      Object.defineProperty(batch, path, { get, enumerable: true });
    }
    return new Map([...encoders].map(([name, spec]) => [name, this.#encoders.get(spec)!.encode(batch)]));
  }

  /** The graph's outputs with enough slots for one row's `encoded` inputs, which are padded to fill them. */
  #makeRoom({ outputs }: ServingGraph, encoded: Map<string, Feed>): readonly Node[] {
    const slots = new Map<string, number>();
    for (const node of prune(outputs)) {
      if (node.op !== 'input') continue;
      const { name } = node.attrs;
      const feed = encoded.get(name);
      if (!feed || feed.data.length <= sizeOf(node.shape)) continue;
      slots.set(name, slotsFor(feed.data.length));
      encoded.set(name, padSlots(feed, slots.get(name)!));
    }
    const key = JSON.stringify([...slots]);
    if (!this.#roomier.has(key)) this.#roomier.set(key, withSlots(outputs, slots));
    return this.#roomier.get(key)!;
  }
}

function fit({ name, shape, dtype }: NodeOf<'input'>['attrs'], feed: Feed): Feed {
  if (feed.dtype === dtype && sameShape(feed.shape, shape)) return feed;
  throw new DataError(
    `The rows give "${name}" the shape ${formatShape(feed.shape.slice(1))}, but the model was exported for ` +
      `${formatShape(shape.slice(1))}.`,
  );
}

/** An exporter may prune the newest export between its being listed and read. There is a newer one then. */
async function readNewest(path: string): Promise<[file: string, contents: ExportContents]> {
  const file = await findExportFile(path);
  try {
    return [file, await readExportFile(file)];
  } catch (error) {
    if (error instanceof NotFoundError && (await findExportFile(path)) !== file) return readNewest(path);
    throw error;
  }
}

/** Loads the newest export in an exporter's folder, such as `runs/iris/export/best`, or the very one that is named. */
export async function loadPredictor<Row = Record<string, PredictionValue>>(
  path: string,
  options: PredictorOptions = {},
): Promise<Predictor<Row>> {
  checkArgument('loadPredictor: the path', path, is.nonEmptyString);
  checkOptions('loadPredictor', options, { engine: isEngineChoice, threads: is.positiveInteger });
  const [file, contents] = await readNewest(path);
  const specs = new Set(contents.model.graphs.flatMap(({ encoders }) => [...encoders.values()]));
  const encoders = new Map([...specs].map((spec) => [spec, encoderFromSpec(spec)]));
  const engine = await createEngine(options.engine, { threads: options.threads });
  return new ExportedPredictor(file, contents, encoders, new ServingEngine(engine, contents.weights));
}
