// The defaults of training. docs/command-line.md has the scores that they reach.

import { clamp } from '../../runtime/numbers.js';
import type { TrainFlags } from '../flags.js';
import { EMBEDDING_DIMENSION, MOST_ONE_HOT } from '../model.js';
import type { Feature, Recipe } from '../recipe.js';

export interface Settings {
  readonly model: Recipe['model'];
  readonly batchSize: number;
  readonly evalEverySteps: number;
  readonly maxSteps: number;
}

/** Evaluations come about once for each pass over the rows, at round steps, and not too rarely on a large table. */
const EVALUATION_STEPS = { unit: 100, most: 2000 };
const MOST_EVALUATIONS = 200;
/** The batch size is the power of two that makes a pass over the rows at least `stepsInPass` steps, within bounds. */
const BATCH_SIZE = { stepsInPass: 256, least: 32, most: 256 };
const WEIGHT_DECAY = { perInputPerRow: 55, most: 2, usualNoiseShare: 0.5, leastNoiseShare: 0.02 };
/** The inputs that one number is expanded into are much alike, so each counts for less. */
const INPUTS_FOR = { piece: 0.2, cycle: 1.6 };

/** `noiseShare` is the share of the label's variance that seems to be noise. The first version did not estimate it. */
export function settingsFor(
  flags: TrainFlags,
  features: readonly Feature[],
  trainRowCount: number,
  noiseShare: number | undefined,
): Settings {
  const kind = flags.model;
  const { hidden = [128], dropout = 0, learningRate = kind === 'linear' ? 0.01 : 0.003 } = flags;
  const { batchSize = batchSizeFor(trainRowCount) } = flags;
  const weightDecay = weightDecayFor(features, trainRowCount, noiseShare);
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
 * A network memorizes noise when there is much of it, and many inputs for few rows. So its weights decay in proportion
 * to both. With too few rows, only the linear part remains. The constants were tuned on the benchmark tables.
 */
function weightDecayFor(
  features: readonly Feature[],
  rowCount: number,
  noiseShare = WEIGHT_DECAY.usualNoiseShare,
): number {
  // A one-hot input is mostly 0, and counts for less.
  const inputsFor = ({ length }: readonly unknown[]) => (length <= MOST_ONE_HOT ? length / 3 : EMBEDDING_DIMENSION);
  const inputsOf = (feature: Feature): number => {
    if (feature.kind !== 'numeric') return inputsFor(feature.vocabulary);
    const { boundaries = [], inMonth = {}, cycles = [], codes = [] } = feature;
    const pieceCount = boundaries.length + Object.values(inMonth).flat().length;
    return 1 + INPUTS_FOR.piece * pieceCount + INPUTS_FOR.cycle * cycles.length + inputsFor(codes);
  };
  const { perInputPerRow, most, usualNoiseShare, leastNoiseShare } = WEIGHT_DECAY;
  const inputCount = features.reduce((sum, feature) => sum + inputsOf(feature), 0);
  const noise = Math.max(noiseShare, leastNoiseShare) / usualNoiseShare;
  return Math.min((perInputPerRow * inputCount * noise) / rowCount, most);
}
