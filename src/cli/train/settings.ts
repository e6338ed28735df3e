// The defaults of training. docs/command-line.md has the scores that they reach.
import type { TrainFlags } from '../flags.js';
import type { Recipe } from '../recipe.js';

export interface Settings {
  readonly model: Recipe['model'];
  readonly batchSize: number;
  readonly evalEverySteps: number;
  readonly maxSteps: number;
}

const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

/** Evaluations come about once for each pass over the rows, at round steps, and not too rarely on a large table. */
const EVALUATION_STEPS = { unit: 50, most: 2000 };
const MOST_EVALUATIONS = 200;

export function settingsFor(flags: TrainFlags, trainRowCount: number): Settings {
  const kind = flags.model;
  const { hidden = [128, 64], dropout = 0, learningRate = kind === 'linear' ? 0.01 : 0.001 } = flags;
  const { batchSize = clamp(2 ** Math.floor(Math.log2(trainRowCount / 256)), 32, 256) } = flags;
  const { unit, most } = EVALUATION_STEPS;
  const period = clamp(unit * Math.round(trainRowCount / batchSize / unit), unit, most);
  const { evalEverySteps = period, maxSteps = MOST_EVALUATIONS * period } = flags;
  return { model: { kind, hidden: [...hidden], dropout, learningRate }, batchSize, evalEverySteps, maxSteps };
}
