// The public interface of input pipelines. Each method checks its arguments and adds one stage.
import { csvPipeline } from '#platform/data/table-files';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { ArrayTable } from './array-table.js';
import type { Cursor } from './batch.js';
import type { Batched, RowOf } from './element-types.js';
import { type AnyIterable, isIterable, iterablePipeline } from './iterables.js';
import { elementsOf, PIPELINE, type Pipeline } from './pipeline.js';
import { iterate, type Source } from './source.js';
import { type BatchOptions, checkBatchOptions, stacker } from './stack.js';
import { type BucketOptions, bucketed, checkBucketOptions } from './stages/bucket.js';
import { prefetched } from './stages/prefetch.js';
import { repeated } from './stages/repeat.js';
import { shuffled } from './stages/shuffle.js';
import { shuffledFile } from './stages/shuffle-file.js';
import { sliced } from './stages/slice.js';
import { batched, filtered } from './stages/transform.js';
import { type MapContext, type MapOptions, type Transform, userMapped } from './stages/user-map.js';
import type { WithoutTensors } from './structure.js';
import type { CsvOptions, TableCell, TablePaths, TableRow } from './table/types.js';

/** The options of `Dataset.shuffle`. */
export interface ShuffleOptions {
  /** The seed of the random order. The default is 0. */
  readonly seed?: number;
  /** How many consecutive elements are shuffled together. By default, arrays and files are shuffled whole. */
  readonly bufferSize?: number;
}

const isCount = is.either(is.nonNegativeInteger, is.infinity);
const isIterableOrFunction = is.either(rule('an iterable', isIterable), is.function);

/**
 * An immutable input pipeline, which can be read any number of times. A run saves its position in the dataset with each
 * checkpoint, and resumes from there.
 *
 * @example
 * const rows = Dataset.fromArrays({ features: [[1], [2], [3], [4]], labels: [[3], [5], [7], [9]] });
 * await estimator.train(rows.shuffle({ seed: 1 }).batch(2).repeat(), { maxSteps: 1000 });
 */
export class Dataset<Element = unknown> implements AsyncIterable<Element> {
  /** @internal */
  readonly [PIPELINE]: Pipeline;

  private constructor(pipeline: Pipeline) {
    this[PIPELINE] = pipeline;
  }

  /**
   * Creates a dataset with one element for each row of `columns`. The columns are nested lists, typed arrays, `Value`s
   * or tensors, in any structure.
   */
  static fromArrays<Columns extends object>(columns: Columns): Dataset<RowOf<Columns>> {
    const table = new ArrayTable(columns);
    const contents = (): string => table.digest();
    return new Dataset({
      source: table.rowNumbers,
      table,
      outline: 'fromArrays',
      contents,
      origin: () => `#${contents()}`,
    });
  }

  /**
   * Creates a dataset with one element for each row of a table in one or more files: CSV, .xlsx, Parquet or JSON. The
   * dialect and the column types are inferred. An ambiguous file throws a `TableError` that names the option that
   * resolves it.
   *
   * @example
   * const batches = Dataset.fromCsv('penguins.csv', { label: 'species' }).shuffle().batch(32);
   */
  static fromCsv<Features = TableRow, Label = TableCell>(
    path: TablePaths,
    options: CsvOptions & { readonly label: string },
  ): Dataset<{ features: Features; labels: Label }>;
  static fromCsv<Row = TableRow>(path: TablePaths, options?: CsvOptions): Dataset<Row>;
  static fromCsv(path: TablePaths, options: CsvOptions = {}): Dataset {
    return new Dataset(csvPipeline(path, options));
  }

  /**
   * Creates a dataset from a sync or async iterable. A generator can be read only once, so pass a function that creates
   * it.
   */
  static fromIterable<Element>(iterable: AnyIterable<Element> | (() => AnyIterable<Element>)): Dataset<Element> {
    checkArgument('Dataset.fromIterable: the source', iterable, isIterableOrFunction);
    return new Dataset(iterable instanceof Dataset ? iterable[PIPELINE] : iterablePipeline(iterable));
  }

