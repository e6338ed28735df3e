// Picks the batch size for a predictor's next run, so that a call's time grows evenly with its rows.
import { type Node, prune } from '../graph/graph.js';
import { sizeOf } from '../runtime/value.js';
import { FreeBatchGraph } from './free-batch.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/** Each size is compiled on first use. Steps of four keep that to five programs, and a remainder to a few runs. */
const BATCH_SIZES = [1, 4, 16, 64, 256];

/** A batch is padded only if at least this share of it is real, which bounds the wasted work at a third. */
const LEAST_FILL = 3 / 4;

/** Batches with a larger tensor than this (64 MB) cost memory, and are no faster per row. */
const MOST_ELEMENTS = 2 ** 24;

export class BatchPlanner {
  /** The batch sizes, in ascending order. The smallest takes any remaining rows. */
  readonly #sizes: readonly number[];
  readonly #graphs: Map<number, ServingGraph>;
  readonly #free: FreeBatchGraph | undefined;

  constructor(model: ServingModel) {
    this.#graphs = new Map(model.graphs.map((graph) => [graph.batchSize, graph]));
    this.#free = FreeBatchGraph.of(model);
    const elementsPerRow = elementsPerRowOf(model);
    const sizes = this.#free ? BATCH_SIZES : [...this.#graphs.keys()];
    this.#sizes = sizes.filter((size, index) => index === 0 || size * elementsPerRow <= MOST_ELEMENTS);
  }

  get largestSize(): number {
    return this.#sizes.at(-1)!;
  }

  /** The graph to run next, when `rowCount` rows are waiting. */
  graphFor(rowCount: number): ServingGraph {
    const size = this.#sizes.findLast((each) => rowCount >= LEAST_FILL * each) ?? this.#sizes[0]!;
    if (!this.#graphs.has(size)) this.#graphs.set(size, this.#free!.withBatchSize(size));
    return this.#graphs.get(size)!;
  }
}

/** The size per row of the largest tensor that depends on the inputs. Weights are the same size in every batch. */
function elementsPerRowOf({ graphs: [graph] }: ServingModel): number {
  const varying = new Set<Node>();
  let largest = 0;
  for (const node of prune(graph!.outputs)) {
    if (node.op !== 'input' && !node.inputs.some((input) => varying.has(input))) continue;
    varying.add(node);
    largest = Math.max(largest, sizeOf(node.shape));
  }
  return largest / graph!.batchSize;
}
