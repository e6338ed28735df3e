// The `evaluate` command only observes: its result is logged, and nothing else in the run is affected.
import type { Input } from '../data/batch.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { latestOf } from '../session/evaluation-history.js';
import type { Evaluation, Session } from '../session/hook.js';
import type { RunSinks } from '../sinks/run-sinks.js';

/** Scores the session's present weights on each of the run's evaluations. */
export type OnDemandEvaluation = (session: Session) => Promise<Evaluation[]>;

/** A result is logged unless a scheduled evaluation of the same step has been. */
export const withLogging =
  (evaluate: OnDemandEvaluation, sinks: RunSinks): OnDemandEvaluation =>
  async (session) => {
    const results = await evaluate(session);
    const isNew = ({ name }: Evaluation): boolean =>
      latestOf(session.evaluations, name)?.globalStep !== session.globalStep;
    for (const result of results.filter(isNew)) sinks.evaluation({ ...result, isOnDemand: true });
    return results;
  };

export function checkCanEvaluateOnDemand(input: Pick<Input, 'readsOnce'>): void {
  if (!input.readsOnce) return;
  throw new InvalidArgumentError(
    "This run's evaluation data can be read only once, so an extra evaluation would take rows from the next scheduled one.",
  );
}
