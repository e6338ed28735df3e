import { files } from '#platform/checkpoint/files';
import { checkOptions, is } from '../../runtime/options.js';
import { TensorBoardSink } from '../../sinks/tensorboard/tensorboard-sink.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { hostOf } from '../host.js';
import { readWeights } from '../session-model.js';

/** The options of {@link TensorBoard}. */
export interface TensorBoardOptions {
  /** The default is `logs`. */
  readonly logDir?: string | undefined;
  /** `batch`, or a number of batches, also logs batches' values by step. The default is `epoch`. */
  readonly updateFreq?: 'epoch' | 'batch' | number | undefined;
  /** Logs a histogram of each weight after every so many epochs. The default, 0, logs none. */
  readonly histogramFreq?: number | undefined;
  /** Whether to log the training step's graph. The default is true. */
  readonly writeGraph?: boolean | undefined;
}

/** Batches have their own, because a resumed run supersedes a folder's points from one step on, and they count otherwise. */
type Folder = 'train' | 'validation' | 'batches';

const tagged = (prefix: string, values: readonly (readonly [string, unknown])[]): Record<string, number> =>
  Object.fromEntries(values.flatMap(([name, value]) => (typeof value === 'number' ? [[prefix + name, value]] : [])));

/** Writes event files as Keras does: `epoch_loss` and so on by epoch, in `train` and `validation` under `logDir`. */
export class TensorBoard extends Callback {
  readonly name: string = 'TensorBoard';
  readonly #options: TensorBoardOptions;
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
  }

  override onTrainBatchEnd(_batch: number, logs: Logs): void {
    const { updateFreq = 'epoch' } = this.#options;
    if (updateFreq === 'epoch') return;
    const step = this.model.optimizer.iterations;
    if (updateFreq !== 'batch' && step % updateFreq !== 0) return;
    const { batch: _number, size: _size, ...values } = logs;
    this.#sink('batches').scalars(step, tagged('batch_', Object.entries(values)));
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    const { histogramFreq, writeGraph = true } = this.#options;
    const { session } = hostOf(this);
    const isFirst = !this.#sinks.has('train');
    const entries = Object.entries(logs);
    const validated = entries.flatMap(([name, value]) =>
      name.startsWith('val_') ? [[name.slice(4), value] as const] : [],
    );
    const train = this.#sink('train');
    train.scalars(
      epoch,
      tagged(
        'epoch_',
        entries.filter(([name]) => !name.startsWith('val_')),
      ),
    );
    if (validated.length > 0) this.#sink('validation').scalars(epoch, tagged('epoch_', validated));
    if (isFirst && writeGraph) train.graph(session.describeGraph());
    if (histogramFreq && epoch % histogramFreq === 0) {
      for (const { name, value } of readWeights(session)) train.histogram(epoch, name, value);
    }
    this.#flush();
  }

  /** A resumed run does not repeat the steps that a checkpoint holds, so their points must be out before it is. */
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

  #sink(folder: Folder): TensorBoardSink {
    const sink =
      this.#sinks.get(folder) ?? new TensorBoardSink({ logDir: files.join(this.#options.logDir ?? 'logs', folder) });
    this.#sinks.set(folder, sink);
    return sink;
  }
}
