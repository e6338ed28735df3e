// Some work happens only because a call ends: a final unscheduled evaluation, the end of a partial epoch, restoring the
// best weights. The final checkpoint holds the results of that work and also the values that it overwrote, so that a
// later call with a higher limit continues as if the first had never ended.
import { Checkpoint, type SavedVariable } from '../checkpoint/checkpoint.js';
import { filterValues } from '../runtime/records.js';
import { isSameState } from '../runtime/saved-state.js';
import { Value } from '../runtime/value.js';
import { type BeforeEnd, sessionStateOf } from './saved-session.js';

export const NOTHING_OVERWRITTEN: BeforeEnd = { variables: {}, hooks: {}, evaluations: [] };

/** Adds to `known` the variables of `before` that differ in `after`. The oldest value of each is kept. */
export function withChangedVariables(
  known: BeforeEnd,
  before: Iterable<SavedVariable>,
  after: readonly SavedVariable[],
): BeforeEnd {
  const now = new Map(after.map(({ name, value }) => [name, value.data]));
  const changed = [...before].filter(({ name, value }) => !isSameState(value.data, now.get(name)));
  const variables = Object.fromEntries(changed.map(({ name, value }) => [name, value.data]));
  return { ...known, variables: { ...variables, ...known.variables } };
}

/** Adds to `known` the hook states and the evaluations that differ between two snapshots. */
export function withChangedStates(known: BeforeEnd, before: Checkpoint, after: Checkpoint): BeforeEnd {
  const [earlier, later] = [sessionStateOf(before), sessionStateOf(after)];
  const hooks = filterValues(earlier.hooks, (state, key) => !isSameState(state, later.hooks[key]));
  const added = later.evaluations?.history.slice(earlier.evaluations?.history.length) ?? [];
  return {
    ...known,
    hooks: { ...hooks, ...known.hooks },
    evaluations: [...known.evaluations, ...added.map(({ name }) => name)],
  };
}

/**
 * Undoes the end-of-call work in a checkpoint: its effects on hooks, evaluations and, unless `keepsVariables`,
 * variables.
 */
export function beforeItsEnd(checkpoint: Checkpoint, { keepsVariables = false } = {}): Checkpoint {
  const { globalStep, path } = checkpoint;
  const { beforeEnd, hooks, evaluations } = sessionStateOf(checkpoint);
  if (!beforeEnd) return checkpoint;
  const variables = [...checkpoint.variables.values()].map((variable) => {
    const data = Object.hasOwn(beforeEnd.variables, variable.name) && beforeEnd.variables[variable.name];
    return data && !keepsVariables ? { ...variable, value: new Value(variable.shape, variable.dtype, data) } : variable;
  });
  const history = evaluations?.history.filter(
    (past) => past.globalStep !== globalStep || !beforeEnd.evaluations.includes(past.name),
  );
  const state = {
    ...checkpoint.state,
    hooks: { ...hooks, ...beforeEnd.hooks },
    evaluations: evaluations && { ...evaluations, history },
    beforeEnd: keepsVariables ? { ...NOTHING_OVERWRITTEN, variables: beforeEnd.variables } : undefined,
  };
  return new Checkpoint({ globalStep, variables, state, path });
}
