// Runs an export on rows of plain values, with no model function.

import { encoderFromSpec } from '../columns/encoder-from-spec.js';
import type { Batch, Column } from '../data/batch.js';
import { type RowsReader, rowReaderFor } from '../data/table/row-format.js';
import { createEngine, type EngineChoice, isEngineChoice } from '../engines/create-engine.js';
import { type Node, type NodeOf, prune } from '../graph/graph.js';
import { randomKey } from '../graph/random.js';
import { DataError, FailedPreconditionError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import type { Json } from '../runtime/saved-state.js';
import { type Feed, formatShape, sameShape, sizeOf } from '../runtime/value.js';
import type { Encoder } from '../trace/trace.js';
import { BatchPlanner } from './batch-planner.js';
import type { ExportContents } from './export-file.js';
import { readExport } from './export-folder.js';
import { padSlots, slotsFor, withSlots } from './longer-lists.js';
import { type PredictionValue, toRows } from './predictions.js';
import { hasLongerList, RowWindow, withNames } from './rows-to-batch.js';
import { ServingEngine } from './serving-engine.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/** The options of {@link loadPredictor}. */
export interface PredictorOptions {
  /** The engine that runs the model. The default is `'cpu'`. */
  readonly engine?: EngineChoice | undefined;
  /** The most threads that a prediction may use. */
  readonly threads?: number | undefined;
}

/** An exported model, ready to predict. `Row` is the type of one example's predictions. */
export interface Predictor<Row = Record<string, PredictionValue>> {
  /** The file that the export was read from. */
  readonly path: string;
  /** The training step at which the weights were exported. */
  readonly globalStep: number;
  /** The evaluation metrics that were stored with the export, if any. */
  readonly metrics: Readonly<Record<string, number>> | undefined;
  /** The `metadata` that was stored with the export, if any. */
  readonly metadata: Json | undefined;
  /**
   * Predicts for any number of rows. A row is an object for a model with named features, and otherwise nested lists or
   * a flat typed array. `null` marks a missing value.
   */
  predict(rows: readonly unknown[]): Promise<Row[]>;
  /** Frees the weights. The predictor cannot be used afterwards. */
  dispose(): void;
}

class ExportedPredictor<Row> implements Predictor<Row> {
  readonly globalStep: number;
  readonly metrics: ExportContents['metrics'];
  readonly metadata: Json | undefined;
  readonly #model: ServingModel;
  readonly #planner: BatchPlanner;
  readonly #seed: number;
  readonly #encoders: ReadonlyMap<Json, Encoder>;
  /** Single-row graphs that were widened for longer lists, keyed by their slot counts. */
  readonly #widenedGraphs = new Map<string, readonly Node[]>();
  /** Only an export of the command line has this. It converts a table's raw rows to features. */
  readonly #readRows: RowsReader | undefined;
  #engine: ServingEngine | undefined;
  #runs = 0;

  constructor(
    readonly path: string,
    contents: ExportContents,
    encoders: ReadonlyMap<Json, Encoder>,
    readRows: RowsReader | undefined,
    engine: ServingEngine,
  ) {
    this.globalStep = contents.weights.globalStep;
    this.metrics = contents.metrics;
    this.metadata = contents.metadata;
    this.#model = contents.model;
    this.#planner = new BatchPlanner(contents.model);
    this.#seed = contents.seed;
    this.#encoders = encoders;
    this.#readRows = readRows;
    this.#engine = engine;
  }

  async predict(given: readonly unknown[]): Promise<Row[]> {
    checkArgument('predict: the rows', given, rule('a list with an entry for each example', Array.isArray));
    const rows = this.#readRows?.(given) ?? given;
    const { features, inputOrder, outputs } = this.#model;
    const predictions: Row[] = [];
    while (predictions.length < rows.length) {
      if (!this.#engine) throw new FailedPreconditionError('The predictor has been disposed. Load it again.');
      const start = predictions.length;
      // A row with a longer list runs alone, so that its length affects neither the cost nor the padding of other rows.
      const ahead = rows.slice(start, start + this.#planner.largestSize).map((row) => withNames(row, inputOrder));
      const firstLong = ahead.findIndex((row) => hasLongerList(row, features));
      const count = firstLong < 0 ? ahead.length : Math.max(firstLong, 1);
      const graph = this.#planner.graphFor(count);
      const window = new RowWindow(ahead.slice(0, Math.min(count, graph.batchSize)), start, graph.batchSize);
      const encoded = this.#encode(graph, window);
      const nodes = firstLong === 0 ? this.#widen(graph, encoded) : graph.outputs;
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
    // Columns are built only when an encoder reads them, so a feature that the model ignores may be absent or invalid.
    const batch: Batch = {};
    for (const [path, type] of Object.entries(this.#model.features)) {
      let column: Column | undefined;
      const get = () => (column ??= window.paddedColumn(path, type));
      Object.defineProperty(batch, path, { get, enumerable: true });
    }
    return new Map([...encoders].map(([name, spec]) => [name, this.#encoders.get(spec)!.encode(batch)]));
  }

  /** The graph's outputs with enough slots for one row's `encoded` inputs, which are padded to fill them. */
  #widen({ outputs }: ServingGraph, encoded: Map<string, Feed>): readonly Node[] {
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
    if (!this.#widenedGraphs.has(key)) this.#widenedGraphs.set(key, withSlots(outputs, slots));
    return this.#widenedGraphs.get(key)!;
  }
}

function fit({ name, shape, dtype }: NodeOf<'input'>['attrs'], feed: Feed): Feed {
  if (feed.dtype === dtype && sameShape(feed.shape, shape)) return feed;
  throw new DataError(
    `The rows give "${name}" the shape ${formatShape(feed.shape.slice(1))}, but the model was exported for ` +
      `${formatShape(shape.slice(1))}.`,
  );
}

/**
 * Loads an export. `path` is one export's folder or file, or a folder of exports, which gives the one written last.
 *
 * @example
 * const predictor = await loadPredictor('runs/iris/export/best');
 * const [first] = await predictor.predict([[5.1, 3.5, 1.4, 0.2]]);
 * predictor.dispose();
 */
export async function loadPredictor<Row = Record<string, PredictionValue>>(
  path: string,
  options: PredictorOptions = {},
): Promise<Predictor<Row>> {
  checkArgument('loadPredictor: the path', path, is.nonEmptyString);
  checkOptions('loadPredictor', options, { engine: isEngineChoice, threads: is.positiveInteger });
  const contents = await readExport(path);
  const specs = new Set(contents.model.graphs.flatMap(({ encoders }) => [...encoders.values()]));
  const encoders = new Map([...specs].map((spec) => [spec, encoderFromSpec(spec)]));
  const readRows = contents.rowFormat === undefined ? undefined : rowReaderFor(contents.rowFormat);
  const engine = await createEngine(options.engine, { threads: options.threads });
  return new ExportedPredictor(
    contents.file,
    contents,
    encoders,
    readRows,
    new ServingEngine(engine, contents.weights),
  );
}
