import type { Metrics } from '../output.js';
import type { Prepared } from './prepare.js';

/** What always predicting the training labels' frequencies, or their mean, would score on the held-out rows. */
export function baselineOf({ recipe: { label }, training, heldOut }: Prepared): Metrics {
  const { length } = heldOut.labels;
  if (label.kind === 'numeric') {
    const squares = (heldOut.labels as Float32Array).reduce((sum, value) => sum + (value - label.mean) ** 2, 0);
    return { rmse: Math.sqrt(squares / length) };
  }
  const counts = new Map<string, number>();
  for (const name of training.labels as string[]) counts.set(name, (counts.get(name) ?? 0) + 1);
  const [commonest] = [...counts].reduce((leader, entry) => (entry[1] > leader[1] ? entry : leader));
  const labels = heldOut.labels as string[];
  return {
    loss: labels.reduce((sum, name) => sum - Math.log(counts.get(name)! / training.labels.length), 0) / length,
    accuracy: labels.filter((name) => name === commonest).length / length,
  };
}
