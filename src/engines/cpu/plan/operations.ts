// The four kinds of operation that every op of a graph is lowered to, and the list that collects them.
import type { Node } from '../../../graph/graph.js';
import { broadcastShapes } from '../../../graph/shapes.js';
import { type DType, type Shape, sizeOf } from '../../../runtime/value.js';
import type { FunctionName } from '../kernels/elementwise.js';
import type { Kernel } from '../kernels/kernel.js';
import type { Panels } from '../kernels/product.js';
import type { Fold } from '../kernels/reduce.js';
import type { Target } from '../target.js';
import { broadcast, isContiguous, isWhole, type Region, reshaped, scratch, type View, viewOf } from './view.js';

interface Work {
  /** The operation's name in a profile. */
  readonly label: string;
  /** The node that the operation helps to compute, for a profile. */
  readonly node: Node | undefined;
  readonly operands: readonly View[];
  readonly result: View;
}

/** An elementwise operation, whose operands have the result's shape. */
export interface MapOperation extends Work {
  readonly kind: 'map';
  readonly name: FunctionName;
  /** Whether the operation adds to the result instead of overwriting it. */
  readonly accumulates: boolean;
}

/** The result has the operand's shape, and repeats along the folded axes. */
export interface ReduceOperation extends Work {
  readonly kind: 'reduce';
  readonly fold: Fold;
}

/** `a: [...outer, ...depth]` and `b: [...outer, ...depth, columns]` give `[...outer, columns]`. */
export interface ProductOperation extends Work {
  readonly kind: 'product';
  readonly panels: Panels;
}

/** A kernel that fuses with nothing. It gets the addresses of the operands, and then of the result. */
export interface CallOperation extends Work {
  readonly kind: 'call';
  readonly kernel: Kernel;
  /** A call that may throw is never dropped, and runs before any variable changes. */
  readonly mayThrow?: boolean;
}

export type Operation = MapOperation | ReduceOperation | ProductOperation | CallOperation;

type Unlabelled<Each = Operation> = Each extends Operation ? Omit<Each, 'label' | 'node'> : never;

/** An element's bits in memory, where true is all ones. */
export function bitsOf(value: number, dtype: DType): number {
  if (dtype === 'float32') return new Int32Array(Float32Array.of(value).buffer)[0]!;
  return dtype === 'bool' ? -Number(value !== 0) : value | 0;
}

export function floatOf(bits: number): number {
  return new Float32Array(Int32Array.of(bits).buffer)[0]!;
}

/** The hardware that a program is planned for. It never affects the results. */
export interface Hardware {
  /** The widest target that kernels may use. */
  readonly target: Target;
  readonly threads: number;
}

export class Operations implements Hardware {
  readonly target: Target;
  readonly threads: number;
  readonly list: Operation[] = [];
  /** New operations get this label and `node`. */
  label = '';
  node: Node | undefined;
  readonly #literals = new Map<number, View>();
  readonly #derived = new Map<Region, Map<string, View>>();

  constructor({ target, threads }: Hardware) {
    this.target = target;
    this.threads = threads;
  }

  add(operation: Unlabelled): View {
    const hasEffect = sizeOf(operation.result.shape) > 0 || (operation.kind === 'call' && operation.mayThrow);
    if (hasEffect) this.list.push({ label: this.label, node: this.node, ...operation });
    return operation.result;
  }

  literal(value: number, dtype: DType = 'float32'): View {
    const bits = bitsOf(value, dtype);
    if (!this.#literals.has(bits)) this.#literals.set(bits, viewOf({ kind: 'literal', size: 1, bits }, []));
    return this.#literals.get(bits)!;
  }

  /** Broadcasts the operands. Along an axis where every operand repeats, only one element is computed. */
  map(name: FunctionName, ...given: View[]): View {
    const shape = broadcastShapes(...given.map((operand) => operand.shape)) as Shape;
    const spread = given.map((operand) => broadcast(operand, shape));
    const varies = (axis: number) => spread.some(({ strides }) => strides[axis] !== 0);
    const result = scratch(shape.map((length, axis) => (varies(axis) ? length : Math.min(length, 1))));
    const operands = spread.map((operand) => ({ ...operand, shape: result.shape }));
    return broadcast(this.add({ kind: 'map', name, operands, result, accumulates: false }), shape);
  }

  copyInto(result: View, source: View): View {
    return this.add({
      kind: 'map',
      name: 'copy',
      operands: [broadcast(source, result.shape)],
      result,
      accumulates: false,
    });
  }

  /** Elements of `result` may repeat along any axis but the first. */
  addInto(result: View, source: View): void {
    this.add({ kind: 'map', name: 'copy', operands: [broadcast(source, result.shape)], result, accumulates: true });
  }

  zeros(shape: Shape): View {
    return this.copyInto(scratch(shape), this.literal(0));
  }

  /** Caches the result of `make` for a view and a purpose. */
  once(purpose: string, view: View, make: () => View): View {
    if (!this.#derived.has(view.region)) this.#derived.set(view.region, new Map());
    const made = this.#derived.get(view.region)!;
    const key = `${purpose} ${view.offset} ${view.shape} ${view.strides}`;
    if (!made.has(key)) made.set(key, make());
    return made.get(key)!;
  }

  contiguous(view: View): View {
    return isContiguous(view) ? view : this.snapshot(view);
  }

  /** The elements in a scratch region of their own, which no assignment to a variable can change. */
  snapshot(view: View): View {
    if (view.region.kind === 'scratch' && isWhole(view)) return view;
    return this.once('copy', view, () => this.copyInto(scratch(view.shape), view));
  }

  reshape(view: View, shape: Shape): View {
    return reshaped(view, shape) ?? reshaped(this.snapshot(view), shape)!;
  }
}
