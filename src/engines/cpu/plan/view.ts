// A tensor as a strided view of a region of memory. Reshapes, transposes, slices, broadcasts and a convolution's
// windows are all views, and copy no data.
import { stridesOf } from '../../../graph/shapes.js';
import { type DType, type Shape, sameShape, sizeOf, type TensorData } from '../../../runtime/value.js';

/** A contiguous range of elements. Its address is assigned at the end of planning. */
export type Region = { readonly size: number } & Contents;

type Contents =
  /** Both kinds lie in the scratch space, which a run may reuse after their last read. */
  | { readonly kind: 'scratch' | 'input' }
  | { readonly kind: 'variable'; readonly name: string }
  | { readonly kind: 'constant'; readonly dtype: DType; readonly data: TensorData }
  /** A constant of one element. Fused loops embed its bits in their code. */
  | { readonly kind: 'literal'; readonly bits: number }
  /** Each element is its own index. Only fused loops can read it. */
  | { readonly kind: 'index' };

export interface View {
  readonly region: Region;
  readonly offset: number;
  readonly shape: Shape;
  readonly strides: readonly number[];
}

export function viewOf(region: Region, shape: Shape): View {
  return { region, offset: 0, shape, strides: stridesOf(shape) };
}

/** A new region for a result. */
export function scratch(shape: Shape): View {
  return viewOf({ kind: 'scratch', size: sizeOf(shape) }, shape);
}

/** 0, 1, 2 and so on, in row-major order. */
export function indices(shape: Shape): View {
  return viewOf({ kind: 'index', size: sizeOf(shape) }, shape);
}

export function isContiguous({ shape, strides }: View): boolean {
  let expected = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] !== 1 && strides[axis] !== expected) return false;
    expected *= shape[axis]!;
  }
  return true;
}

/** Whether the view covers its whole region, in order. */
export function isWhole(view: View): boolean {
  return view.offset === 0 && sizeOf(view.shape) === view.region.size && isContiguous(view);
}

export function broadcast(view: View, shape: Shape): View {
  if (sameShape(view.shape, shape)) return view;
  const added = shape.length - view.shape.length;
  const strides = shape.map((length, axis) =>
    axis >= added && view.shape[axis - added] === length ? view.strides[axis - added]! : 0,
  );
  return { ...view, shape, strides };
}

/** Axis `i` of the result is axis `axes[i]` of the view. An axis that is left out stays at its first element. */
export function pickAxes(view: View, axes: readonly number[]): View {
  return { ...view, shape: axes.map((axis) => view.shape[axis]!), strides: axes.map((axis) => view.strides[axis]!) };
}

export function moveAxis(view: View, from: number, to: number): View {
  return pickAxes(view, [...view.shape.keys()].toSpliced(from, 1).toSpliced(to, 0, from));
}

/** Inserts axes along which the view repeats. */
export function repeated(view: View, axis: number, lengths: Shape): View {
  const strides = view.strides.toSpliced(axis, 0, ...lengths.map(() => 0));
  return { ...view, shape: view.shape.toSpliced(axis, 0, ...lengths), strides };
}

/** The view with each broadcast axis shortened to one element. */
export function distinct(view: View): View {
  return {
    ...view,
    shape: view.shape.map((length, axis) => (view.strides[axis] === 0 ? Math.min(length, 1) : length)),
  };
}

/** Keeps `length` elements along an axis, from `start`. */
export function narrow(view: View, axis: number, start: number, length: number): View {
  return { ...view, offset: view.offset + start * view.strides[axis]!, shape: view.shape.with(axis, length) };
}

/** Keeps `length` elements along an axis, from `start` and `step` apart. */
export function stepped(view: View, axis: number, start: number, length: number, step: number): View {
  return { ...narrow(view, axis, start, length), strides: view.strides.with(axis, step * view.strides[axis]!) };
}

/** The same elements in another shape, or undefined if that would need a copy. */
export function reshaped(view: View, shape: Shape): View | undefined {
  if (sameShape(view.shape, shape)) return view;
  const strides = stridesOf(shape);
  if (sizeOf(shape) === 0) return { ...view, shape, strides };
  // From the last axis back, each new axis is cut from a run of elements that are evenly spaced.
  let source = view.shape.length;
  let runLength = 1;
  let runStride = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    while (runLength % shape[axis]! !== 0) {
      source--;
      if (runLength === 1) runStride = view.strides[source]!;
      else if (view.shape[source] !== 1 && view.strides[source] !== runStride * runLength) return undefined;
      runLength *= view.shape[source]!;
    }
    strides[axis] = runStride;
    runStride *= shape[axis]!;
    runLength /= shape[axis]!;
  }
  return { ...view, shape, strides };
}
