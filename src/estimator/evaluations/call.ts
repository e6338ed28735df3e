// A `trainAndEvaluate` call whose options have been checked, as one process or as one role of a cluster sees it.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Trainer } from '../../cluster/trainer.js';
import type { OwnIdentity } from '../../run/call.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import type { PastEvaluation } from '../../session/evaluation-history.js';
import type { HookOrFactory, StopReason } from '../../session/hook.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { Estimator } from '../estimator.js';
import type { Evaluating, TrainRequest } from '../training.js';
import type { EvalJob } from './eval-job.js';
import type { EvaluationListener } from './listeners.js';

export interface Call {
  readonly estimator: Estimator;
  readonly train: TrainRequest;
  readonly jobs: readonly EvalJob[];
  readonly listeners: readonly EvaluationListener[];
  readonly ownIdentity: OwnIdentity | undefined;
}

export interface CallResult {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  readonly history: readonly PastEvaluation[];
  readonly replayed?: Checkpoint | undefined;
}

/** Checks the evaluation names that hooks watch. A misspelt name would otherwise fail only at the first evaluation. */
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

/** Builds the call's training request, with the hooks that `evaluate` returns for its evaluations. */
export function trainRequestOf(
  { train, jobs, ownIdentity }: Call,
  trainer: Trainer | undefined,
  evaluate: (sinks: RunSinks) => Omit<Evaluating, 'evaluations'>,
): TrainRequest {
  const evaluating: TrainRequest['evaluating'] = async (hooks, sinks) => {
    checkWatchedNames(
      hooks,
      jobs.map(({ name }) => name),
    );
    const evaluations = await Promise.all(jobs.map(async (job) => [job.name, await job.openData()] as const));
    return { ...evaluate(sinks), evaluations: Object.fromEntries(evaluations) };
  };
  return { ...train, trainer, ownIdentity, evaluating };
}
