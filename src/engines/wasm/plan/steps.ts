// Turns a group of operations into a step: a kernel, and the tensors that it is given.
import { formatShape } from '../../../runtime/value.js';
import type { Store, Term } from '../kernels/formula.js';
import type { Kernel } from '../kernels/kernel.js';
import { mapKernel } from '../kernels/map.js';
import { productKernel } from '../kernels/product.js';
import { reduceKernel } from '../kernels/reduce.js';
import type { Group } from './fuse.js';
import { isWhole, type Region, repeated, reshaped, type View } from './view.js';

export interface Access {
  readonly view: View;
  readonly isWrite: boolean;
  /** Of a whole region, one element for each of the loop's. Such a write can take the place of such a read. */
  readonly isElementwise: boolean;
}

export interface Step {
  readonly kernel: Kernel;
  /** In the order of the kernel's addresses. */
  readonly tensors: readonly Access[];
  readonly mayThrow: boolean;
  /** For profiles. */
  readonly name: string;
}

const plainAccess = (view: View, isWrite = false): Access => ({ view, isWrite, isElementwise: false });

export function callStep(
  name: string,
  kernel: Kernel,
  operands: readonly View[],
  result: View,
  mayThrow = false,
): Step {
  return { name, kernel, mayThrow, tensors: [...operands.map((view) => plainAccess(view)), plainAccess(result, true)] };
}

/** Writes a group's members as a formula. */
class FormulaWriter {
  readonly terms: Term[] = [];
  readonly stores: Store[] = [];
  readonly tensors: Access[] = [];
  readonly #group: Group;
  readonly #computed = new Map<Region, number>();
  readonly #loaded: { readonly view: View; readonly term: number }[] = [];

  constructor(group: Group) {
    this.#group = group;
  }

  define(result: View, term: Term, accumulates: boolean): void {
    const place = this.terms.push(term) - 1;
    this.#computed.set(result.region, place);
    if (!this.#group.stored.has(result.region)) return;
    this.stores.push({ term: place, tensor: this.#tensor(reshaped(result, this.#group.shape)!, true), accumulates });
  }

  termOf(operand: View): number {
    const { region } = operand;
    if (region.kind === 'literal') return this.terms.push({ kind: 'literal', bits: region.bits }) - 1;
    const view = reshaped(operand, this.#group.shape)!;
    const isSame = ({ view: other }: { view: View }) =>
      other.region === region && other.offset === view.offset && `${other.strides}` === `${view.strides}`;
    const known = this.#computed.get(region) ?? this.#loaded.find(isSame)?.term;
    if (known !== undefined) return known;
    const term = this.terms.push({ kind: region.kind === 'index' ? 'index' : 'load', tensor: this.#tensor(view) }) - 1;
    this.#loaded.push({ view, term });
    return term;
  }

  #tensor(view: View, isWrite = false): number {
    return this.tensors.push({ view, isWrite, isElementwise: isWhole(view) }) - 1;
  }
}

export function stepOf(group: Group): Step {
  const { members, shape } = group;
  const [first, last] = [members[0]!, members.at(-1)!];
  const name = `${[...new Set(members.map(({ label }) => label))].join('+')} ${formatShape(shape)}`;
  if (first.kind === 'call') return callStep(name, first.kernel, first.operands, first.result, first.mayThrow);

  const writer = new FormulaWriter(group);
  for (const member of members) {
    if (member.kind === 'product') writer.define(member.result, { kind: 'product' }, member.accumulates);
    if (member.kind !== 'map') continue;
    const terms = member.operands.map((operand) => writer.termOf(operand));
    writer.define(member.result, { kind: 'apply', name: member.name, terms }, member.accumulates);
  }
  const { terms, stores, tensors } = writer;
  const layout = () => ({ shape, strides: tensors.map(({ view }) => view.strides) });
  const step = (kernel: Kernel): Step => ({ name, kernel, tensors, mayThrow: false });

  if (last.kind === 'reduce') {
    const folded = writer.termOf(last.operands[0]!);
    terms.push({ kind: 'apply', name: 'copy', terms: [folded] });
    tensors.push(plainAccess(last.result, true));
    return step(reduceKernel(layout(), { terms, stores }, last.fold));
  }
  if (first.kind !== 'product') return step(mapKernel(layout(), { terms, stores }));

  // The kernel sees every tensor over [...outer, columns, ...depth].
  const [a, b] = first.operands as [View, View];
  const columnAxis = shape.length - 1;
  const depth = a.shape.slice(columnAxis);
  const strides = [
    ...tensors.map(({ view }) => repeated(view, shape.length, depth).strides),
    a.strides.toSpliced(columnAxis, 0, 0),
    b.strides.slice(0, -1).toSpliced(columnAxis, 0, b.strides.at(-1)!),
  ];
  tensors.push(plainAccess(a), plainAccess(b));
  return step(
    productKernel({ shape: [...shape, ...depth], strides }, depth.length, first.panelWidth, { terms, stores }),
  );
}
