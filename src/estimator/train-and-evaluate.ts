// Training with evaluations, listeners and exports along the way: in one process, or as one role of a cluster.
import { readTfConfig } from '../cluster/tf-config.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import type { StopReason } from '../session/hook.js';
import { coreOf, isEstimator } from './core.js';
import { evaluatorsWork } from './distributed/evaluator.js';
import { runRole } from './distributed/run-role.js';
import type { Estimator, Scores } from './estimator.js';
import { type Call, type CallResult, exporterNames, judge, reportFinished } from './evaluations/call.js';
import { EvalJob, type EvalSpec } from './evaluations/eval-job.js';
import { EvaluatorHook } from './evaluations/evaluator-hook.js';
import { ExportHook } from './evaluations/export-hook.js';
import { type EvaluationListener, isListener, refuseMisspeltMethods } from './evaluations/listeners.js';
import { isEstimatorInput } from './inputs.js';
import { TRAIN_RULES, type TrainRequest, withTrainingPlan } from './training.js';

/** The training half of {@link trainAndEvaluate}. */
export interface TrainSpec extends Omit<TrainRequest, 'steps'> {}

/** The options of {@link trainAndEvaluate}. */
export interface TrainAndEvaluateOptions<MetricName extends string = never, Name extends string = string> {
  readonly train: TrainSpec;
  readonly eval: EvalSpec<Name> | readonly EvalSpec<Name>[];
  /** Called around each spec's evaluations. */
  readonly listeners?: readonly EvaluationListener<MetricName>[] | undefined;
}

/** How {@link trainAndEvaluate} ended. A run that a signal paused has only the results that it had come to, or none. */
export interface TrainAndEvaluateResult<MetricName extends string = never, Name extends string = string> {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** The last result of the first spec. */
  readonly metrics: Scores<MetricName>;
  /** The last result of each spec, by its name. */
  readonly evaluations: Readonly<Record<Name, Scores<MetricName>>>;
}

const OWNER = 'trainAndEvaluate';

function checkDistinct(what: string, names: readonly string[]): void {
  const repeated = names.find((name, place) => names.indexOf(name) !== place);
  if (repeated === undefined) return;
  throw new InvalidArgumentError(`${OWNER}: two ${what} are named "${repeated}". Give each a name of its own.`);
}

function runInOneProcess(call: Call): Promise<CallResult> {
  return withTrainingPlan(call, undefined, async (plan) => {
    const verdict = judge(call, plan);
    if (verdict.finished && verdict.isEvaluated) return reportFinished(call, verdict.finished);

    const { core, jobs } = call;
    const { sinks, checkpoint } = plan;
    for (const job of jobs) await job.begin(sinks);
    const evaluator = new EvaluatorHook(call, verdict, sinks);
    const inherited = (await evaluatorsWork(core.modelDir, checkpoint))?.exporters;
    const { globalStep, stopReason } = await plan.run(evaluator, new ExportHook({ evaluator, jobs, sinks, inherited }));
    return { globalStep, stopReason, history: evaluator.history.state.history };
  });
}

/**
 * Trains, and between steps evaluates, calls the listeners, exports and saves. After a kill or a signal the same call
 * goes on exactly; after a finish it trains no further, and gives the same result. Under `TF_CONFIG`, the
 * process plays its role in a cluster instead.
 */
export async function trainAndEvaluate<MetricName extends string, const Name extends string = 'eval'>(
  estimator: Estimator<MetricName>,
  options: TrainAndEvaluateOptions<NoInfer<MetricName>, Name>,
): Promise<TrainAndEvaluateResult<MetricName, Name>> {
  checkArgument(`${OWNER}: the first argument`, estimator, isEstimator);
  checkOptions(OWNER, options, {
    train: is.required(is.object),
    eval: is.required(is.either(is.object, is.nonEmptyListOf(is.object))),
    listeners: is.listOf(isListener),
  });
  const { steps: _relative, ...trainRules } = TRAIN_RULES;
  checkOptions(`${OWNER}: "train"`, options.train, { input: is.required(isEstimatorInput), ...trainRules });
  const core = coreOf(estimator);
  const listeners = (options.listeners ?? []) as readonly EvaluationListener[];
  const jobs = [options.eval].flat().map((spec) => new EvalJob(core, spec));
  const names = jobs.map(({ name }) => name);
  checkDistinct('evaluations', names);
  checkDistinct('exporters', exporterNames(jobs));
  for (const listener of listeners) refuseMisspeltMethods(listener);

  const call = { core, jobs, listeners, train: options.train };
  const { cluster } = readTfConfig();
  const { globalStep, stopReason, history } = await (cluster ? runRole(call, cluster) : runInOneProcess(call));

  const ours = history.filter(({ name }) => names.includes(name));
  const evaluations = Object.fromEntries(ours.map(({ name, metrics }) => [name, { ...metrics }]));
  const metrics = evaluations[names[0]!] ?? {};
  return { globalStep, stopReason, metrics, evaluations } as TrainAndEvaluateResult<MetricName, Name>;
}
