// With `optimizers.averageWeights`, validation scores the averages, and the model ends up holding them, as in Keras.
import type { Session } from '../../session/hook.js';

/** Gives each averaged weight its average, and returns a function that undoes that. */
export function adoptAverages(session: Session): () => void {
  const replaced = session.variables.flatMap(({ name, averageOf }) => {
    if (averageOf === undefined) return [];
    const own = session.getVariable(averageOf);
    session.setVariable(averageOf, session.getVariable(name));
    return { name: averageOf, own };
  });
  return () => {
    for (const { name, own } of replaced) session.setVariable(name, own);
  };
}
