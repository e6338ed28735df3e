// An export's graphs have fixed batch sizes. Comparing two of them shows which lengths are multiples of the batch size,
// which gives the graph for any other size: the predictor fills in sizes that way, and ONNX gets its free axis.
import { type Node, prune } from '../graph/graph.js';
import type { OpAttrs, OpName } from '../graph/ops.js';
import { rewrite } from '../graph/passes/rewrite.js';
import { pairNodes, rowDependence } from './row-dependence.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/** A whole number that depends on the batch size: `fixed + perRow * rows`. */
export interface Length {
  readonly fixed: number;
  readonly perRow: number;
}

export class FreeBatchGraph {
  readonly #twins: ReadonlyMap<Node, Node>;
  readonly #twinSize: number;

  private constructor(
    readonly graph: ServingGraph,
    other: ServingGraph,
  ) {
    this.#twins = pairNodes(graph.outputs, other.outputs);
    this.#twinSize = other.batchSize;
  }

  /**
   * Absent unless the model's two largest graphs treat rows independently, and differ only in multiples of the batch
   * size.
   */
  static of({ graphs }: ServingModel): FreeBatchGraph | undefined {
    const [largest, other] = graphs.filter(({ batchSize }) => batchSize > 1).reverse();
    if (!largest || !other || rowDependence(largest, other).some((verdict) => verdict !== 'independent')) return;
    const free = new FreeBatchGraph(largest, other);
    return prune(largest.outputs).every((node) => free.#scales(node)) ? free : undefined;
  }

  /** Treats every length of `graph` as fixed. */
  static fixed(graph: ServingGraph): FreeBatchGraph {
    return new FreeBatchGraph(graph, graph);
  }

  shapeOf(node: Node): Length[] {
    return this.#lengths(node, ({ shape }) => shape);
  }

  /** Where a slice begins on each axis. */
  beginOf(node: Node): Length[] {
    return this.#lengths(node, beginOf);
  }

  withBatchSize(batchSize: number): ServingGraph {
    const evaluate = (lengths: Length[]): number[] => lengths.map(({ fixed, perRow }) => fixed + perRow * batchSize);
    const outputs = rewrite(this.graph.outputs, (graph, node, operands) => {
      if (!('shape' in node.attrs)) return undefined;
      const begin = node.op === 'slice' ? { begin: evaluate(this.beginOf(node)) } : {};
      const attrs = { ...node.attrs, ...begin, shape: evaluate(this.shapeOf(node)) } as OpAttrs[OpName];
      return graph.add<OpName>(node.op, operands, attrs);
    });
    return { ...this.graph, batchSize, outputs };
  }

  #lengths(node: Node, numbersOf: (node: Node) => readonly number[]): Length[] {
    const others = numbersOf(this.#twins.get(node)!);
    return numbersOf(node).map((number, axis) =>
      number === others[axis] ? { fixed: number, perRow: 0 } : { fixed: 0, perRow: number / this.graph.batchSize },
    );
  }

  #scales(node: Node): boolean {
    const twin = this.#twins.get(node);
    if (!twin || otherAttributes(node) !== otherAttributes(twin)) return false;
    const lengths = [...this.shapeOf(node), ...this.beginOf(node)];
    const actual = [...twin.shape, ...beginOf(twin)];
    const predicts = ({ fixed, perRow }: Length, index: number): boolean =>
      Number.isInteger(perRow) && fixed + perRow * this.#twinSize === actual[index];
    return lengths.length === actual.length && lengths.every(predicts);
  }
}

const beginOf = (node: Node): readonly number[] => (node.op === 'slice' ? node.attrs.begin : []);

/** `rowDependence` has already compared the data of constants. */
const otherAttributes = ({ attrs }: Node): string => JSON.stringify({ ...attrs, shape: 0, begin: 0, data: 0 });
