// Formats the metrics of an evaluation for the terminal.
import { aligned, counted, rounded } from './output.js';

export type Metrics = Readonly<Record<string, number>>;

/** The metrics that are printed, in order. `--json` gives the rest. */
const MEANINGS: Readonly<Record<string, string>> = {
  loss: 'what training lowers; 0 is perfect',
  accuracy: 'the share of rows whose class is right',
  auc: 'how well the two classes are told apart; 0.5 is guessing, and 1 is perfect',
  precision: 'of the rows predicted positive, the share that are',
  recall: 'of the positive rows, the share that are found',
  rmse: "the typical error, in the label's units; large errors count for more",
  mae: "the average error, in the label's units",
  r2: "the share of the label's variance that is explained; 0 is guessing, and 1 is perfect",
};

const shownOf = (metrics: Metrics): string[] => Object.keys(MEANINGS).filter((name) => name in metrics);

/** Formats the main metrics on one line, as in `loss 0.21, accuracy 0.93`. */
export function headline({ precision: _precision, recall: _recall, ...metrics }: Metrics): string {
  const parts = shownOf(metrics).map((name) => `${name} ${rounded(metrics[name]!)}`);
  return parts.join(', ');
}

/** The name of the one metric that says most about a model. */
export const mainMetricOf = (metrics: Metrics): string =>
  ['auc', 'accuracy', 'rmse'].find((name) => name in metrics) ?? 'loss';

/** A line for each metric, with what it means. */
export function explained(metrics: Metrics): string {
  const meaningOf = (name: string) =>
    name === 'auc' && Number.isNaN(metrics.auc) ? 'not defined, as all rows have the same class' : MEANINGS[name]!;
  return aligned(shownOf(metrics).map((name) => [name, rounded(metrics[name]!), meaningOf(name)]));
}

/** A matrix of more classes would not fit a terminal. */
const MOST_CLASSES_IN_MATRIX = 12;

/** `matrix[label][prediction]` counts rows. */
export function describeConfusion(classes: readonly string[], matrix: readonly (readonly number[])[]): string {
  if (classes.length <= MOST_CLASSES_IN_MATRIX) {
    const rows = matrix.map((counts, label) => [classes[label]!, ...counts.map((count) => counted(count))]);
    return `Confusion matrix, with a row for each true class and a column for each predicted one:\n${aligned([['', ...classes], ...rows])}`;
  }
  const mistakes = matrix
    .flatMap((counts, label) =>
      counts.flatMap((count, predicted) => (count > 0 && predicted !== label ? { label, predicted, count } : [])),
    )
    .sort((a, b) => b.count - a.count)
    .slice(0, MOST_CLASSES_IN_MATRIX)
    .map(({ label, predicted, count }) => [counted(count), classes[label]!, 'taken for', classes[predicted]!]);
  return `The commonest mistakes (--json gives the whole confusion matrix):\n${aligned(mistakes.length > 0 ? mistakes : [['none']])}`;
}

export function withoutStep({ global_step: _, ...metrics }: Metrics): Metrics {
  return metrics;
}
