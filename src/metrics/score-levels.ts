// The state of an exact AUC: each distinct score, with the weight of the positives and of the negatives that got it.
import type { Totals } from './metric.js';

/** `droppedBits` says how many low bits of each float32 score have been cleared. Its largest entry counts. */
export type LevelList = 'scores' | 'positives' | 'negatives' | 'droppedBits';

/** This limits the lists to 6 MB, since `fit` saves them in a checkpoint that falls within an epoch. */
const MOST_LEVELS = 2 ** 18;

/**
 * Sorts the scores, and merges equal ones. While there are too many, it clears one more low bit of every score. The
 * outcome depends only on the examples, not on how they were batched or on how often this ran.
 */
export function mergeLevels({ scores, positives, negatives, droppedBits }: Totals<LevelList>): Totals<LevelList> {
  // The bits of floats that are not negative sort as the floats do. Adding 0 turns -0 into 0.
  const bits = new Uint32Array(Float32Array.from(scores, (score) => score + 0).buffer);
  const order = Uint32Array.from(bits.keys())
    .filter((index) => positives[index] !== 0 || negatives[index] !== 0)
    .sort((a, b) => bits[a]! - bits[b]!);

  for (let dropped = droppedBits.reduce((a, b) => Math.max(a, b), 0); ; dropped++) {
    const [levels, positiveWeights, negativeWeights]: [number[], number[], number[]] = [[], [], []];
    for (const index of order) {
      const level = (bits[index]! >>> dropped) << dropped;
      if (level !== levels.at(-1)) {
        levels.push(level);
        positiveWeights.push(0);
        negativeWeights.push(0);
      }
      positiveWeights[levels.length - 1]! += positives[index]!;
      negativeWeights[levels.length - 1]! += negatives[index]!;
    }
    if (levels.length > MOST_LEVELS) continue;
    return {
      scores: Float64Array.from(new Float32Array(Int32Array.from(levels).buffer)),
      positives: Float64Array.from(positiveWeights),
      negatives: Float64Array.from(negativeWeights),
      droppedBits: Float64Array.of(dropped),
    };
  }
}
