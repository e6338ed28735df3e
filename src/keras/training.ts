// Describes a call of `fit` or `fitDataset` to the run module.
import type * as tf from '@tensorflow/tfjs';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { digestOfData } from '../data/fingerprint.js';
import { DEFAULT_ENGINE } from '../engines/create-engine.js';
import type { ModelState, TrainableModel } from '../run/call.js';
import { DEFAULT_SAVE_SECS, type Saving } from '../run/default-hooks.js';
import { removeCheckpoints } from '../run/folder.js';
import { KnownData } from '../run/known-data.js';
import { isReplayOptions, type ReplayOptions } from '../run/replay.js';
import { type IfChanged, isIfChanged } from '../run/rules.js';
import { run } from '../run/run.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { is, type Rules } from '../runtime/options.js';
import { filterValues } from '../runtime/records.js';
import type { Evaluation } from '../session/hook.js';
import type { SavedHooks } from '../session/hook-states.js';
import type { InputFeed } from '../session/input-feed.js';
import { isSink, type Sink } from '../sinks/sink.js';
import { checkCanEvaluateOnDemand, type OnDemandEvaluation } from '../steering/on-demand-evaluation.js';
import { weightsOf } from '../trace/layers/structure.js';
import { registeredCallbacks } from '../trace/tfjs/registered-callbacks.js';
import { EVENTS } from './callback-driver.js';
import { CallbackList } from './callback-list.js';
import { BackupAndRestore } from './callbacks/backup-and-restore.js';
import { mayRunUserCode } from './callbacks/built-in.js';
import { History } from './callbacks/history.js';
import { withProgress } from './callbacks/progbar-logger.js';
import { type Batches, checkFirstBatch } from './data/batches.js';
import { EpochStream } from './data/epoch-stream.js';
import { standInBatch } from './data/stand-in.js';
import { EpochHook, epochStateOf, type Validation } from './epoch-hook.js';
import type { Logs } from './events.js';
import { LISTENER_RULES, type ListenerArgs, sortListeners } from './listeners.js';
import { CompileEdits } from './model/compile-edits.js';
import { describeTraining } from './model/graphs.js';
import { ModelTrainer, TRAINING_RULES, type TrainingArgs, whileTraining } from './model/trainer.js';
import { type LimitedBatches, testPass } from './passes.js';
import { readWeights, withAverages } from './session-weights.js';

/** What {@link fit} and {@link fitDataset} both take. */
export interface EpochArgs extends TrainingArgs, ListenerArgs {
  /** The epoch to stop before. It is a total, not a number of additional epochs. The default is 1. */
  readonly epochs?: number | undefined;
  /** The number of the first epoch. The default is 0. */
  readonly initialEpoch?: number | undefined;
  /** Validates every this many epochs, or after the listed epochs, counting from 1. The default is 1. */
  readonly validationFreq?: number | readonly number[] | undefined;
  /** The batch size for validation data that is not a dataset. */
  readonly validationBatchSize?: number | undefined;
  /**
   * The folder for the run's logs and for a checkpoint after each epoch. Repeating the call resumes exactly from the
   * newest checkpoint.
   */
  readonly modelDir?: string | undefined;
  /** What to do if the folder holds a run with another model, other data or other settings. The default is `'refuse'`. */
  readonly ifChanged?: IfChanged | undefined;
  /** Runs past steps of the run in `modelDir` again, bit for bit, and changes nothing on disk. */
  readonly replay?: ReplayOptions | undefined;
  /** Additional destinations for each epoch's logs, and for what hooks write. */
  readonly sinks?: readonly Sink[] | undefined;
  /** How often a callback's `onYield` is called. The loop yields to the page by itself, regardless of this option. */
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
  ifChanged: isIfChanged,
  replay: isReplayOptions,
  sinks: is.listOf(isSink),
  yieldEvery: is.either(is.oneOf('auto', 'batch', 'epoch', 'never'), is.positive),
};

interface TrainingData {
  readonly batches: Batches;
  readonly batchesPerEpoch: number | undefined;
  readonly samples: number | null;
  readonly batchSize: number | null;
  readonly validation: LimitedBatches | undefined;
  /** Returns a digest of the sample weights, if they were given separately from the rows. */
  readonly sampleWeights?: (() => string) | undefined;
}

// The newest, and one to fall back on if that is damaged.
const BACKUPS_KEPT = 2;

