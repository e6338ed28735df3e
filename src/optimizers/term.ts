// Arithmetic on graph nodes, so that an update rule reads like its formula.
import type { Graph, Node } from '../graph/graph.js';
import type { BinaryOp, ComparisonOp } from '../graph/ops.js';

export type Operand = Term | number;

/** A float32 node, or the bool one that a comparison gives. */
export class Term {
  constructor(
    readonly graph: Graph,
    readonly node: Node,
  ) {}

  plus(other: Operand): Term {
    return other === 0 ? this : this.#with('add', other);
  }

  minus(other: Operand): Term {
    return other === 0 ? this : this.#with('sub', other);
  }

  times(other: Operand): Term {
    return other === 1 ? this : this.#with('mul', other);
  }

  over(other: Operand): Term {
    return other === 1 ? this : this.#with('div', other);
  }

  to(exponent: Operand): Term {
    return exponent === 0.5 ? this.sqrt() : this.#with('pow', exponent);
  }

  atLeast(bound: Operand): Term {
    return this.#with('max', bound);
  }

  atMost(bound: Operand): Term {
    return this.#with('min', bound);
  }

  isBelow(other: Operand): Term {
    return this.#with('less', other);
  }

  isAbove(other: Operand): Term {
    return this.of(other).isBelow(this);
  }

  equals(other: Operand): Term {
    return this.#with('equal', other);
  }

  square(): Term {
    return this.times(this);
  }

  sqrt(): Term {
    return this.of(this.graph.add('sqrt', [this.node]));
  }

  sum(): Term {
    return this.of(this.graph.add('reduce', [this.node], { kind: 'sum', axes: [...this.node.shape.keys()] }));
  }

  /** `ifTrue` where this comparison holds, and `ifFalse` elsewhere. */
  choose(ifTrue: Operand, ifFalse: Operand): Term {
    return this.of(this.graph.add('select', [this.node, this.of(ifTrue).node, this.of(ifFalse).node]));
  }

  /** Wraps a number or a node of the same graph as a term. */
  of(value: Operand | Node): Term {
    if (value instanceof Term) return value;
    return new Term(this.graph, typeof value === 'number' ? this.graph.scalar(value) : value);
  }

  #with(op: BinaryOp | ComparisonOp, other: Operand): Term {
    return this.of(this.graph.add(op, [this.node, this.of(other).node]));
  }
}

/** `decay · average + (1 − decay) · value`: one step of an exponential moving average. */
export function blend(average: Term, value: Term, decay: number): Term {
  return average.times(decay).plus(value.times(1 - decay));
}
