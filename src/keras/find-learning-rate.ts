// The learning-rate range test (Smith 2017). It trains a copy of the weights in an engine of its own, so the model, its
// optimizer and its compiled steps are not affected.
import type * as tf from '@tensorflow/tfjs';
import { Dataset } from '../data/dataset.js';
import { toInput } from '../data/input.js';
import { InvalidArgumentError, NanLossError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { meanOf } from '../runtime/numbers.js';
import { is, rule } from '../runtime/options.js';
import type { Hook } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop } from '../session/loop.js';
import { StepGraph } from '../session/step-graph.js';
import { Workspace } from '../session/workspace.js';
import { TracedFunction } from '../trace/traced-function.js';
import { DEFAULT_BATCH_SIZE, type ModelData, rowCountOf, toTable } from './data/batches.js';
import { classWeigher } from './data/weights.js';
import type { FitArgs } from './fit.js';
import { LISTENER_RULES } from './listeners.js';
import { checkCompiled } from './model/compiled-model.js';
import { type Columns, trainStep } from './model/steps.js';
import { TRAINING_RULES, type TrainingArgs } from './model/trainer.js';
import { toOptimizer } from './optimizers/tfjs-rules.js';
import { readArgs } from './tfjs-args.js';

/** The arguments of {@link findLearningRate}. With `verbose` above 0, it logs its suggestion. */
export interface FindLearningRateArgs
  extends TrainingArgs,
    Pick<FitArgs, 'batchSize' | 'shuffle' | 'sampleWeight' | 'verbose'> {
  /** The first rate. The default is 1e-7. */
  readonly minRate?: number | undefined;
  /** The last rate. The default is 10. */
  readonly maxRate?: number | undefined;
  /** How many rates to try, one for each step. The default is 100. */
  readonly steps?: number | undefined;
}

/** The result of {@link findLearningRate}. */
export interface LearningRateCurve {
  /** The rates that were tried. They rise evenly on a log scale, and end early if the loss blows up. */
  readonly rates: number[];
  /** The batch's loss in the step at each rate. */
  readonly losses: number[];
  /** A tenth of the rate at which the smoothed loss was lowest. Training is already unstable at that rate itself. */
  readonly suggested: number;
}

/** How many batches are averaged to smooth out their noise. */
const SMOOTHING = 5;

/**
 * Trains one step at each of a series of rising rates, and suggests a rate from the losses. It starts from the model's
 * weights and a fresh optimizer of the compiled kind, and changes neither the model nor its optimizer.
 *
 * @example
 * const { suggested } = await findLearningRate(model, x, y, { batchSize: 64 });
 * model.compile({ optimizer: tf.train.adam(suggested), loss: 'meanSquaredError' });
 */
export async function findLearningRate(
  model: tf.LayersModel,
  x: ModelData,
  y: ModelData,
  given: FindLearningRateArgs = {},
): Promise<LearningRateCurve> {
  checkCompiled('findLearningRate', model);
  const args = readArgs('findLearningRate', given, {
    ...TRAINING_RULES,
    batchSize: is.positiveInteger,
    shuffle: is.boolean,
    sampleWeight: is.anything,
    verbose: LISTENER_RULES.verbose,
    minRate: is.positive,
    maxRate: is.positive,
    steps: rule('a whole number, 10 or more', (value) => is.integer.accepts(value) && (value as number) >= 10),
  });
  const { minRate = 1e-7, maxRate = 10, steps = 100 } = args;
  if (minRate >= maxRate) {
    throw new InvalidArgumentError(`findLearningRate: "minRate" (${minRate}) must be below "maxRate" (${maxRate}).`);
  }
  const rates = Array.from({ length: steps }, (_, step) => minRate * (maxRate / minRate) ** (step / (steps - 1)));
  const losses: number[] = [];
  await trainCopy(model, x, y, args, rangeTest(rates, losses));
  if (losses.length === 0) {
    throw new NanLossError('findLearningRate: the loss is not finite before any update. Check the data for NaN.');
  }

  const reach = Math.floor(SMOOTHING / 2);
  const smoothed = losses.map((_, step) => meanOf(losses.slice(Math.max(0, step - reach), step + reach + 1)));
  const lowest = smoothed.reduce((best, loss, step) => (loss < smoothed[best]! ? step : best), 0);
  const suggested = rates[lowest]! / 10;
  if (args.verbose) log.info(`The loss was lowest at a rate of ${rates[lowest]!.toPrecision(2)}. Try a tenth of that.`);
  return { rates: rates.slice(0, losses.length), losses, suggested };
}

/** Sets each rate in turn and fills `losses`, until the rates run out or the loss is four times what it was at first. */
function rangeTest(rates: readonly number[], losses: number[]): Hook {
  return {
    name: 'findLearningRate',
    beforeRun({ session }) {
      session.setLearningRate(rates[losses.length]!);
      return { fetches: 'loss' };
    },
    afterRun({ requestStop }, { results }) {
      const isValid = Number.isFinite(results);
      if (isValid) losses.push(results as number);
      const hasBlownUp = () => {
        const first = meanOf(losses.slice(0, SMOOTHING));
        return meanOf(losses.slice(-SMOOTHING)) - first > 3 * Math.abs(first);
      };
      if (!isValid || hasBlownUp() || losses.length === rates.length) requestStop();
    },
  };
}

async function trainCopy(
  model: tf.LayersModel,
  x: ModelData,
  y: ModelData,
  args: FindLearningRateArgs,
  hook: Hook,
): Promise<void> {
  const {
    batchSize = DEFAULT_BATCH_SIZE,
    shuffle = true,
    seed = 0,
    sampleWeight,
    metrics = {},
    engine,
    threads,
  } = args;
  const table = toTable(model, 'the training data', { features: x, labels: y, sampleWeight });
  const rows = Dataset.fromArrays(classWeigher(model, args.classWeight)(table));
  // Every batch is full, since a short one would be noisier than its neighbours.
  const batches = (shuffle ? rows.shuffle({ seed }) : rows).repeat().batch(Math.min(batchSize, rowCountOf(table)));
  const input = new InputFeed(toInput(batches));
  const step = (columns: object) =>
    trainStep(model, columns as Columns, args.optimizer ?? toOptimizer(model.optimizer), metrics);
  const traced = new TracedFunction(step, { training: true });
  const graph = StepGraph.fromSample(traced, (await input.sample())!);
  const workspace = await Workspace.create(traced.variables, { engine, threads, live: false });
  try {
    await Loop.runToEnd({ graph, workspace, input, seed, hooks: [hook] }, graph.outputs.update);
  } finally {
    workspace.dispose();
  }
}
