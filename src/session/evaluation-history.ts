// The results of a run's scheduled evaluations, which are stored in its checkpoints.
import type * as v from 'valibot';
import { type Checkpoint, isCheckpoint } from '../checkpoint/checkpoint.js';
import { checkArgument } from '../runtime/options.js';
import type { Evaluation } from './hook.js';
import { type EvaluationsSchema, sessionStateOf } from './saved-session.js';

/** One result in the history of a run. */
export type PastEvaluation = Pick<Evaluation, 'name' | 'globalStep' | 'metrics'>;

export type SavedEvaluations = v.InferOutput<typeof EvaluationsSchema>;

export const NO_EVALUATIONS: SavedEvaluations = { history: [], directions: {} };

/** The history with one more result, which replaces any earlier one of the same name and step. */
export function withEvaluation(saved: SavedEvaluations, evaluation: Evaluation): SavedEvaluations {
  const { name, globalStep, metrics, directions } = evaluation;
  const others = saved.history.filter((past) => past.name !== name || past.globalStep !== globalStep);
  return {
    history: [...others, { name, globalStep, metrics: { ...metrics } }],
    directions: { ...saved.directions, [name]: { ...directions } },
  };
}

/** Copies of the results, each with its directions. */
export function listEvaluations({ history, directions }: SavedEvaluations): Evaluation[] {
  return history.map((past) => ({ ...past, metrics: { ...past.metrics }, directions: directions[past.name] ?? {} }));
}

/** The last result of the evaluation called `name`. */
export function latestOf<Result extends PastEvaluation>(results: readonly Result[], name: string): Result | undefined {
  return results.findLast((each) => each.name === name);
}

/** Returns every scheduled evaluation up to a checkpoint, oldest first. */
export function evaluationsOf(checkpoint: Checkpoint): PastEvaluation[] {
  checkArgument('evaluationsOf: the argument', checkpoint, isCheckpoint);
  return structuredClone(sessionStateOf(checkpoint).evaluations?.history ?? []);
}
