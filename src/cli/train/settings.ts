// The defaults of training. docs/command-line.md has the scores that they reach.
import type { TrainFlags } from '../flags.js';
import { EMBEDDING_DIMENSION, MOST_ONE_HOT } from '../model.js';
import type { Feature, Recipe } from '../recipe.js';

export interface Settings {
  readonly model: Recipe['model'];
  readonly batchSize: number;
  readonly evalEverySteps: number;
  readonly maxSteps: number;
}

const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

/** Evaluations come about once for each pass over the rows, at round steps, and not too rarely on a large table. */
const EVALUATION_STEPS = { unit: 100, most: 2000 };
const MOST_EVALUATIONS = 200;
/** The power of two that makes a pass over the rows at least `stepsInPass` steps, within bounds. */
const BATCH_SIZE = { stepsInPass: 256, least: 32, most: 256 };
const WEIGHT_DECAY = { perInputPerRow: 55, most: 2 };

export function settingsFor(flags: TrainFlags, features: readonly Feature[], trainRowCount: number): Settings {
  const kind = flags.model;
  const { hidden = [128], dropout = 0, learningRate = kind === 'linear' ? 0.01 : 0.003 } = flags;
  const { batchSize = batchSizeFor(trainRowCount) } = flags;
  const weightDecay = weightDecayFor(features, trainRowCount);
  const { unit, most } = EVALUATION_STEPS;
  const period = clamp(unit * Math.round(trainRowCount / batchSize / unit), unit, most);
  const { evalEverySteps = period, maxSteps = MOST_EVALUATIONS * period } = flags;
  return {
    model: { kind, hidden: [...hidden], dropout, learningRate, weightDecay },
    batchSize,
    evalEverySteps,
    maxSteps,
  };
}

function batchSizeFor(rowCount: number): number {
  const { stepsInPass, least, most } = BATCH_SIZE;
  return clamp(2 ** Math.floor(Math.log2(rowCount / stepsInPass)), least, most);
}

/**
 * A network learns noise by heart when it has many inputs and few rows, so its weights decay by their ratio. Where a
 * line is all that the rows support, that leaves the linear part. The constants were tuned on real and generated tables.
 */
function weightDecayFor(features: readonly Feature[], rowCount: number): number {
  const inputsOf = (feature: Feature): number => {
    if (feature.kind === 'numeric') return 1;
    // A one-hot input is mostly 0, and counts for less.
    return feature.vocabulary.length <= MOST_ONE_HOT ? feature.vocabulary.length / 3 : EMBEDDING_DIMENSION;
  };
  const inputCount = features.reduce((sum, feature) => sum + inputsOf(feature), 0);
  return Math.min((WEIGHT_DECAY.perInputPerRow * inputCount) / rowCount, WEIGHT_DECAY.most);
}
