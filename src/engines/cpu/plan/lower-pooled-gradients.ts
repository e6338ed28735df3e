// When a convolution feeds a max pool, its `dy` is zero at all but one pixel of each pooling window. Its two gradients
// then need only those pixels, which under the usual 2 × 2 pool is a quarter of the arithmetic.
import type { PoolWindow } from '../../../graph/ops.js';
import { isUnpadded, stridesOf } from '../../../graph/shapes.js';
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { sparseConvKernel } from '../kernels/sparse-conv.js';
import { TAP_COLUMN, TAP_ROW } from '../kernels/window-axes.js';
import { fold, sumOfPartials } from './lower-reductions.js';
import { addedUp, type Gradient, maxPool, paddedImages, windowsOf } from './lower-windows.js';
import type { Operations } from './operations.js';
import { countOf, cut, evenPieces } from './pieces.js';
import { indices, moveAxis, narrow, repeated, type View } from './view.js';

/** The operands of a `maxPoolGrad`. */
export interface PoolGradient {
  readonly pool: PoolWindow;
  readonly x: View;
  readonly dy: View;
}

// A pixel costs more to look up than to process in a dense product, so the lookup must save at least this factor.
const LEAST_SAVING = 3;
// The limits on a filter's partial sums, which threads share: their number, and their total elements.
const MOST_PARTIALS = 16;
const MOST_PARTIAL_ELEMENTS = 2 ** 18;

export function isWorthLookingUp({ dilations }: Gradient, { pool, x, dy }: PoolGradient): boolean {
  const isPlain = dilations[1] === 1 && isUnpadded(pool);
  return isPlain && sizeOf(dy.shape) > 0 && sizeOf(x.shape) >= LEAST_SAVING * sizeOf(dy.shape);
}

/**
 * For each element of the pool's `dy`, the offset in the padded images of the convolution window that gave the maximum.
 */
function startsOfMaxima(ops: Operations, { strides }: Gradient, images: Shape, { pool, x }: PoolGradient): View {
  const [image, row, column] = stridesOf(images) as [number, number, number];
  const allStarts = { ...indices(images), shape: x.shape, strides: [image, strides[0] * row, strides[1] * column, 0] };
  return ops.once(`starts ${allStarts.strides} ${JSON.stringify(pool)}`, x, () => {
    const isSmaller = ops.map('less', windowsOf(x, pool.size, pool), maxPool(ops, pool, x));
    const none = ops.literal(sizeOf(images), 'int32');
    // Offsets increase through a pooling window, so the least is that of the first largest element. A window that holds
    // a NaN gives its first offset.
    const candidates = ops.map('select', isSmaller, none, windowsOf(allStarts, pool.size, pool));
    return fold(ops, candidates, [TAP_ROW, TAP_COLUMN], 'min', 'int32');
  });
}

/** `dy` and `starts` are `[group, pixel, channel]`, and `filters` is `[group, channel, tap row, run]`. */
function addSparseConv(
  ops: Operations,
  gradientOf: 'filter' | 'images',
  { dilations }: Gradient,
  { dy, starts, images, filters }: Readonly<Record<'dy' | 'starts' | 'images' | 'filters', View>>,
): void {
  const shape = [...dy.shape, ...filters.shape.slice(2)];
  const byPixel = [dy, starts].map((view) => ({ ...view, shape, strides: [...view.strides, 0, 0] }));
  const windows = { ...images, shape, strides: [0, 0, 0, dilations[0] * images.strides[1]!, 1] };
  const tiles = { ...filters, shape, strides: filters.strides.toSpliced(1, 0, 0) };
  const [source, result] = gradientOf === 'filter' ? [windows, tiles] : [tiles, windows];
  const operands = [...byPixel, source];
  const layout = { shape, strides: [...operands, result].map(({ strides }) => strides) };
  ops.add({ kind: 'call', kernel: sparseConvKernel(ops.target, layout, gradientOf), operands, result });
}

export function pooledFilterGrad(ops: Operations, window: Gradient, x: View, gradient: PoolGradient): View {
  const images = ops.contiguous(paddedImages(ops, x, window));
  const [height, width, inputs, outputs] = window.shape as [number, number, number, number];
  const pixelCount = sizeOf(gradient.dy.shape) / outputs;
  const dy = ops.reshape(gradient.dy, [pixelCount, outputs]);
  const starts = ops.reshape(startsOfMaxima(ops, window, images.shape, gradient), dy.shape);
  const wanted = Math.min(MOST_PARTIALS, Math.ceil(MOST_PARTIAL_ELEMENTS / sizeOf(window.shape)));
  const all = evenPieces(pixelCount, pixelCount / wanted);
  const partials = ops.zeros([countOf(all), outputs, height, width * inputs]);
  for (const pieces of all) {
    const filters = narrow(partials, 0, pieces.index, pieces.count);
    addSparseConv(ops, 'filter', window, { dy: cut(dy, 0, pieces), starts: cut(starts, 0, pieces), images, filters });
  }
  return moveAxis(ops.reshape(sumOfPartials(ops, partials), [outputs, height, width, inputs]), 0, 3);
}

export function pooledInputGrad(ops: Operations, window: Gradient, gradient: PoolGradient, filter: View): View {
  const [height, width, inputs, outputs] = filter.shape as [number, number, number, number];
  const [batch, rows, columns] = gradient.dy.shape as [number, number, number];
  return addedUp(ops, window, (images) => {
    const dy = ops.reshape(gradient.dy, [batch, rows * columns, outputs]);
    const starts = ops.reshape(startsOfMaxima(ops, window, images.shape, gradient), dy.shape);
    const byOutput = ops.reshape(ops.contiguous(moveAxis(filter, 3, 0)), [outputs, height, width * inputs]);
    addSparseConv(ops, 'images', window, { dy, starts, images, filters: repeated(byOutput, 0, [batch]) });
  });
}
