// Picks variables by name or shape, inside a graph or model function.
import type * as tf from '@tensorflow/tfjs';
import { checkArgument, is, type Rule, rule } from '../runtime/options.js';
import type { Shape } from '../runtime/value.js';
import { recordingFor } from './active.js';
import { StandIn } from './variables/stand-in.js';

/** A variable as a {@link VariableMatch} sees it. `name` is the one that checkpoints use, such as `dense_1/kernel`. */
export interface NamedShape {
  readonly name: string;
  readonly shape: Shape;
}

/** Picks variables: a pattern to look for in the name, or a test of the name and shape. */
export type VariableMatch = RegExp | ((variable: NamedShape) => boolean);

export const isVariableMatch: Rule = is.either(
  rule('a regular expression', (value) => value instanceof RegExp),
  rule('a function of { name, shape }', is.function.accepts),
);

export function matches(match: VariableMatch, { name, shape }: NamedShape): boolean {
  // Unlike `test`, `search` keeps no state in a pattern that has the flag g.
  return match instanceof RegExp ? name.search(match) >= 0 : match({ name, shape });
}

/** Every variable of the model so far, frozen ones included. */
export function modelVariables(caller: string): NamedShape[] {
  return recordingFor(caller)
    .options.store.list()
    .filter(({ role }) => role === 'model');
}

/**
 * The variables that the function has used so far and that are not frozen, or those of them that `match` picks. Call it
 * after the layers have been applied.
 *
 * @example
 * const trainOp = optimizers.adam().minimize(loss, { variables: trainableVariables(/^head/) });
 */
export function trainableVariables(match: VariableMatch = () => true): tf.Variable[] {
  checkArgument('trainableVariables: the argument', match, isVariableMatch);
  const { variables } = recordingFor('trainableVariables()');
  return variables.trainable().filter((variable) => {
    const name = variables.nameOf(variable);
    // A variable that was built outside the function keeps TF.js's name, which its owner may rely on.
    if (StandIn.is(variable)) Object.assign(variable, { name });
    return matches(match, { name, shape: variable.shape });
  });
}
