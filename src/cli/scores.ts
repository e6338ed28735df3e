// The metrics of an evaluation, as a person reads them.
import { aligned, rounded } from './output.js';

export type Metrics = Readonly<Record<string, number>>;

/** Those that are shown, in order. `--json` gives the rest. */
const MEANINGS: Readonly<Record<string, string>> = {
  loss: 'what training lowers; 0 is perfect',
  accuracy: 'the share of rows whose class is right',
  auc: 'how well the two classes are told apart; 0.5 is guessing, and 1 is perfect',
  rmse: "the typical error, in the label's units; large errors count for more",
  mae: "the average error, in the label's units",
  r2: "the share of the label's variance that is explained; 0 is guessing, and 1 is perfect",
};

const shownOf = (metrics: Metrics): string[] => Object.keys(MEANINGS).filter((name) => name in metrics);

/** `loss 0.21, accuracy 0.93`. */
export function headline(metrics: Metrics): string {
  const parts = shownOf(metrics).map((name) => `${name} ${rounded(metrics[name]!)}`);
  return parts.join(', ');
}

/** A line for each metric, with what it means. */
export function explained(metrics: Metrics): string {
  return aligned(shownOf(metrics).map((name) => [name, rounded(metrics[name]!), MEANINGS[name]!]));
}

export function withoutStep({ global_step: _, ...metrics }: Metrics): Metrics {
  return metrics;
}
