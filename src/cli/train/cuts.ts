// Finds where the label changes along each numeric input, by boosting a few small trees on a sample of the rows. Their
// thresholds become boundaries of the inputs' encodings, as in Gorishniy et al. 2022, and let a
// network fit the sharp steps that trees fit easily.
import { scaleOf } from './loaded-table.js';

/** A threshold between two neighbouring values of an input. */
export interface Cut {
  readonly below: number;
  readonly above: number;
  /** The share of the label's variance that splitting here has explained. */
  gain: number;
}

const MOST_TREES = 40;
const DEPTH = 4;
/** A forced first split takes this share of the rows, to avoid any likely symmetry. It is tried on this many inputs. */
const FORCED_SPLIT = { share: 0.3, mostInputs: 64 };
const SHRINKAGE = 0.5;
const FEWEST_ROWS_IN_LEAF = 8;
/** The best of n splits of pure noise gains at most about 2 ln n times the noise's variance. */
const significanceAmong = (splitCount: number): number => 2 * Math.log(splitCount);

interface Split {
  readonly input: number;
  readonly below: number;
  readonly above: number;
  readonly gain: number;
}

/** The residuals of one tree's nodes at one depth. */
interface Level {
  /** The node of each row. */
  readonly nodes: Uint8Array;
  readonly counts: Float64Array;
  readonly sums: Float64Array;
  readonly squares: Float64Array;
}

function levelOf(nodes: Uint8Array, residuals: Float64Array): Level {
  const [counts, sums, squares] = [0, 0, 0].map(() => new Float64Array(2 ** (DEPTH + 1))) as [
    Float64Array,
    Float64Array,
    Float64Array,
  ];
  for (let row = 0; row < nodes.length; row++) {
    const node = nodes[row]!;
    counts[node]!++;
    sums[node]! += residuals[row]!;
    squares[node]! += residuals[row]! ** 2;
  }
  return { nodes, counts, sums, squares };
}

const meanAt = ({ counts, sums }: Level, node: number): number => sums[node]! / counts[node]!;

/** The trees' fit of one standardised target, row by row. */
export interface Fit {
  readonly residuals: Float64Array;
  /** For each input that was split, the part of the fit that those splits account for. */
  readonly effects: Map<Float64Array, Float32Array>;
}

class CutSearch {
  /** The cuts of each input, keyed by the value below the threshold. */
  readonly cuts: Map<number, Cut>[];
  /** The rows in the order of each input. */
  readonly #orders: Int32Array[];
  readonly #significance: number;

  constructor(
    private readonly inputs: readonly Float64Array[],
    rowCount: number,
  ) {
    this.cuts = inputs.map(() => new Map());
    this.#orders = inputs.map((values) => Int32Array.from(values.keys()).sort((a, b) => values[a]! - values[b]!));
    this.#significance = significanceAmong(inputs.length * rowCount);
  }

  /**
   * Subtracts one tree's fit from the residuals, and returns whether it found a split. With `forcedInput`, the tree
   * first splits that input regardless of the gain, which uncovers inputs that matter only together, as on a
   * chessboard.
   */
  fitTree({ residuals, effects }: Fit, totalSquares: number, forcedInput?: number): boolean {
    const nodes = new Uint8Array(residuals.length);
    if (forcedInput !== undefined)
      for (const row of this.#orders[forcedInput]!.subarray(0, FORCED_SPLIT.share * nodes.length)) nodes[row] = 1;
    let level = levelOf(nodes, residuals);
    for (let depth = 0; depth < DEPTH; depth++) {
      const splits = this.#bestSplits(level, residuals);
      if (!splits.some(Boolean)) {
        if (depth === 0) return false;
        break;
      }
      for (const split of splits) if (split) this.#record(split, totalSquares);
      for (let row = 0; row < nodes.length; row++) {
        const split = splits[nodes[row]!];
        nodes[row] = 2 * nodes[row]! + (split && this.inputs[split.input]![row]! > split.below ? 1 : 0);
      }
      const parents = level;
      level = levelOf(nodes, residuals);
      const effectOfNode = splits.map((split) => {
        const input = split && this.inputs[split.input]!;
        if (input && !effects.has(input)) effects.set(input, new Float32Array(nodes.length));
        return input && effects.get(input);
      });
      for (let row = 0; row < nodes.length; row++) {
        const node = nodes[row]!;
        const effect = effectOfNode[node >> 1];
        if (effect) effect[row]! += SHRINKAGE * (meanAt(level, node) - meanAt(parents, node >> 1));
      }
    }
    for (const [row, node] of nodes.entries()) residuals[row]! -= SHRINKAGE * meanAt(level, node);
    return true;
  }

  #record({ input, below, above, gain }: Split, totalSquares: number): void {
    const cuts = this.cuts[input]!;
    if (!cuts.has(below)) cuts.set(below, { below, above, gain: 0 });
    cuts.get(below)!.gain += gain / totalSquares;
  }

  /** For each node, the split that lowers its squared error most, if that is more than chance would give. */
  #bestSplits({ nodes, counts, sums, squares }: Level, residuals: Float64Array): (Split | undefined)[] {
    const splits: (Split | undefined)[] = [];
    const gainsToBeat = counts.map(
      (count, node) => (this.#significance * (squares[node]! - sums[node]! ** 2 / count)) / count + 1e-9,
    );
    for (const [input, values] of this.inputs.entries()) {
      const [leftCounts, leftSums, lastValues] = [counts.map(() => 0), counts.map(() => 0), counts.map(() => 0)];
      for (const row of this.#orders[input]!) {
        const node = nodes[row]!;
        const [left, count, value] = [leftCounts[node]!, counts[node]!, values[row]!];
        if (value > lastValues[node]! && left >= FEWEST_ROWS_IN_LEAF && count - left >= FEWEST_ROWS_IN_LEAF) {
          const gain = ((leftSums[node]! - (sums[node]! * left) / count) ** 2 * count) / (left * (count - left));
          if (gain > gainsToBeat[node]!) {
            gainsToBeat[node] = gain;
            splits[node] = { input, below: lastValues[node]!, above: value, gain };
          }
        }
        leftCounts[node]!++;
        leftSums[node]! += residuals[row]!;
        lastValues[node] = value;
      }
    }
    return splits;
  }
}

/** What the trees found. */
export interface Findings {
  /** The cuts of each input, with the strongest first. */
  readonly cuts: ReadonlyMap<Float64Array, readonly Cut[]>;
  readonly fits: readonly Fit[];
}

/** Inputs and targets have a value for each row, and no gaps. */
export function findCuts(inputs: readonly Float64Array[], targets: readonly Float64Array[]): Findings {
  const rowCount = targets[0]!.length;
  const search = new CutSearch(inputs, rowCount);
  const forcedInputs = [undefined, ...inputs.slice(0, FORCED_SPLIT.mostInputs / targets.length).keys()];
  const fits = targets.map((target) => {
    const { mean, std } = scaleOf(target);
    const fit: Fit = { residuals: target.map((value) => (value - mean) / std), effects: new Map() };
    let treesLeft = MOST_TREES / targets.length;
    for (const forcedInput of forcedInputs) {
      while (treesLeft > 0 && search.fitTree(fit, targets.length * rowCount, forcedInput)) treesLeft--;
    }
    return fit;
  });
  const cuts = search.cuts.map((found) => [...found.values()].sort((a, b) => b.gain - a.gain));
  return { cuts: new Map(inputs.map((input, index) => [input, cuts[index]!])), fits };
}
