// The check that stops a diverging step before its update. It costs nothing unless a session asks for it.
import { assertion, withinLossLimit } from '../graph/assertion.js';
import type { Node } from '../graph/graph.js';
import type { OptimizerStep } from '../trace/trace.js';
import type { Term } from './term.js';

/**
 * Build it before the update, because an engine updates in place only after the last op that may throw.
 *
 * One sum catches NaN and infinity in the loss, the gradients and the rate. It also overflows when a squared gradient
 * or a scaled one is about to. The session looks closer before it calls that a divergence.
 */
export function guardsFor(loss: Node, gradients: readonly Node[], rate: Term): OptimizerStep['guards'] {
  const { graph } = rate;
  const squares = gradients.map((gradient) => rate.of(gradient).square().sum()).reduce((sum, each) => sum.plus(each));
  const total = squares.times(rate.square().plus(1)).plus(rate.of(graph.add('abs', [loss])));
  const isWell = total.isBelow(Number.POSITIVE_INFINITY).node;
  return {
    finite: assertion(graph, isWell),
    limited: assertion(graph, graph.add('and', [isWell, withinLossLimit(graph, loss)])),
  };
}
