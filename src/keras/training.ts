// One training call, for `fit` and `fitDataset` alike: finds where to start, lines up the hooks, runs the loop.
import type * as tf from '@tensorflow/tfjs';
import { SinkHook } from '../hooks/sink-hook.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { is, type Rules } from '../runtime/options.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop } from '../session/loop.js';
import { isSink, type Sink } from '../sinks/sink.js';
import { CallbackList } from './callback-list.js';
import { History } from './callbacks/history.js';
import { withProgress } from './callbacks/progbar-logger.js';
import { type Batches, checkFirstBatch } from './data/batches.js';
import { EpochStream } from './data/epoch-stream.js';
import { EpochHook, type Validation } from './epoch-hook.js';
import { LISTENER_RULES, type ListenerArgs, sortListeners } from './listeners.js';
import { TRAINING_RULES, type TrainingArgs, whileTraining, withTrainer } from './model/trainer.js';
import { type LimitedBatches, testPass } from './passes.js';
import { RunFolder } from './run-folder.js';

/** What {@link fit} and {@link fitDataset} both take. */
export interface EpochArgs extends TrainingArgs, ListenerArgs {
  /** The epoch to stop before, so a total and not a number to add. The default is 1. */
  readonly epochs?: number | undefined;
  /** The number of the first epoch. The default is 0. */
  readonly initialEpoch?: number | undefined;
  /** Validates after every so many epochs, or after those listed, counting from 1. The default is 1. */
  readonly validationFreq?: number | readonly number[] | undefined;
  /** The batch size for validation data that is not a dataset. */
  readonly validationBatchSize?: number | undefined;
  /** Gets a checkpoint after each epoch, and the run's logs. The same call again goes on from the newest, exactly. */
  readonly modelDir?: string | undefined;
  /** Further destinations for each epoch's logs, and for what hooks write. */
  readonly sinks?: readonly Sink[] | undefined;
  /** How often a callback's `onYield` is called. The loop yields to the page by itself, whatever this says. */
  readonly yieldEvery?: tf.ModelFitArgs['yieldEvery'] | undefined;
}

export const EPOCH_RULES: Rules<EpochArgs> = {
  ...TRAINING_RULES,
  ...LISTENER_RULES,
  epochs: is.either(is.nonNegativeInteger, is.infinity),
  initialEpoch: is.nonNegativeInteger,
  validationFreq: is.either(is.positiveInteger, is.listOf(is.positiveInteger)),
  validationBatchSize: is.positiveInteger,
  modelDir: is.nonEmptyString,
  sinks: is.listOf(isSink),
  yieldEvery: is.either(is.oneOf('auto', 'batch', 'epoch', 'never'), is.positive),
};

interface TrainingData {
  readonly batches: Batches;
  readonly batchesPerEpoch: number | undefined;
  readonly samples: number | null;
  readonly batchSize: number | null;
  readonly validation: LimitedBatches | undefined;
}

export function train(model: tf.LayersModel, data: TrainingData, args: EpochArgs): Promise<History> {
  const { epochs = 1, initialEpoch = 0, seed = 0, engine = 'cpu', modelDir, sinks } = args;
  const verbose = Number(args.verbose ?? 1);
  const { batches, batchesPerEpoch, samples, batchSize } = data;
  const listeners = sortListeners(args, args.yieldEvery);
  const history = new History();
  const callbacks = new CallbackList([...withProgress(listeners.callbacks, verbose), history]);
  const validation = validationOf(model, data.validation, args, callbacks);
  const folder = RunFolder.of(modelDir, listeners.callbacks, listeners.hooks);
  const sinkHook = modelDir || sinks ? new SinkHook({ modelDir, sinks }) : undefined;
  const params = { epochs, initialEpoch, verbose, samples, batchSize, steps: batchesPerEpoch ?? batches.count ?? null };

  return whileTraining(model, async () => {
    const stream = new EpochStream(batches, batchesPerEpoch, model.optimizer.iterations);
    const input = new InputFeed(stream);
    try {
      if (data.validation) await checkFirstBatch(data.validation.batches);
      const restore = await folder?.resume(input);
      const sample = await input.peek();
      history.stopReason = await withTrainer(model, sample!, { ...args, engine }, async (trainer) => {
        const { graph, workspace } = trainer;
        const epochHook = new EpochHook({ trainer, stream, callbacks, params, validation, folder });
        const hooks = [epochHook, ...listeners.hooks, epochHook.boundary, ...(folder?.hooks ?? [])];
        if (sinkHook) hooks.push(sinkHook);
        model.history = history as unknown as tf.History;
        const loop = await Loop.open({
          graph,
          workspace,
          input,
          takesBatchOnEveryRun: true,
          restore,
          hooks,
          modelDir,
          seed,
          writer: sinkHook?.writer,
        });
        return loop.runToEnd(graph.outputs.update);
      });
    } finally {
      await input.close();
    }
    if (history.stopReason.kind !== 'signal') await folder?.finish();
    return history;
  });
}

function validationOf(
  model: tf.LayersModel,
  data: LimitedBatches | undefined,
  { validationFreq: every = 1, metrics }: EpochArgs,
  callbacks: CallbackList,
): Validation | undefined {
  if (!data && every !== 1) throw new InvalidArgumentError('"validationFreq" needs data to validate on.');
  if (!data) return undefined;
  return {
    isDueAfter: (epoch) => (typeof every === 'number' ? (epoch + 1) % every === 0 : every.includes(epoch + 1)),
    run: () => testPass(model, { ...data, callbacks }, metrics),
  };
}
