// The gradient of a convolution's input, which is also the transposed convolution. It is computed by gathering or by
// scattering. The two add in different orders, so the choice depends on the shapes alone.
import { sizeOf } from '../../../runtime/value.js';
import { TAP_ROW } from '../kernels/window-axes.js';
import { matMul, multiply } from './lower-products.js';
import { type Gradient, overlapAdd, pad } from './lower-windows.js';
import { suitsWinograd, winogradConv } from './lower-winograd.js';
import type { Operations } from './operations.js';
import { broadcast, moveAxis, repeated, scratch, stepped, type View } from './view.js';

// Gathering wastes products on a border of zeros, and needs enough channels to fill its vectors.
const MOST_WASTE = 1.6;
const FEWEST_CHANNELS = 8;
// Each phase needs its own kernel.
const MOST_PHASES = 16;

/**
 * A phase is a set of input pixels along one axis that are a stride apart, so the same taps reach all of them. Through
 * `taps[j]`, pixel `i` of the phase contributes to pixel `i + shifts[j]` of the output. Both lists are evenly spaced.
 */
interface Phase {
  readonly start: number;
  readonly length: number;
  readonly taps: readonly number[];
  readonly shifts: readonly number[];
}

function phasesAlong(axis: 0 | 1, { shape, strides, dilations, padding }: Gradient, size: number): Phase[] {
  const [length, stride] = [shape[axis + 1]!, strides[axis]];
  return Array.from({ length: Math.min(stride, length) }, (_, start) => {
    const shiftOf = (tap: number) => (start + padding[axis][0] - tap * dilations[axis]) / stride;
    // The taps are in reverse order, so that `dy` is read forwards.
    const taps = Array.from({ length: size }, (_, tap) => size - 1 - tap).filter((tap) =>
      Number.isInteger(shiftOf(tap)),
    );
    return { start, length: Math.ceil((length - start) / stride), taps, shifts: taps.map(shiftOf) };
  });
}

/** The number of zeros that the phases read before and after the `length` pixels of `dy`. */
function borderFor(phases: readonly Phase[], length: number): [number, number] {
  const reads = phases.flatMap((phase) => phase.shifts.flatMap((shift) => [shift, shift + phase.length - 1]));
  return [Math.max(0, ...reads.map((pixel) => -pixel)), Math.max(0, ...reads.map((pixel) => pixel + 1 - length))];
}

const stepOf = ([first = 0, second = first]: readonly number[]): number => second - first;

/** The gradient for one row phase and one column phase, which is a plain convolution of `dy` with some of the taps. */
function phaseGradient(ops: Operations, window: Gradient, dy: View, filter: View, down: Phase, across: Phase): View {
  const [imageStride, rowStride, columnStride, outputStride] = dy.strides as [number, number, number, number];
  const pixels = [dy.shape[0]!, down.length, across.length];
  const windows = {
    ...dy,
    offset: dy.offset + down.shifts[0]! * rowStride + across.shifts[0]! * columnStride,
    shape: [...pixels, down.taps.length, across.taps.length, dy.shape[3]!],
    strides: [
      ...[imageStride, rowStride, columnStride],
      ...[stepOf(down.shifts) * rowStride, stepOf(across.shifts) * columnStride, outputStride],
    ],
  };
  const taps = [down.taps, across.taps].reduce(
    (view, each, axis) => stepped(view, axis, each[0]!, each.length, stepOf(each)),
    filter,
  );
  const reversed = moveAxis(taps, 3, 2);
  if (!suitsWinograd(window, reversed.shape, pixels))
    return multiply(ops, windows, repeated(reversed, 0, pixels), TAP_ROW);
  const images = { ...dy, offset: windows.offset, shape: dy.shape.with(1, down.length + 2).with(2, across.length + 2) };
  return winogradConv(ops, images, reversed);
}

/** Each pixel of the result gathers from the pixels of `dy` that it contributed to, so a stride wastes no products. */
function gathered(ops: Operations, window: Gradient, dy: View, filter: View, phases: readonly Phase[][]): View {
  const [downs, acrosses] = phases as [Phase[], Phase[]];
  const [rowBorder, columnBorder] = [borderFor(downs, dy.shape[1]!), borderFor(acrosses, dy.shape[2]!)];
  const padded = pad(ops, dy, [[0, 0], rowBorder, columnBorder, [0, 0]]);
  const inside = stepped(stepped(padded, 1, rowBorder[0], dy.shape[1]!, 1), 2, columnBorder[0], dy.shape[2]!, 1);
  const gradientOf = (down: Phase, across: Phase): View =>
    down.taps.length * across.taps.length === 0
      ? ops.literal(0)
      : phaseGradient(ops, window, inside, filter, down, across);
  if (downs.length * acrosses.length === 1) return broadcast(gradientOf(downs[0]!, acrosses[0]!), window.shape);

  const result = scratch(window.shape);
  for (const down of downs) {
    const rows = stepped(result, 1, down.start, down.length, window.strides[0]);
    for (const across of acrosses) {
      ops.copyInto(stepped(rows, 2, across.start, across.length, window.strides[1]), gradientOf(down, across));
    }
  }
  return result;
}

/** Each pixel of `dy` times the whole filter gives a window, and the windows are added up where they overlap. */
function scattered(ops: Operations, window: Gradient, dy: View, filter: View): View {
  const asRows = (view: View) => ops.reshape(view, [sizeOf(view.shape.slice(0, 3)), view.shape[3]!]);
  const products = matMul(ops, { transposeA: false, transposeB: true }, asRows(dy), asRows(filter));
  return overlapAdd(ops, window, filter.shape, (windows) => ops.addInto(windows, ops.reshape(products, windows.shape)));
}

export function convInputGrad(ops: Operations, window: Gradient, dy: View, filter: View): View {
  if (filter.shape[2]! < FEWEST_CHANNELS || sizeOf(window.strides) > MOST_PHASES || sizeOf(window.shape) === 0) {
    return scattered(ops, window, dy, filter);
  }
  const phases = ([0, 1] as const).map((axis) => phasesAlong(axis, window, filter.shape[axis]!));
  const gatheredTaps = sizeOf(
    phases.map((all) => all.reduce((sum, { length, taps }) => sum + length * taps.length, 0)),
  );
  const neededTaps = sizeOf([...dy.shape.slice(1, 3), ...filter.shape.slice(0, 2)]);
  return gatheredTaps <= MOST_WASTE * neededTaps
    ? gathered(ops, window, dy, filter, phases)
    : scattered(ops, window, dy, filter);
}
