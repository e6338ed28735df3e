// Training with evaluations, listeners and exports along the way: in one process, or as one role of a cluster.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { readTfConfig } from '../cluster/tf-config.js';
import type { OwnIdentity } from '../run/call.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import type { StopReason } from '../session/hook.js';
import { evaluatorsWork } from './distributed/evaluator.js';
import { runRole } from './distributed/run-role.js';
import { type Estimator, type EstimatorHooks, INTERNALS, isEstimator, type Scores } from './estimator.js';
import { type Call, type CallResult, trainRequestOf } from './evaluations/call.js';
import { EvalJob, type EvalSpec } from './evaluations/eval-job.js';
import { type EvaluationListener, isListener, refuseMisspeltMethods } from './evaluations/listeners.js';
import { EvaluatorHook, isEvaluated } from './evaluations/local-evaluation.js';
import { exporterNames } from './evaluations/scheduling-hook.js';
import { type EstimatorInput, isEstimatorInput } from './inputs.js';
import { TRAIN_RULES, type TrainOptions } from './training.js';

/** The training half of {@link trainAndEvaluate}. */
export interface TrainSpec extends Omit<TrainOptions<EstimatorHooks>, 'steps' | 'replay'> {
  readonly input: EstimatorInput;
}

/** The options of {@link trainAndEvaluate}. */
export interface TrainAndEvaluateOptions<MetricName extends string = never, Name extends string = string> {
  readonly train: TrainSpec;
  readonly eval: EvalSpec<Name> | readonly EvalSpec<Name>[];
  /** Called around each spec's evaluations. */
  readonly listeners?: readonly EvaluationListener<MetricName>[] | undefined;
  /** Runs past steps of this call again, bit for bit, and changes nothing on disk. */
  readonly replay?: TrainOptions['replay'];
}

/**
 * How {@link trainAndEvaluate} ended. If a hook paused the run, this has only the results so far, which may be none.
 */
export interface TrainAndEvaluateResult<MetricName extends string = never, Name extends string = string> {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** The last result of the first spec. */
  readonly metrics: Scores<MetricName>;
  /** The last result of each spec, by its name. */
  readonly evaluations: Readonly<Record<Name, Scores<MetricName>>>;
  /** With `replay`, the state of the run after its last step. */
  readonly replayed?: Checkpoint;
}

const OWNER = 'trainAndEvaluate';

function checkDistinct(what: string, names: readonly string[]): void {
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated === undefined) return;
  throw new InvalidArgumentError(`${OWNER}: two ${what} are named "${repeated}". Give each a name of its own.`);
}

async function runInOneProcess(call: Call): Promise<CallResult> {
  const { estimator, jobs, listeners } = call;
  const { training, checkpoints } = estimator[INTERNALS];
  const inherited = async () =>
    (await evaluatorsWork(estimator.modelDir, await checkpoints.folder.loadLatest()))?.exporters;
  let evaluator: EvaluatorHook | undefined;
  const request = trainRequestOf(call, undefined, (sinks) => {
    evaluator = new EvaluatorHook(estimator, jobs, listeners, sinks);
    return {
      hooks: [evaluator, evaluator.exportHook(inherited)],
      hasWorkAt: (last) => !isEvaluated(last, jobs),
      evaluateOnDemand: evaluator.evaluateOnDemand,
    };
  });
  const { globalStep, stopReason, recorded, replayed } = await training.train(request);
  return { globalStep, stopReason, replayed, history: recorded ?? evaluator!.evaluations };
}

/**
 * Trains, and between steps evaluates, calls the listeners, exports and saves. After a kill or a signal, the same call
 * resumes exactly. After a finish, it trains no further and returns the same result. Under `TF_CONFIG`, the process
 * plays its role in a cluster instead.
 *
 * @example
 * const { metrics } = await trainAndEvaluate(estimator, {
 *   train: { input: training.shuffle().batch(32).repeat(), maxSteps: 10_000 },
 *   eval: { input: heldOut.batch(256), everySteps: 500, exporters: [new BestExporter()] },
 * });
 */
export function trainAndEvaluate<MetricName extends string, const Name extends string = 'eval'>(
  estimator: Estimator<MetricName>,
  options: TrainAndEvaluateOptions<NoInfer<MetricName>, Name>,
): Promise<TrainAndEvaluateResult<MetricName, Name>> {
  return trainAndEvaluateAs(undefined, estimator, options);
}

/** `trainAndEvaluate` for the command line, which supplies its own identity for the run. */
export async function trainAndEvaluateAs<MetricName extends string, const Name extends string = 'eval'>(
  ownIdentity: OwnIdentity | undefined,
  estimator: Estimator<MetricName>,
  options: TrainAndEvaluateOptions<NoInfer<MetricName>, Name>,
): Promise<TrainAndEvaluateResult<MetricName, Name>> {
  checkArgument(`${OWNER}: the first argument`, estimator, isEstimator);
  checkOptions(OWNER, options, {
    train: is.required(is.object),
    eval: is.required(is.either(is.object, is.nonEmptyListOf(is.object))),
    listeners: is.listOf(isListener),
    replay: TRAIN_RULES.replay,
  });
  const { steps: _relative, replay: _replay, ...trainRules } = TRAIN_RULES;
  checkOptions(`${OWNER}: "train"`, options.train, { input: is.required(isEstimatorInput), ...trainRules });
  const listeners = (options.listeners ?? []) as readonly EvaluationListener[];
  const jobs = [options.eval].flat().map((spec) => new EvalJob(estimator, spec));
  const names = jobs.map(({ name }) => name);
  checkDistinct('evaluations', names);
  checkDistinct('exporters', exporterNames(jobs));
  for (const listener of listeners) refuseMisspeltMethods(listener);

  const call = { estimator, jobs, listeners, train: { ...options.train, replay: options.replay }, ownIdentity };
  const { cluster } = readTfConfig();
  const isInCluster = cluster && !options.replay;
  const { globalStep, stopReason, history, replayed } = await (isInCluster
    ? runRole(call, cluster)
    : runInOneProcess(call));

  const ours = history.filter(({ name }) => names.includes(name));
  const evaluations = Object.fromEntries(ours.map(({ name, metrics }) => [name, { ...metrics }]));
  const metrics = evaluations[names[0]!] ?? {};
  return { globalStep, stopReason, metrics, evaluations, ...(replayed && { replayed }) } as TrainAndEvaluateResult<
    MetricName,
    Name
  >;
}
