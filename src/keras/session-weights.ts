// A model's weights by way of its session. With `optimizers.averageWeights` there are two sets: those that train, and
// their averages, which are what is scored, saved for use elsewhere, and left in the model at the end.
import { type TensorData, Value } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Session } from '../session/hook.js';

type Weight = VariableInfo & { readonly value: Value };

/** Trainable or not. */
export const weightsIn = ({ variables }: Session): VariableInfo[] => variables.filter(({ role }) => role === 'model');

function read(session: Session, { name, dtype }: VariableInfo): Value {
  const value = session.getVariable(name);
  return typeof value === 'number' ? Value.scalar(value, dtype) : value;
}

/** A copy of each weight as it trains. */
export function readWeights(session: Session): Weight[] {
  return weightsIn(session).map((weight) => ({ ...weight, value: read(session, weight) }));
}

/** A copy of each weight as a validation would score it now. */
export function readScoredWeights(session: Session): Weight[] {
  const averages = new Map(session.variables.map((variable) => [variable.averageOf, variable]));
  return weightsIn(session).map((weight) => ({ ...weight, value: read(session, averages.get(weight.name) ?? weight) }));
}

/** Sets the weights of these names, and their averages too. */
export function restoreWeights(session: Session, weights: Readonly<Record<string, TensorData>>): void {
  for (const { name, shape, dtype, averageOf } of session.variables) {
    const data = weights[averageOf ?? name];
    if (data) session.setVariable(name, new Value(shape, dtype, data));
  }
}

export function adoptAverages(session: Session): void {
  for (const { name, averageOf } of session.variables) {
    if (averageOf !== undefined) session.setVariable(averageOf, session.getVariable(name));
  }
}

/** The model holds the averages while `body` runs. */
export async function withAverages<Result>(session: Session, body: () => Promise<Result>): Promise<Result> {
  const averaged = session.variables.flatMap(({ averageOf }) => averageOf ?? []);
  const own = new Map(averaged.map((name) => [name, session.getVariable(name)]));
  adoptAverages(session);
  try {
    return await body();
  } finally {
    for (const [name, value] of own) session.setVariable(name, value);
  }
}