export function train(model: tf.LayersModel, data: TrainingData, args: EpochArgs): Promise<History> {
  return whileTraining(model, async () =>
    trainWith(model, data, args, await registeredCallbacks(Number(args.verbose ?? 1))),
  );
}

/** `registered` are the callbacks that TF.js adds to every fit. */
async function trainWith(
  model: tf.LayersModel,
  data: TrainingData,
  args: EpochArgs,
  registered: readonly object[],
): Promise<History> {
  const { epochs = 1, initialEpoch = 0, seed = 0, engine = DEFAULT_ENGINE, sinks, ifChanged, classWeight } = args;
  const { batchesPerEpoch, samples, batchSize, sampleWeights } = data;
  const verbose = Number(args.verbose ?? 1);
  const modelDir = args.modelDir && resolveOutputPath(args.modelDir);
  const listeners = sortListeners(args, args.yieldEvery);
  const backup = backupAmong(listeners.callbacks, modelDir);
  const saving = savingOf(modelDir, backup);
  const withUserCode = [...registered, ...listeners.callbacks].filter(mayRunUserCode);
  const history = new History();
  const callbacks = new CallbackList([...registered, ...withProgress(listeners.callbacks, verbose), history]);
  const training = new KnownData(data.batches);
  const heldOut =
    data.validation && new KnownData(data.validation.batches, { 'its limit': String(data.validation.limit) });
  const validation = validationOf(model, heldOut && { ...data.validation!, batches: heldOut.input }, args, callbacks);
  const params = {
    epochs,
    initialEpoch,
    verbose,
    samples,
    batchSize,
    steps: batchesPerEpoch ?? data.batches.count ?? null,
  };
  // A new optimizer counts from 0 again, but a later epoch must still get an order of its own.
  const firstStep = Math.max(model.optimizer.iterations, initialEpoch * (params.steps ?? 1));
  const stream = new EpochStream(training.input, batchesPerEpoch, firstStep);
  // A callback may tell the dataset what to give, so no batch is drawn to trace on until the epoch has begun.
  const usersCallbacks = new CallbackList(withUserCode);
  const waitsForEpoch = samples === null && usersCallbacks.listensTo('onTrainBegin', 'onEpochBegin');
  const hasEpochListeners =
    usersCallbacks.listensTo('onEpochBegin', 'onEpochEnd', ...EVENTS.eval) ||
    listeners.hooks.some((hook) => 'afterEvaluation' in hook || 'createFromTensors' in hook) ||
    training.isAnonymous;

  const describe = (trainer: ModelTrainer, feed: InputFeed): TrainableModel => {
    const { graph, workspace, rawWeights } = trainer;
    stream.onFirstBatch((batch) => graph.adopt(batch));
    const epochHook = new EpochHook({
      trainer,
      stream,
      feed,
      callbacks,
      params,
      validation,
      isSaved: saving !== undefined,
      hasOtherHooks: listeners.hooks.length > 0,
    });
    const settings = saving && {
      classWeight: JSON.stringify(classWeight) ?? 'none',
      sampleWeight: sampleWeights?.() ?? 'none',
      'the length of an epoch': String(batchesPerEpoch ?? 'one pass'),
    };
    return {
      graph,
      step: graph.outputs.update,
      hooks: [epochHook, ...listeners.hooks, epochHook.boundary],
      listeners: [...withUserCode, ...listeners.hooks],
      hasEpochListeners,
      edits: saving && new CompileEdits(trainer),
      evaluations: { eval: heldOut },
      evaluateOnDemand: data.validation && onDemandValidation(model, data.validation, args, epochHook.directions),
      facts: { model: {}, settings: settings ?? {} },
      labels: { 'the loss': nameOfLoss(model.loss) },
      describe: (signature) => describeTraining(model, graph.traced.trace(signature), args),
      progressOf: (checkpoint) => epochStateOf(checkpoint)?.epoch ?? 0,
      check: (checkpoint) => callbacks.states.check(callbackStatesOf(checkpoint)),
      restoreCallbacks: (checkpoint) =>
        usersCallbacks.states.restore(callbackStatesOf(checkpoint), { isRecovery: true }),
      inspect: () => stateOf(trainer),
      async openWorkspace({ isFresh }) {
        if (isFresh) rawWeights.putBack(workspace);
        else rawWeights.forget();
        model.history = history as unknown as tf.History;
        return workspace;
      },
    };
  };

  const { stopReason, recorded, replayed } = await run({
    frontEnd: 'fit',
    owner: model,
    saving,
    logs: { modelDir, sinks },
    ifChanged,
    replay: args.replay,
    limit: { from: initialEpoch, to: epochs },
    seed,
    // A later epoch also needs dropout masks of its own. With a folder, the global step itself continues.
    randomStepOffset: saving ? undefined : firstStep - model.optimizer.iterations,
    async openInput() {
      // Opening an iterable runs the user's code, which TF.js does only to validate.
      if (heldOut && !heldOut.isAnonymous) await checkFirstBatch(heldOut.input);
      return { data: training, input: stream };
    },
    standInFor(checkpoint) {
      const saved = checkpoint && epochStateOf(checkpoint);
      return waitsForEpoch && !saved?.batch && !saved?.hasBegunEpoch ? standInBatch(model, args) : undefined;
    },
    withModel: ({ sample, feed }, body) =>
      ModelTrainer.use(model, sample!, { ...args, engine }, (each) => body(describe(each, feed))),
  });
  history.stopReason = stopReason;
  history.keepEpochs(initialEpoch, recorded?.until);
  if (replayed) history.replayed = replayed;
  else if (backup?.deleteCheckpoint && stopReason.kind !== 'signal') await removeCheckpoints(backup.backupDir);
  return history;
}

