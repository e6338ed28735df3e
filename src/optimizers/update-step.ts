// The state of one `minimize` while it is built. Each part of a chain reads and changes it in turn.
import type { Node } from '../graph/graph.js';
import type { Shape } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { TraceContext } from '../trace/current-trace.js';
import { type Gradient, toDense } from './gradient.js';
import { Term } from './term.js';

/** A new value for a whole variable, or for the rows `ids`. */
interface Change {
  readonly value: Term;
  readonly ids: Node | undefined;
}

export class UpdateStep {
  /** By variable name. Parts ahead of the optimizer replace them. */
  gradients = new Map<string, Gradient>();
  /** Set by a part that applies the update only on some runs. Later changes are conditional on it. */
  gate: Term | undefined;
  /** True for the update that applies a partial window of accumulated gradients. It has no batch of its own. */
  readonly isFlush: boolean;
  readonly #changes = new Map<string, Change>();
  readonly #variables = new Map<string, Term>();

  constructor(
    readonly trace: TraceContext,
    /** Unique in the trace. It names the optimizer's state. */
    readonly name: string,
    { isFlush = false } = {},
  ) {
    this.isFlush = isFlush;
  }

  addGradient(variable: string, gradient: Gradient, shape: Shape): void {
    const { graph } = this.trace;
    this.gradients.set(variable, gradient);
    this.#variables.set(variable, new Term(graph, graph.variable(variable, { shape, dtype: 'float32' })));
  }

  /** Runs `body` as if only these variables had gradients. It does nothing when there are none. */
  within(variables: readonly string[], body: () => void): void {
    const all = this.gradients;
    this.gradients = new Map(variables.map((name) => [name, all.get(name)!]));
    if (variables.length > 0) body();
    this.gradients = all;
  }

  /** Declares a variable that the optimizer keeps, and returns its name. */
  declare(
    info: Pick<VariableInfo, 'name' | 'shape'> & Partial<VariableInfo>,
    fill: number | { copyOf: string },
  ): string {
    const node = this.trace.stateVariable({ dtype: 'float32', role: 'optimizer', trainable: false, ...info }, fill);
    this.#variables.set(info.name, new Term(this.trace.graph, node));
    return info.name;
  }

  /** State of the same shape as `variable`, such as its momentum. */
  slot(variable: string, slot: string, fill = 0): string {
    return this.declare({ name: `${variable}/${this.name}/${slot}`, shape: this.read(variable).node.shape }, fill);
  }

  /** Counts the runs that get through the gate, this one included. It stops at 2²⁴, where no rule still depends on it. */
  count(counter: string): Term {
    const name = this.declare({ name: `${this.name}/${counter}`, shape: [] }, 0);
    const next = this.read(name).plus(1);
    this.write(name, next);
    return next;
  }

  /** The variable before this run, or its rows `ids`. */
  read(variable: string, ids?: Node): Term {
    const whole = this.#variables.get(variable)!;
    return ids ? whole.of(whole.graph.add('gather', [whole.node, ids])) : whole;
  }

  write(variable: string, value: Term, ids?: Node): void {
    this.#changes.set(variable, { value: this.gate?.choose(value, this.read(variable, ids)) ?? value, ids });
  }

  /** The whole variable as this run will leave it. */
  readUpdated(variable: string): Term {
    const before = this.read(variable);
    const { value, ids } = this.#changes.get(variable) ?? { value: before };
    if (!ids) return value;
    // Each occurrence of an id carries the same new row, so scattering adds up that many copies of it.
    const { graph } = value;
    const sparse = { ids, rowCount: before.node.shape[0]! };
    const shape = value.node.shape.map((length, axis) => (axis === 0 ? length : 1));
    const occurrences = toDense({ values: value.of(graph.add('broadcast', [graph.scalar(1)], { shape })), sparse });
    return occurrences.equals(0).choose(before, toDense({ values: value, sparse }).over(occurrences));
  }

  assignments(): Node[] {
    const { graph } = this.trace;
    return [...this.#changes].map(([name, { value, ids }]) =>
      ids ? graph.add('assignRows', [ids, value.node], { name }) : graph.add('assign', [value.node], { name }),
    );
  }
}
