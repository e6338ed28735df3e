// The check that stops a diverging step before its update. It costs nothing unless a session asks for it.
import { assertion, withinLossLimit } from '../graph/assertion.js';
import type { Node } from '../graph/graph.js';
import { sizeOf } from '../runtime/value.js';
import type { OptimizerStep } from '../trace/trace.js';
import type { Term } from './term.js';

/** Four vectors of AVX-512. One running total would make each addition wait for the one before. */
const COLUMNS = 64;

/** This sum may be taken in any order, since it does not affect training. */
function sumOfSquares(gradient: Term): Term {
  const { graph, node } = gradient;
  const rows = sizeOf(node.shape) / COLUMNS;
  if (!Number.isInteger(rows) || rows < COLUMNS) return gradient.square().sum();
  // An embedding's rows are often a slice of a wider gradient, which a reshape would copy.
  const isNarrow = node.shape.length === 2 && node.shape[1]! >= COLUMNS / 4 && node.shape[1]! <= COLUMNS;
  const squares = gradient.of(isNarrow ? node : graph.add('reshape', [node], { shape: [rows, COLUMNS] })).square();
  return gradient.of(graph.add('reduce', [squares.node], { kind: 'sum', axes: [0] })).sum();
}

/**
 * Build it before the update, because an engine updates in place only after the last op that may throw.
 *
 * One sum catches NaN and infinity in the loss, the gradients and the rate. It also overflows when a squared gradient
 * or a scaled one is about to. The session looks closer before it calls that a divergence.
 */
export function guardsFor(loss: Node, gradients: readonly Node[], rate: Term): OptimizerStep['guards'] {
  const { graph } = rate;
  const squares = gradients.map((gradient) => sumOfSquares(rate.of(gradient))).reduce((sum, each) => sum.plus(each));
  const total = squares.times(rate.square().plus(1)).plus(rate.of(graph.add('abs', [loss])));
  const isWell = total.isBelow(Number.POSITIVE_INFINITY).node;
  return {
    finite: assertion(graph, isWell),
    limited: assertion(graph, graph.add('and', [isWell, withinLossLimit(graph, loss)])),
  };
}
