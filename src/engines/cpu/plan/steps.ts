// Turns a group of operations into a step: a kernel, and the tensors that it is given.
import type { Node } from '../../../graph/graph.js';
import { formatShape, sameShape } from '../../../runtime/value.js';
import type { Formula, Store, Term } from '../kernels/formula.js';
import type { Kernel } from '../kernels/kernel.js';
import type { Layout } from '../kernels/loop-nest.js';
import { mapKernel } from '../kernels/map.js';
import { productKernel } from '../kernels/product.js';
import { reduceKernel } from '../kernels/reduce.js';
import type { Target } from '../target.js';
import type { Group } from './fuse.js';
import type { CallOperation, MapOperation, ProductOperation, ReduceOperation } from './operations.js';
import { isWhole, moveAxis, type Region, repeated, reshaped, type View } from './view.js';

export interface Access {
  readonly view: View;
  readonly isWrite: boolean;
  /**
   * Whether the access covers a whole region, one element for each element of the loop. An elementwise write may
   * overwrite an elementwise read in place.
   */
  readonly isElementwise: boolean;
}

export interface Step {
  readonly kernel: Kernel;
  /** The tensors, in the order in which the kernel takes their addresses. */
  readonly tensors: readonly Access[];
  readonly mayThrow: boolean;
  /** `name` and `nodes` describe the step in a profile. */
  readonly name: string;
  readonly nodes: readonly Node[];
}

const plainAccess = (view: View, isWrite = false): Access => ({ view, isWrite, isElementwise: false });

function callStep({ label, node, kernel, operands, result, mayThrow = false }: CallOperation): Step {
  const tensors = [...operands.map((view) => plainAccess(view)), plainAccess(result, true)];
  return { name: label, nodes: node ? [node] : [], kernel, tensors, mayThrow };
}

/** Turns a group's maps into a formula and a kernel that loops over it, and collects that kernel's tensors. */
class FusedLoop {
  readonly tensors: Access[] = [];
  readonly #group: Group;
  readonly #terms: Term[] = [];
  readonly #stores: Store[] = [];
  /** The terms for the members' results. `#loaded` has those for reads from memory. */
  readonly #computed = new Map<Region, number>();
  readonly #loaded: { readonly view: View; readonly term: number }[] = [];

  constructor(group: Group) {
    this.#group = group;
    for (const member of group.members) {
      if (member.kind === 'product') this.#define(member, { kind: 'product' });
      if (member.kind === 'map') {
        const terms = member.operands.map((operand) => this.#termOf(operand));
        this.#define(member, { kind: 'apply', name: member.name, terms });
      }
    }
  }

  asMap(target: Target): Kernel {
    return mapKernel(target, this.#layout(), this.#formula());
  }

  endingIn({ operands: [folded], result, fold }: ReduceOperation, target: Target): Kernel {
    // The kernel folds the last term.
    this.#addTerm({ kind: 'apply', name: 'copy', terms: [this.#termOf(folded!)] });
    this.tensors.push(plainAccess(result, true));
    return reduceKernel(target, this.#layout(), this.#formula(), fold);
  }

  /** The kernel views every tensor over the axes `[...outer, columns, ...depth]`. */
  startingWith({ operands, panels }: ProductOperation): Kernel {
    const [a, b] = operands as [View, View];
    const { shape } = this.#group;
    const columnAxis = shape.length - 1;
    const depth = a.shape.slice(columnAxis);
    const views = [
      ...this.tensors.map(({ view }) => repeated(view, shape.length, depth)),
      repeated(a, columnAxis, shape.slice(columnAxis)),
      moveAxis(b, b.shape.length - 1, columnAxis),
    ];
    this.tensors.push(plainAccess(a), plainAccess(b));
    const layout = { shape: [...shape, ...depth], strides: views.map(({ strides }) => strides), columnAxis };
    return productKernel(panels, layout, this.#formula());
  }

  #layout(): Layout {
    return { shape: this.#group.shape, strides: this.tensors.map(({ view }) => view.strides) };
  }

  #formula(): Formula {
    return { terms: this.#terms, stores: this.#stores };
  }

  #define(member: MapOperation | ProductOperation, definition: Term): void {
    const { result } = member;
    const accumulates = member.kind === 'map' && member.accumulates;
    const term = this.#addTerm(definition);
    this.#computed.set(result.region, term);
    if (!this.#group.stored.has(result.region)) return;
    this.#stores.push({ term, tensor: this.#addTensor(reshaped(result, this.#group.shape)!, true), accumulates });
  }

  #termOf(operand: View): number {
    const { region } = operand;
    if (region.kind === 'literal') return this.#addTerm({ kind: 'literal', bits: region.bits });
    const view = reshaped(operand, this.#group.shape)!;
    const isSame = ({ view: other }: { view: View }) =>
      other.region === region && other.offset === view.offset && sameShape(other.strides, view.strides);
    const known = this.#computed.get(region) ?? this.#loaded.find(isSame)?.term;
    if (known !== undefined) return known;
    const term = this.#addTerm({ kind: region.kind === 'index' ? 'index' : 'load', tensor: this.#addTensor(view) });
    this.#loaded.push({ view, term });
    return term;
  }

  #addTerm(term: Term): number {
    return this.#terms.push(term) - 1;
  }

  #addTensor(view: View, isWrite = false): number {
    return this.tensors.push({ view, isWrite, isElementwise: isWhole(view) }) - 1;
  }
}

export function stepOf(group: Group, target: Target): Step {
  const { members, shape } = group;
  const [first, last] = [members[0]!, members.at(-1)!];
  const name = `${[...new Set(members.map(({ label }) => label))].join('+')} ${formatShape(shape)}`;
  if (first.kind === 'call') return callStep({ ...first, label: name });

  const loop = new FusedLoop(group);
  const nodes = members.flatMap(({ node }) => node ?? []);
  const step = (kernel: Kernel): Step => ({ name, nodes, kernel, tensors: loop.tensors, mayThrow: false });
  if (last.kind === 'reduce') return step(loop.endingIn(last, target));
  return step(first.kind === 'product' ? loop.startingWith(first) : loop.asMap(target));
}
