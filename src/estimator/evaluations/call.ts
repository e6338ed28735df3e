// A `trainAndEvaluate` call, and whether it is the one that already finished in its folder. If so it must not train on,
// or a job that is simply started again would undo its own early stop.
import { InvalidArgumentError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import type { Hook, HookOrFactory, StopReason } from '../../session/hook.js';
import { hookName } from '../../session/hook-checks.js';
import { runStateOf } from '../../session/run-state.js';
import type { Core } from '../core.js';
import { limitReached, type TrainingPlan, type TrainRequest } from '../training.js';
import type { EvalJob } from './eval-job.js';
import type { PastEvaluation } from './history.js';
import type { EvaluationListener } from './listeners.js';
import { scheduleStateOf } from './scheduling-hook.js';

/** A call whose options have been checked. */
export interface Call {
  readonly core: Core;
  readonly train: TrainRequest;
  readonly jobs: readonly EvalJob[];
  readonly listeners: readonly EvaluationListener[];
}

export interface CallResult {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  readonly history: readonly PastEvaluation[];
}

/** What decides where a call ends, and what it leaves behind. */
export type CallTerms = {
  readonly maxSteps: number | undefined;
  /** Each hook and listener, since any may be the one that stops it. Built-in stoppers include their options. */
  readonly stoppers: readonly string[];
  readonly exporters: readonly string[];
};

/** How a call stands to the checkpoint that it starts from. */
export interface Verdict {
  readonly terms: CallTerms;
  /** Why the call takes no step, if it takes none. */
  readonly stop: StopReason | undefined;
  /** Given when the checkpoint already says so, and there is no need even to open a session. */
  readonly finished: CallResult | undefined;
  /** Whether the checkpoint's step has had all of this call's evaluations and exports. */
  readonly isEvaluated: boolean;
}

export const exporterNames = (jobs: readonly EvalJob[]): string[] =>
  jobs.flatMap(({ exporters }) => exporters.map(({ name }) => name));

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

function termsOf({ train, jobs, listeners }: Call, { hooks }: TrainingPlan): CallTerms {
  const describe = (hook: Hook & { readonly stoppingRule?: string }) => hookName(hook) + (hook.stoppingRule ?? '');
  // What is no object is no hook, as the session is about to say.
  const described = hooks.map((hook) => (hook ? describe(hook as Hook) : ''));
  const stoppers = [...described, ...listeners.map(() => 'listener')];
  return { maxSteps: train.maxSteps, stoppers, exporters: exporterNames(jobs) };
}

/** Whether each of `some` is among `all`, as often. */
function areAmong(some: readonly string[], all: readonly string[]): boolean {
  const count = (list: readonly string[], item: string): number => list.filter((each) => each === item).length;
  return some.every((item) => count(some, item) <= count(all, item));
}

/** A stop stands until the limit or the input changes, or something that could have asked for it changes or goes. */
export function judge(call: Call, plan: TrainingPlan): Verdict {
  const names = call.jobs.map(({ name }) => name);
  checkWatchedNames(plan.hooks, names);
  const terms = termsOf(call, plan);
  const { checkpoint } = plan;
  if (!checkpoint) return { terms, stop: undefined, finished: undefined, isEvaluated: false };

  const { globalStep } = checkpoint;
  const { finished, stopReason, input } = runStateOf(checkpoint);
  const saved = scheduleStateOf(checkpoint);
  // A plain `train` carries the state along, but its terms are then those of a call before the last.
  const earlier = saved?.globalStep === globalStep ? saved.terms : undefined;
  const stands =
    finished &&
    earlier !== undefined &&
    earlier.maxSteps === terms.maxSteps &&
    input?.fingerprint === plan.input.fingerprint &&
    (stopReason?.kind !== 'hook' || areAmong(earlier.stoppers, terms.stoppers));
  const stop = stands ? stopReason : limitReached(checkpoint, terms.maxSteps);

  const history = saved?.history ?? [];
  const evaluated = history.filter((past) => past.globalStep === globalStep).map(({ name }) => name);
  return {
    terms,
    stop,
    finished: stop && finished ? { globalStep, stopReason: stop, history } : undefined,
    isEvaluated: earlier !== undefined && areAmong(names, evaluated) && areAmong(terms.exporters, earlier.exporters),
  };
}

/** Says that the call has nothing to do, and gives its result. */
export function reportFinished({ core }: Call, result: CallResult): CallResult {
  const { globalStep, stopReason } = result;
  log.info(`Training in ${core.modelDir} has already finished, at step ${globalStep}: ${stopReason.message}.`);
  return result;
}