function callbackStatesOf(checkpoint: Checkpoint): SavedHooks {
  const { callbacks: states = {}, signatures } = epochStateOf(checkpoint) ?? {};
  return { states, signatures };
}

function nameOfLoss(loss: unknown): string {
  if (typeof loss === 'function') return 'a function';
  return typeof loss === 'object' && loss !== null ? Object.values(loss).map(nameOfLoss).join(', ') : String(loss);
}

function backupAmong(callbacks: readonly object[], modelDir: string | undefined): BackupAndRestore | undefined {
  const backups = callbacks.filter((callback) => callback instanceof BackupAndRestore);
  if (backups.length <= (modelDir === undefined ? 1 : 0)) return backups[0];
  throw new InvalidArgumentError('A run resumes from one folder. Give "modelDir" or one BackupAndRestore, not both.');
}

/** A checkpoint is also saved after each epoch. The period limits what a kill loses in a very long epoch. */
function savingOf(modelDir: string | undefined, backup: BackupAndRestore | undefined): Saving | undefined {
  if (!backup) return modelDir === undefined ? undefined : { checkpointDir: modelDir, saveSecs: DEFAULT_SAVE_SECS };
  const period = backup.saveFreq === 'epoch' ? { saveSecs: DEFAULT_SAVE_SECS } : { saveSteps: backup.saveFreq };
  return { checkpointDir: backup.backupDir, ...period, keepCheckpointMax: BACKUPS_KEPT };
}

function stateOf(trainer: ModelTrainer): ModelState {
  const { model, phase, graph, runtime } = trainer;
  trainer.countSteps();
  const weights = weightsOf(model).flatMap(({ weight, variable }) => (weight ? variable : []));
  const weightNames = new Set(weights.map((variable) => runtime.variables.history.names.get(variable)));
  const others = runtime.variables
    .list()
    .filter(({ name, live }) => live && graph.first.variables.has(name) && !weightNames.has(name));
  const { optimizer } = model;
  return {
    weights: digestOfData(weights),
    states: digestOfData(others.map(({ initialValue }) => initialValue(0))),
    compilation: phase,
    optimizer,
    steps: optimizer.iterations,
  };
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
    run: async () => (await testPass(model, { ...data, callbacks }, metrics)).results() as Logs,
  };
}

/** Runs a validation without notifying any callback. Stateful layers get their earlier state back afterwards. */
function onDemandValidation(
  model: tf.LayersModel,
  data: LimitedBatches,
  { metrics }: EpochArgs,
  directions: Evaluation['directions'],
): OnDemandEvaluation {
  return async (session) => {
    checkCanEvaluateOnDemand(data.batches);
    const before = readWeights(session);
    try {
      const tally = await withAverages(session, () =>
        testPass(model, { ...data, callbacks: new CallbackList([]) }, metrics),
      );
      const scores = tally.results();
      const own = filterValues(directions, (_direction, name) => Object.hasOwn(scores, name));
      return [{ name: 'eval', globalStep: session.globalStep, metrics: scores, directions: own }];
    } finally {
      for (const { name, value } of before) session.setVariable(name, value);
    }
  };
}
