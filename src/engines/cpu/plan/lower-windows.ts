// Lowers convolutions and pooling. Over a strided view of an image's windows, a convolution is a product and pooling is
// a fold. So they need no kernels of their own, and the windows are never copied out.

import type { OpAttrs, PoolWindow, Window } from '../../../graph/ops.js';
import { isUnpadded } from '../../../graph/shapes.js';
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { maxPoolGradKernel } from '../kernels/max-pool-grad.js';
import { BATCH, CHANNEL, COLUMN, ROW, TAP_COLUMN, TAP_ROW } from '../kernels/window-axes.js';
import { multiply } from './lower-products.js';
import { fold } from './lower-reductions.js';
import { suitsWinograd, suitsWinogradGradient, winogradConv, winogradFilterGrad } from './lower-winograd.js';
import type { Operations } from './operations.js';
import { broadcast, narrow, pickAxes, repeated, scratch, type View } from './view.js';

type Padding = OpAttrs['pad']['padding'];
export type Gradient = Window & { readonly shape: Shape };

const paddingOf = ({ padding }: Window): Padding => [[0, 0], ...padding, [0, 0]];
const grown = (shape: Shape, padding: Padding): Shape =>
  padding.map(([before, after], axis) => before + shape[axis]! + after);

function interior(padded: View, padding: Padding): View {
  return padding.reduce(
    (view, [before, after], axis) => narrow(view, axis, before, view.shape[axis]! - before - after),
    padded,
  );
}

export function pad(ops: Operations, x: View, padding: Padding, filler = ops.literal(0)): View {
  if (padding.every(([before, after]) => before + after === 0)) return x;
  const result = scratch(grown(x.shape, padding));
  // Each axis fills its own border, within the part that the earlier axes have left.
  let inside = result;
  for (const [axis, [before, after]] of padding.entries()) {
    ops.copyInto(narrow(inside, axis, 0, before), filler);
    ops.copyInto(narrow(inside, axis, before + x.shape[axis]!, after), filler);
    inside = narrow(inside, axis, before, x.shape[axis]!);
  }
  ops.copyInto(inside, x);
  return result;
}

/** A view of the windows of images that are already padded. Adjacent windows may share elements. */
export function windowsOf(images: View, size: Shape, { strides, dilations }: Window): View {
  const [batch, , , channels] = images.shape;
  const [batchStride, rowStride, columnStride, channelStride] = images.strides as [number, number, number, number];
  const count = (axis: 0 | 1) =>
    Math.floor((images.shape[axis + 1]! - (size[axis]! - 1) * dilations[axis] - 1) / strides[axis]) + 1;
  const steps = ([down, across]: Window['strides']) => [down * rowStride, across * columnStride];
  return {
    ...images,
    shape: [batch!, count(0), count(1), size[0]!, size[1]!, channels!],
    strides: [batchStride, ...steps(strides), ...steps(dilations), channelStride],
  };
}

/** A convolution and its filter's gradient share the padded copy. */
export function paddedImages(ops: Operations, x: View, window: Window, filler = 0): View {
  return ops.once(`pad ${window.padding} ${filler}`, x, () => pad(ops, x, paddingOf(window), ops.literal(filler)));
}

function paddedWindows(ops: Operations, x: View, size: Shape, window: Window, filler = 0): View {
  return windowsOf(paddedImages(ops, x, window, filler), size, window);
}

/** Returns images of `window.shape`. `addTo` accumulates into padded images, whose padding is then dropped. */
export function addedUp(ops: Operations, window: Gradient, addTo: (padded: View) => void): View {
  const padded = ops.zeros(grown(window.shape, paddingOf(window)));
  addTo(padded);
  return interior(padded, paddingOf(window));
}

/** Like `addedUp`, but `addTo` accumulates into the windows of the padded images. */
export function overlapAdd(ops: Operations, window: Gradient, size: Shape, addTo: (windows: View) => void): View {
  return addedUp(ops, window, (padded) => addTo(windowsOf(padded, size, window)));
}

/** Multiplies each window by the filter, summing over its taps and channels. */
export function conv(ops: Operations, window: Window, x: View, filter: View): View {
  const windows = paddedWindows(ops, x, filter.shape, window);
  if (suitsWinograd(window, filter.shape, windows.shape))
    return winogradConv(ops, paddedImages(ops, x, window), filter);
  return multiply(ops, windows, repeated(filter, 0, windows.shape.slice(0, TAP_ROW)), TAP_ROW);
}

/** Multiplies each tap and channel by `dy`, summing over the windows. */
export function convFilterGrad(ops: Operations, window: Gradient, x: View, dy: View): View {
  if (suitsWinogradGradient(window, window.shape, dy.shape)) {
    return winogradFilterGrad(ops, paddedImages(ops, x, window), dy);
  }
  const windows = paddedWindows(ops, x, window.shape, window);
  const byTap = pickAxes(windows, [TAP_ROW, TAP_COLUMN, CHANNEL, BATCH, ROW, COLUMN]);
  return multiply(ops, byTap, repeated(dy, 0, window.shape.slice(0, 3)), 3);
}

