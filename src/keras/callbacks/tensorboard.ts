import { files } from '#platform/checkpoint/files';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { checkOptions, is } from '../../runtime/options.js';
import { filterValues } from '../../runtime/records.js';
import { TensorBoardSink } from '../../sinks/tensorboard/tensorboard-sink.js';
import { Callback } from '../callback.js';
import { type Logs, numbersIn, scoresIn } from '../events.js';
import { readWeights } from '../session-weights.js';

/** The options of {@link TensorBoard}. */
export interface TensorBoardOptions {
  /** The folder for the event files. The default is `logs`. */
  readonly logDir?: string | undefined;
  /** With `batch` or a number of batches, it also logs the values of batches by step. The default is `epoch`. */
  readonly updateFreq?: 'epoch' | 'batch' | number | undefined;
  /** How often to log a histogram of each weight, in epochs. The default, 0, logs none. */
  readonly histogramFreq?: number | undefined;
  /** Whether to log the training step's graph. The default is true. */
  readonly writeGraph?: boolean | undefined;
}

/**
 * Batches have their own folder, because they count by step rather than by epoch, and a resumed run replaces a folder's
 * points from one count on.
 */
type Folder = 'train' | 'validation' | 'batches';

/** The numbers among the logs whose names start with `from`, with `to` in its place. */
function retagged(logs: object, from: string, to: string): Record<string, number> {
  const entries = Object.entries(numbersIn(logs)).filter(([name]) => name.startsWith(from));
  return Object.fromEntries(entries.map(([name, value]) => [to + name.slice(from.length), value]));
}

/**
 * Writes event files as Keras does: `epoch_loss` and so on by epoch, in `train` and `validation` under `logDir`.
 *
 * @example
 * await fit(model, x, y, { epochs: 10, callbacks: [new TensorBoard({ logDir: 'logs/run-1', histogramFreq: 1 })] });
 */
export class TensorBoard extends Callback {
  readonly name: string = 'TensorBoard';
  override readonly settings = {};
  readonly #options: TensorBoardOptions;
  readonly #logDir: string;
  readonly #lastCounts = new Map<Folder, number>();
  readonly #sinks = new Map<Folder, TensorBoardSink>();

  constructor(options: TensorBoardOptions = {}) {
    super();
    checkOptions(this.name, options, {
      logDir: is.nonEmptyString,
      updateFreq: is.either(is.oneOf('epoch', 'batch'), is.positiveInteger),
      histogramFreq: is.nonNegativeInteger,
      writeGraph: is.boolean,
    });
    this.#options = options;
    this.#logDir = resolveOutputPath(options.logDir ?? 'logs');
  }

  override onTrainBatchEnd(_batch: number, logs: Logs): void {
    const { updateFreq = 'epoch' } = this.#options;
    if (updateFreq === 'epoch' || this.session.isReplay) return;
    const step = this.model.optimizer.iterations;
    if (updateFreq !== 'batch' && step % updateFreq !== 0) return;
    this.#sink('batches', step).scalars(step, retagged(scoresIn(logs), '', 'batch_'));
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    const { histogramFreq, writeGraph = true } = this.#options;
    const { session } = this;
    if (session.isReplay) return;
    const isFirst = !this.#sinks.has('train');
    const trained = filterValues(logs, (_, name) => !name.startsWith('val_'));
    const validated = retagged(logs, 'val_', 'epoch_');
    const train = this.#sink('train', epoch);
    train.scalars(epoch, retagged(trained, '', 'epoch_'));
    if (Object.keys(validated).length > 0) this.#sink('validation', epoch).scalars(epoch, validated);
    if (isFirst && writeGraph) train.graph(session.describeGraph());
    if (histogramFreq && epoch % histogramFreq === 0) {
      for (const { name, value } of readWeights(session)) train.histogram(epoch, name, value);
    }
    this.#flush();
  }

  /**
   * A resumed run does not repeat the steps that a checkpoint holds, so their points must be written before the
   * checkpoint is.
   */
  override saveState(): undefined {
    this.#flush();
  }

  override close(): void {
    const sinks = [...this.#sinks.values()];
    this.#sinks.clear();
    for (const sink of sinks) sink.close();
  }

  #flush(): void {
    for (const sink of this.#sinks.values()) sink.flush();
  }

  /** The sink for the values of `count`, an epoch or a step. A count that comes again means that training went back. */
  #sink(folder: Folder, count: number): TensorBoardSink {
    const sink = this.#sinks.get(folder) ?? new TensorBoardSink({ logDir: files.join(this.#logDir, folder) });
    if (this.#sinks.has(folder) && count <= this.#lastCounts.get(folder)!) sink.rewind(count - 1);
    this.#sinks.set(folder, sink);
    this.#lastCounts.set(folder, count);
    return sink;
  }
}
