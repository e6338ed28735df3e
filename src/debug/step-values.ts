// The intermediate values of a step that was stopped. No variable changed, so computing them again gives the same bits.
import { type Node, prune } from '../graph/graph.js';
import { sizeOf, type TensorData } from '../runtime/value.js';

/** Computes `nodes` for the step's batch. The result reads them, until the next call. */
export type Evaluate = (nodes: readonly Node[]) => Promise<(node: Node) => TensorData>;

/** 64 MiB. A larger step is computed several times, each time keeping an earlier stretch of its nodes. */
const MOST_ELEMENTS_KEPT = 2 ** 24;

/** Serves a reader that moves from `roots` towards the inputs. */
export class StepValues {
  readonly #nodes: readonly Node[];
  readonly #evaluate: Evaluate;
  #kept = new Set<Node>();
  #read!: (node: Node) => TensorData;

  constructor(roots: readonly Node[], evaluate: Evaluate) {
    this.#nodes = prune(roots).filter(({ dtype }) => dtype !== 'int32');
    this.#evaluate = evaluate;
  }

  async of(node: Node): Promise<TensorData> {
    if (node.op === 'constant') return node.attrs.data;
    if (!this.#kept.has(node)) {
      this.#kept = this.#stretchEndingAt(node);
      this.#read = await this.#evaluate([...this.#kept]);
    }
    return this.#read(node);
  }

  #stretchEndingAt(last: Node): Set<Node> {
    const stretch = new Set([last]);
    let room = MOST_ELEMENTS_KEPT;
    for (let index = this.#nodes.findLastIndex(({ id }) => id < last.id); index >= 0; index--) {
      const node = this.#nodes[index]!;
      room -= sizeOf(node.shape);
      if (room < 0) break;
      if (node.op !== 'constant') stretch.add(node);
    }
    return stretch;
  }
}
