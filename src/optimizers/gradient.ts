// A variable's gradient: dense, or only the rows that a batch looked up.
import type { Graph, Node } from '../graph/graph.js';
import { Term } from './term.js';

export interface Gradient {
  /** The whole gradient, or one row for each of `sparse.ids`. An id may repeat: its rows add up. */
  readonly values: Term;
  readonly sparse?: { readonly ids: Node; readonly rowCount: number };
}

/** Recognises the gradient of a gather, and a sum of those, as row-sparse. */
export function toGradient(graph: Graph, node: Node): Gradient {
  const parts: Node[] = [];
  for (const pending = [node]; pending.length > 0; ) {
    const next = pending.pop()!;
    if (next.op === 'scatterAdd' && next.shape[0] === node.shape[0]) parts.push(next);
    else if (next.op === 'add') pending.push(...next.inputs);
    else return { values: new Term(graph, node) };
  }
  const joined = (operand: number): Node => {
    const pieces = parts.map(({ inputs }) => inputs[operand]!);
    return pieces.length === 1 ? pieces[0]! : graph.add('concat', pieces, { axis: 0 });
  };
  return { values: new Term(graph, joined(1)), sparse: { ids: joined(0), rowCount: node.shape[0]! } };
}

export function toDense({ values, sparse }: Gradient): Term {
  if (!sparse) return values;
  return values.of(values.graph.add('scatterAdd', [sparse.ids, values.node], { rowCount: sparse.rowCount }));
}

/** The same rows that the dense gradient has at `sparse.ids`: each occurrence of an id holds the id's total. */
export function totalRows({ values, sparse }: Gradient): Term {
  return sparse ? values.of(values.graph.add('sumDuplicates', [sparse.ids, values.node])) : values;
}

export function squaredNorm(gradient: Gradient): Term {
  // Summed over an id's occurrences, row × total is total², so a repeated id counts once.
  return gradient.values.times(totalRows(gradient)).sum();
}

export function scaled(gradient: Gradient, factor: Term): Gradient {
  return { ...gradient, values: gradient.values.times(factor) };
}