  /**
   * The number of elements. It is `Infinity` for an endless dataset, and `undefined` if it is not known without reading
   * them.
   */
  get size(): number | undefined {
    return this[PIPELINE].source.size;
  }

  /**
   * Transforms each element. Tensors that `transform` returns become `Value`s, and a synchronous one runs in `tf.tidy`.
   * Its second argument has the element's `index`, and a `random` that gives the same numbers after a resume.
   *
   * @example
   * const noisy = rows.repeat().map(({ x, y }, { random }) => ({ x: x + 0.1 * (random() - 0.5), y }), { seed: 1 });
   */
  map<Result>(
    transform: (element: Element, context: MapContext) => Result,
    options: MapOptions = {},
  ): Dataset<WithoutTensors<Awaited<Result>>> {
    checkArgument('Dataset.map: the transform', transform, is.function);
    checkOptions('Dataset.map', options, { seed: is.integer });
    const { seed = 0 } = options;
    const { mapCount = 0 } = this[PIPELINE];
    return this.#with(seed === 0 ? 'map' : `map(${seed})`, {
      source: userMapped(elementsOf(this[PIPELINE]), transform as Transform, seed, mapCount),
      table: undefined,
      ...this.#withFunction(transform),
      mapCount: mapCount + 1,
    });
  }

  /** Keeps the elements that `predicate`, which may be async, accepts. */
  filter(predicate: (element: Element) => unknown): Dataset<Element> {
    checkArgument('Dataset.filter: the predicate', predicate, is.function);
    const { source, table, fileOrder, mapCount } = this[PIPELINE];
    const accepts = (element: unknown) => predicate((table ? table.row(element as number) : element) as Element);
    return this.#with('filter', {
      source: filtered(source, accepts),
      ...this.#withFunction(predicate),
      // An earlier map may draw other numbers on each pass.
      fileOrder: fileOrder && mapCount ? 'varying' : fileOrder,
    });
  }

  /**
   * Shuffles the elements in an order that the seed determines. With a later `repeat`, each repetition has a different
   * order.
   */
  shuffle(options: ShuffleOptions = {}): Dataset<Element> {
    checkOptions('Dataset.shuffle', options, { seed: is.integer, bufferSize: is.positiveInteger });
    const { seed = 0, bufferSize } = options;
    const { source: inOrder, fileOrder } = this[PIPELINE];
    const source =
      fileOrder && bufferSize === undefined && inOrder.size !== Infinity
        ? shuffledFile(inOrder, { seed, hasFixedElements: fileOrder === 'fixed' })
        : shuffled(inOrder, seed, bufferSize);
    return this.#with(`shuffle(${seed},${bufferSize})`, { source, fileOrder: undefined });
  }

  /** Stacks `size` elements at a time into columns, whose first axis is the batch axis. */
  batch(size: number, options: BatchOptions = {}): Dataset<Batched<Element>> {
    checkArgument('Dataset.batch: the size', size, is.positiveInteger);
    checkBatchOptions(options);
    const { source: examples, table } = this[PIPELINE];
    const dropRemainder = options.dropRemainder ?? false;
    const source = table
      ? batched(examples as Source<number>, size, dropRemainder, table.batcher(size, options))
      : batched(examples, size, dropRemainder, stacker(options));
    return this.#with(`batch(${size},${dropRemainder})`, { source, table: undefined });
  }

  /**
   * Like `batch`, for lists of differing lengths. Each element waits in the bucket of the first boundary that fits its
   * list, and a full bucket becomes a batch, padded to that boundary. The partial buckets come at the end.
   *
   * @example
   * const batches = reviews.shuffle().bucketByLength({ boundaries: [32, 64, 128, 512], batchSize: 32 });
   */
  bucketByLength(options: BucketOptions): Dataset<Batched<Element>> {
    checkBucketOptions(options);
    const { boundaries, batchSize, dropRemainder = false, dtypes, pad } = options;
    const { source, table } = this[PIPELINE];
    const settings = JSON.stringify([boundaries, batchSize, dropRemainder, dtypes ?? {}, pad ?? {}]).slice(1, -1);
    return this.#with(`bucketByLength(${settings})`, {
      source: bucketed(source, table, options),
      table: undefined,
      fileOrder: undefined,
    });
  }

  /** Repeats the dataset `count` times. The default is to repeat forever. */
  repeat(count = Infinity): Dataset<Element> {
    checkArgument('Dataset.repeat: the count', count, isCount);
    return this.#with(`repeat(${count})`, { source: repeated(this[PIPELINE].source, count) });
  }

  /** Keeps only the first `count` elements. */
  take(count: number): Dataset<Element> {
    checkArgument('Dataset.take: the count', count, isCount);
    return this.#with(`take(${count})`, { source: sliced(this[PIPELINE].source, { end: count }) });
  }

  /** Skips the first `count` elements. */
  skip(count: number): Dataset<Element> {
    checkArgument('Dataset.skip: the count', count, is.nonNegativeInteger);
    return this.#with(`skip(${count})`, { source: sliced(this[PIPELINE].source, { start: count }) });
  }

  /** Keeps every `count`th element, starting at `index`. Use it to give each worker its own share of the data. */
  shard(count: number, index: number): Dataset<Element> {
    checkArgument('Dataset.shard: the number of shards', count, is.positiveInteger);
    checkArgument('Dataset.shard: the index', index, is.nonNegativeInteger);
    if (index >= count) {
      throw new InvalidArgumentError(
        `Dataset.shard: ${count} shards have the indices 0 to ${count - 1}, not ${index}.`,
      );
    }
    const source = sliced(this[PIPELINE].source, { start: index, stride: count });
    return this.#with(`shard(${count},${index})`, { source, shardCount: count });
  }

  /** Reads up to `count` elements ahead, so that waiting for a file or a network overlaps with training. */
  prefetch(count = 2): Dataset<Element> {
    checkArgument('Dataset.prefetch: the count', count, is.positiveInteger);
    return this.#with('prefetch', { source: prefetched(this[PIPELINE].source, count) });
  }

  /**
   * Gives an identity to the data and the functions so far. A run resumes from its saved position when the id and the
   * stages are unchanged. Use it to make an iterable resumable, since its contents cannot be compared.
   */
  withId(id: string): Dataset<Element> {
    checkArgument('Dataset.withId: the id', id, is.nonEmptyString);
    return new Dataset({
      ...this[PIPELINE],
      contents: () => `id ${id}`,
      origin: () => JSON.stringify(id),
      functions: [],
    });
  }

  [Symbol.asyncIterator](): AsyncIterator<Element> {
    return iterate(elementsOf(this[PIPELINE]).open(0) as Cursor<Element>);
  }

  /** Reads all elements into an array. */
  async toArray(): Promise<Element[]> {
    if (this.size === Infinity) throw new InvalidArgumentError('This dataset never ends. Call take before toArray.');
    const elements: Element[] = [];
    for await (const element of this) elements.push(element);
    return elements;
  }

  #with<Next>(stage: string, changes: Partial<Pipeline>): Dataset<Next> {
    const { outline, stages = [] } = this[PIPELINE];
    return new Dataset({ ...this[PIPELINE], outline: `${outline}.${stage}`, stages: [...stages, stage], ...changes });
  }

  /** A function is identified by its source text. The values that it captures are not visible. */
  #withFunction(fn: (element: Element, context: never) => unknown): Pick<Pipeline, 'contents' | 'functions'> {
    const { contents, functions = [] } = this[PIPELINE];
    return { contents: () => contents()?.concat('\n', fn.toString()), functions: [...functions, fn.toString()] };
  }
}
