// What one set of fetches means in one trace: the nodes to compute, and the inputs that those need.
import type { Batch, Signature } from '../data/batch.js';
import { type Node, prune } from '../graph/graph.js';
import { RANDOM_KEY_INPUT, STEP_INPUT } from '../graph/random.js';
import { UnknownFetchError } from '../runtime/errors.js';
import { sameShape } from '../runtime/value.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Target, Trace } from '../trace/trace.js';
import type { Leaf } from './fetch-tree.js';
import type { CachedProgram } from './program-cache.js';
import type { StepGraph } from './step-graph.js';

export interface Plan {
  readonly leaves: readonly Leaf[];
  readonly targets: readonly Target[];
  /** The caller's nodes, and the hooks'. */
  readonly wanted: readonly Node[];
  readonly extra: readonly Node[];
  /** The inputs that must be fed or come from a batch. */
  readonly required: readonly string[];
  compiled?: CachedProgram;
}

/** One trace, and the plans that a session has made in it. */
export class Planner {
  readonly #columns: readonly string[];
  readonly #resolved = new Map<Leaf, { readonly number: number; readonly target: Target }>();
  readonly #plans = new Map<string, Plan>();
  #latest: Plan | undefined;

  constructor(
    readonly trace: Trace,
    readonly signature: Signature,
    private readonly owner: StepGraph,
  ) {
    this.#columns = Object.keys(signature);
  }

  /** Whether each of its inputs that `batch` has is of the traced type. */
  fits(batch: Batch): boolean {
    for (const name of this.#columns) {
      const column = batch[name];
      const traced = this.signature[name]!;
      if (column && (column.dtype !== traced.dtype || !sameShape(column.shape, traced.shape))) return false;
    }
    return true;
  }

  /** The first `callerCount` leaves are the caller's, and the rest are the hooks'. */
  plan(leaves: readonly Leaf[], callerCount = leaves.length): Plan {
    if (this.#latest && sameLeaves(this.#latest.leaves, leaves)) return this.#latest;
    const key = leaves.map((leaf) => this.#entryOf(leaf).number).join();
    this.#latest = this.#plans.get(key) ?? this.#makePlan(leaves, callerCount);
    this.#plans.set(key, this.#latest);
    return this.#latest;
  }

  resolve(leaf: Leaf): Target {
    return this.#entryOf(leaf).target;
  }

  /** Every name that `resolve` knows, other than those of variables. */
  tensorNames(): string[] {
    const { automaticNames, feedables } = this.trace;
    const inputs = this.#columns.filter((name) => this.signature[name]!.dtype !== 'string');
    return [...this.owner.namesIn(this.trace).keys(), ...automaticNames.keys(), ...inputs, ...feedables.keys()];
  }

  #makePlan(leaves: readonly Leaf[], callerCount: number): Plan {
    const targets = leaves.map((leaf) => this.resolve(leaf));
    const nodesOf = (some: Target[]): Node[] => some.flatMap((target) => ('node' in target ? [target.node] : []));
    const required = prune(nodesOf(targets))
      .flatMap((node) => (node.op === 'input' ? [node.attrs.name] : []))
      .filter((name) => name !== RANDOM_KEY_INPUT && name !== STEP_INPUT && !this.trace.feedables.has(name));
    const [wanted, extra] = [nodesOf(targets.slice(0, callerCount)), nodesOf(targets.slice(callerCount))];
    return { leaves, targets, wanted, extra, required };
  }

  #entryOf(leaf: Leaf): { readonly number: number; readonly target: Target } {
    let entry = this.#resolved.get(leaf);
    if (!entry) {
      const target = typeof leaf === 'string' ? this.#lookUp(leaf) : this.trace.resolve(leaf);
      entry = { number: this.#resolved.size, target };
      this.#resolved.set(leaf, entry);
    }
    return entry;
  }

  #lookUp(name: string): Target {
    const { graph, feedables } = this.trace;
    const { variables } = this.owner.traced;
    const named = this.owner.namesIn(this.trace);
    const handle = named.get(name);
    if (handle) return this.trace.resolve(handle);
    if (variables.get(name)) return { variable: name };
    const input = this.#columns.includes(name) ? this.signature[name] : feedables.get(name);
    if (input && input.dtype !== 'string') {
      return { node: graph.input(name, { shape: input.shape, dtype: input.dtype }), yieldsValue: true };
    }
    const node = this.trace.automaticNames.get(name);
    if (node) return { node, yieldsValue: true };
    // A weight that has been frozen during the call has a gradient of zero.
    const former = this.owner.first.automaticNames.get(name);
    if (former && name.startsWith('gradients/')) {
      return { node: graph.add('broadcast', [graph.scalar(0)], { shape: former.shape }), yieldsValue: true };
    }
    const known = [...this.tensorNames(), ...variables.list().map((variable) => variable.name)];
    throw new UnknownFetchError(
      `Nothing is named "${name}".${didYouMean(name, known)} The known names are ${listNames(known)}. ` +
        'Mark a tensor with named() to fetch it by name.',
    );
  }
}

function sameLeaves(a: readonly Leaf[], b: readonly Leaf[]): boolean {
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return true;
}
