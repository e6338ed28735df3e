import { readTfConfig } from '../cluster/tf-config.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { HookOrFactory, StopReason } from '../session/hook.js';
import { runStateOf } from '../session/run-state.js';
import { coreOf, isEstimator } from './core.js';
import { type Call, type CallResult, runRole } from './distributed/run-role.js';
import type { Estimator, Scores } from './estimator.js';
import { EvalJob, type EvalSpec } from './eval-job.js';
import {
  type EvaluationListener,
  EvaluatorHook,
  ExportHook,
  evaluatorStateOf,
  type PastEvaluation,
} from './evaluator-hook.js';
import { areAmong, type CallTerms, standingStop, stoppersOf } from './finished-call.js';
import { type EstimatorInput, isEstimatorInput } from './inputs.js';
import type { Predictions } from './predictions.js';
import { type Supervision, TRAIN_RULES, type TrainingPlan, type TrainOptions, train } from './training.js';

/** The training half of {@link trainAndEvaluate}. */
export interface TrainSpec extends Omit<TrainOptions, 'steps'> {
  readonly input: EstimatorInput;
}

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

const isListener = rule('an object with beforeEvaluation(), afterEvaluation() or both', (value) => {
  const { beforeEvaluation, afterEvaluation } = (value ?? {}) as EvaluationListener;
  const methods = [beforeEvaluation, afterEvaluation].filter((method) => method !== undefined);
  return methods.length > 0 && methods.every(is.function.accepts);
});

function checkDistinct(what: string, names: readonly string[]): void {
  const repeated = names.find((name, place) => names.indexOf(name) !== place);
  if (repeated === undefined) return;
  throw new InvalidArgumentError(`${OWNER}: two ${what} are named "${repeated}". Give each a name of its own.`);
}

function checkWatchedNames(hooks: readonly HookOrFactory[], names: readonly string[]): void {
  for (const hook of hooks) {
    const { name, evalName } = (hook ?? {}) as { name?: string; evalName?: unknown };
    if (typeof evalName !== 'string' || names.includes(evalName)) continue;
    throw new InvalidArgumentError(
      `${name ?? 'A hook'} watches the evaluation "${evalName}", but the run has ${listNames(names)}.` +
        didYouMean(evalName, names),
    );
  }
}

async function runInOneProcess({ core, jobs, listeners, train: spec, termsOf }: Call): Promise<CallResult> {
  let results: { readonly history: readonly PastEvaluation[] } = { history: [] };
  const supervise = async (plan: TrainingPlan): Promise<Supervision> => {
    const { checkpoint, sinks } = plan;
    const terms = termsOf(plan);
    const saved = checkpoint && evaluatorStateOf(checkpoint);
    const final = saved?.history.filter(({ globalStep }) => globalStep === checkpoint?.globalStep) ?? [];
    // A plain `train` carries the state along, but has not evaluated its last step.
    const earlier = final.length > 0 ? saved : undefined;
    const stop = standingStop(plan, terms, earlier?.terms);
    const lacksNothing =
      earlier &&
      runStateOf(checkpoint!).finished &&
      areAmong(
        jobs.map(({ name }) => name),
        final.map(({ name }) => name),
      ) &&
      areAmong(terms.exporters, earlier.terms.exporters);
    if (stop && lacksNothing) {
      log.info(
        `Training in ${core.modelDir} has already finished, at step ${checkpoint!.globalStep}: ${stop.message}.`,
      );
      results = earlier;
      return { finished: stop };
    }
    for (const job of jobs) await job.begin(sinks);
    const evaluator = new EvaluatorHook({ core, jobs, listeners, sinks, terms, standingStop: stop });
    results = evaluator;
    return { hooks: [evaluator, new ExportHook(evaluator, jobs, sinks)] };
  };
  const { input, ...options } = spec;
  const { globalStep, stopReason } = await train(core, input, options, supervise);
  return { globalStep, stopReason, history: results.history };
}

/**
 * Trains, and between steps evaluates, calls the listeners, exports and saves. After a kill or a signal the same call
 * goes on exactly; after a finish it trains no further, and gives the same result. Under `TF_CONFIG`, the
 * process plays its role in a cluster instead.
 */
export async function trainAndEvaluate<MetricName extends string, const Name extends string = 'eval'>(
  estimator: Estimator<MetricName, Predictions>,
  options: TrainAndEvaluateOptions<NoInfer<MetricName>, Name>,
): Promise<TrainAndEvaluateResult<MetricName, Name>> {
  checkArgument(`${OWNER}: the first argument`, estimator, isEstimator);
  const isSpecList = rule('a list of one or more', (value) => Array.isArray(value) && value.length > 0);
  checkOptions(OWNER, options, {
    train: is.required(is.object),
    eval: is.required(is.either(is.object, isSpecList)),
    listeners: is.listOf(isListener),
  });
  const { steps: _relative, ...trainRules } = TRAIN_RULES;
  checkOptions(`${OWNER}: "train"`, options.train, { input: is.required(isEstimatorInput), ...trainRules });
  const core = coreOf(estimator);
  const listeners = (options.listeners ?? []) as readonly EvaluationListener[];
  const jobs = [options.eval].flat().map((spec) => new EvalJob(core, spec));
  const names = jobs.map(({ name }) => name);
  const exporters = jobs.flatMap((job) => job.exporters.map(({ name }) => name));
  checkDistinct('evaluations', names);
  checkDistinct('exporters', exporters);

  const termsOf = (plan: TrainingPlan): CallTerms => {
    checkWatchedNames(plan.hooks, names);
    return { maxSteps: options.train.maxSteps, stoppers: stoppersOf(plan, listeners.length), exporters };
  };
  const call = { core, jobs, listeners, train: options.train, termsOf };
  const { cluster } = readTfConfig();
  const { globalStep, stopReason, history } = await (cluster ? runRole(call, cluster) : runInOneProcess(call));

  const ours = history.filter(({ name }) => names.includes(name));
  const evaluations = Object.fromEntries(ours.map(({ name, metrics }) => [name, { ...metrics }]));
  const metrics = evaluations[names[0]!] ?? {};
  return { globalStep, stopReason, metrics, evaluations } as TrainAndEvaluateResult<MetricName, Name>;
}
