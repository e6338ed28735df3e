// The scores that a model has to beat.
import { countOf } from '../examples.js';
import type { Metrics } from '../scores.js';
import type { Prepared } from './prepare.js';

/** The held-out scores of always predicting the training labels' frequencies, or their mean. */
export function baselineOf({ recipe: { label }, training, heldOut }: Prepared): Metrics {
  const { values, categories = [] } = heldOut.labels;
  const meanOf = (score: (value: number) => number): number => {
    let sum = 0;
    for (const value of values) sum += score(value);
    return sum / values.length;
  };
  if (label.kind === 'numeric') return { rmse: Math.sqrt(meanOf((value) => (value - label.mean) ** 2)) };
  const counts = new Map<string, number>();
  for (const id of training.labels.values) {
    const name = training.labels.categories![id]!;
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const [commonest] = [...counts].reduce((leader, entry) => (entry[1] > leader[1] ? entry : leader));
  return {
    loss: meanOf((id) => -Math.log(counts.get(categories[id]!)! / countOf(training))),
    accuracy: meanOf((id) => Number(categories[id] === commonest)),
  };
}