/**
 * The windows of `x`, with each channel repeated by the multiplier to match the result's channels. Vectors then lie
 * along the channels, which are many, and not along the short multiplier.
 */
function depthwiseWindows(ops: Operations, x: View, filterShape: Shape, window: Window): View {
  const [, , channels, multiplier] = filterShape as [number, number, number, number];
  const widened = ops.reshape(repeated(x, x.shape.length, [multiplier]), x.shape.with(-1, channels * multiplier));
  return paddedWindows(ops, widened, filterShape, window);
}

/** The filter as `[tap row, tap column, channel of the result]`. */
function depthwiseWeights(ops: Operations, filter: View): View {
  return ops.reshape(filter, [...filter.shape.slice(0, 2), sizeOf(filter.shape.slice(2))]);
}

/** Reshapes one value per window so that it broadcasts over the window's taps. */
const overTaps = (byWindow: View): View => repeated(byWindow, TAP_ROW, [1, 1]);

export function depthwiseConv(ops: Operations, window: Window, x: View, filter: View): View {
  const products = ops.map('mul', depthwiseWindows(ops, x, filter.shape, window), depthwiseWeights(ops, filter));
  return fold(ops, products, [TAP_ROW, TAP_COLUMN], 'sum');
}

export function depthwiseConvFilterGrad(ops: Operations, window: Gradient, x: View, dy: View): View {
  const products = ops.map('mul', depthwiseWindows(ops, x, window.shape, window), overTaps(dy));
  return fold(ops, products, [BATCH, ROW, COLUMN], 'sum');
}

export function depthwiseConvInputGrad(ops: Operations, window: Gradient, dy: View, filter: View): View {
  const wide = { ...window, shape: window.shape.with(-1, dy.shape.at(-1)!) };
  const widened = overlapAdd(ops, wide, filter.shape, (windows) =>
    ops.addInto(windows, ops.map('mul', overTaps(dy), depthwiseWeights(ops, filter))),
  );
  const byCopy = ops.reshape(widened, [...window.shape, filter.shape.at(-1)!]);
  return fold(ops, byCopy, [window.shape.length], 'sum');
}

export function maxPool(ops: Operations, window: PoolWindow, x: View): View {
  return ops.once(`maxPool ${JSON.stringify(window)}`, x, () =>
    fold(ops, paddedWindows(ops, x, window.size, window, -Infinity), [TAP_ROW, TAP_COLUMN], 'max'),
  );
}

/** The windows of a single one-channel image that is filled with `inside` and padded with zeros. */
function coverage(ops: Operations, window: PoolWindow, [, height, width]: Shape, inside: View): View {
  return paddedWindows(ops, broadcast(inside, [1, height!, width!, 1]), window.size, window);
}

export function maxPoolGrad(ops: Operations, window: PoolWindow, x: View, dy: View): View {
  const { size, strides, dilations } = window;
  const windows = paddedWindows(ops, x, size, window, -Infinity);
  const paddedShape = grown(x.shape, paddingOf(window));
  const spans = size.map((length, axis) => (length - 1) * dilations[axis]! + 1);
  const windowsOverlap = spans.some((span, axis) => span > strides[axis]!);
  const coversAll = !windowsOverlap && sizeOf(windows.shape) === sizeOf(paddedShape);
  const dx = coversAll ? scratch(paddedShape) : ops.zeros(paddedShape);

  const isInside = broadcast(coverage(ops, window, x.shape, ops.literal(1, 'bool')), windows.shape);
  const operands = [windows, repeated(dy, TAP_ROW, size), isInside];
  const result = windowsOf(dx, size, window);
  const layout = { shape: windows.shape, strides: [...operands, result].map((view) => view.strides) };
  ops.add({ kind: 'call', kernel: maxPoolGradKernel(ops.target, layout, windowsOverlap), operands, result });
  return interior(dx, paddingOf(window));
}

/** The number of pixels that each window covers, without the padding. */
function areas(ops: Operations, window: PoolWindow, shape: Shape): View {
  if (isUnpadded(window)) return ops.literal(sizeOf(window.size));
  return fold(ops, coverage(ops, window, shape, ops.literal(1)), [TAP_ROW, TAP_COLUMN], 'sum');
}

export function avgPool(ops: Operations, window: PoolWindow, x: View): View {
  const sums = fold(ops, paddedWindows(ops, x, window.size, window), [TAP_ROW, TAP_COLUMN], 'sum');
  return ops.map('div', sums, areas(ops, window, x.shape));
}

export function avgPoolGrad(ops: Operations, window: OpAttrs['avgPoolGrad'], dy: View): View {
  const shares = ops.map('div', overTaps(dy), areas(ops, window, window.shape));
  return overlapAdd(ops, window, window.size, (windows) => ops.addInto(windows, shares));
}
