// Chooses Winograd's algorithm for 3 × 3 convolutions, and transforms their filters. The choice depends on the shapes
// alone, because the algorithm rounds differently from a direct convolution.
import type { Window } from '../../../graph/ops.js';
import { type Shape, sameShape, sizeOf } from '../../../runtime/value.js';
import { type Panels, panelsFor } from '../kernels/product.js';
import { GRADIENT_BLOCK, POINTS, winogradKernel } from '../kernels/winograd.js';
import { inPanels, matMul } from './lower-products.js';
import { sumOfPartials } from './lower-reductions.js';
import type { Operations } from './operations.js';
import { countOf, cut, evenPieces } from './pieces.js';
import { narrow, repeated, scratch, type View, viewOf } from './view.js';

// With fewer channels, transforming the images costs more than it saves. With fewer pixels, transforming the filter does.
const FEWEST_CHANNELS = 16;
const FEWEST_PIXELS = 512;
// A partial patch at an odd edge costs as much as a whole one, which wastes too much on a small image.
const SHORTEST_SIDE = 4;
// Threads share the filter's gradient by its blocks and by groups of images, each of which has a partial sum.
const FEWEST_GRADIENT_UNITS = 8;
const FEWEST_IMAGES_FOR_GRADIENT = 4;
const MOST_SPARE_PARTIAL_ELEMENTS = 2 ** 17;

// The matrix that turns a filter's three taps along one axis into four points.
const FILTER_TRANSFORM = [
  [1, 0, 0],
  [0.5, 0.5, 0.5],
  [0.5, -0.5, 0.5],
  [0, 0, 1],
];

/** The transform along both axes, as a matrix of `[point, tap]`. */
function filterTransform(): View {
  const weights = FILTER_TRANSFORM.flatMap((down) =>
    FILTER_TRANSFORM.flatMap((across) => down.flatMap((first) => across.map((second) => first * second))),
  );
  return viewOf({ kind: 'constant', size: weights.length, dtype: 'float32', data: Float32Array.from(weights) }, [
    POINTS,
    9,
  ]);
}

/** Whether Winograd's algorithm applies, and is faster, for a filter and an output of these shapes. */
export function suitsWinograd({ strides, dilations }: Window, filter: Shape, output: Shape): boolean {
  const isPlain = sameShape([...filter.slice(0, 2), ...strides, ...dilations], [3, 3, 1, 1, 1, 1]);
  const hasPixels = Math.min(output[1]!, output[2]!) >= SHORTEST_SIDE && sizeOf(output.slice(0, 3)) >= FEWEST_PIXELS;
  return isPlain && hasPixels && Math.min(...filter.slice(2)) >= FEWEST_CHANNELS;
}

export const suitsWinogradGradient = (window: Window, filter: Shape, dy: Shape): boolean =>
  suitsWinograd(window, filter, dy) && dy[0]! >= FEWEST_IMAGES_FOR_GRADIENT;

/** `images` and `output` are `[group, image, row, column, channel]`, and `u` is `[group, point, input, output]`. */
function addWinograd(
  ops: Operations,
  result: 'output' | 'filter',
  panels: Panels,
  { images, output, u }: Readonly<Record<'images' | 'output' | 'u', View>>,
): void {
  const [groupStride, matrixStride, ...channelStrides] = u.strides as [number, number, number, number];
  const layout = {
    shape: output.shape.toSpliced(-1, 0, images.shape.at(-1)!),
    strides: [[...images.strides, 0], output.strides.toSpliced(-1, 0, 0), [groupStride, 0, 0, 0, ...channelStrides]],
    matrixStride,
  };
  const { kernel, elementsPerThread } = winogradKernel(panels, layout, result);
  const [given, computed] = result === 'output' ? [u, output] : [output, u];
  ops.add({
    kind: 'call',
    kernel,
    operands: [images, given, scratch([ops.threads, elementsPerThread])],
    result: computed,
  });
}

/** `images` must already be padded. */
export function winogradConv(ops: Operations, images: View, filter: View): View {
  const [batch, height, width] = images.shape as [number, number, number];
  const [, , inputs, outputs] = filter.shape as [number, number, number, number];
  const output = scratch([batch, height - 2, width - 2, outputs]);
  const taps = ops.reshape(ops.contiguous(filter), [9, inputs * outputs]);
  const transformed = matMul(ops, { transposeA: false, transposeB: false }, filterTransform(), taps);
  const pixels = sizeOf(output.shape) / outputs;
  const { b, panels } = inPanels(ops, repeated(ops.reshape(transformed, [POINTS, inputs, outputs]), 0, [pixels]), 2);
  const inOneGroup = (view: View) => repeated(view, 0, [1]);
  addWinograd(ops, 'output', panels, { images: inOneGroup(images), output: inOneGroup(output), u: b });
  return output;
}

/** `images` must already be padded. */
export function winogradFilterGrad(ops: Operations, images: View, dy: View): View {
  const [batch, inputs, outputs] = [dy.shape[0]!, images.shape[3]!, dy.shape[3]!];
  const blocks = Math.ceil(inputs / GRADIENT_BLOCK.inputs) * Math.ceil(outputs / GRADIENT_BLOCK.outputs);
  const groups = Math.max(FEWEST_GRADIENT_UNITS / blocks, MOST_SPARE_PARTIAL_ELEMENTS / (POINTS * inputs * outputs), 1);
  const all = evenPieces(batch, batch / groups);
  const partials = ops.zeros([countOf(all), POINTS, inputs, outputs]);
  const panels = panelsFor(ops.target, inputs, Math.min(outputs, GRADIENT_BLOCK.outputs), sizeOf(dy.shape) * inputs);
  for (const pieces of all) {
    const u = narrow(partials, 0, pieces.index, pieces.count);
    addWinograd(ops, 'filter', panels, { images: cut(images, 0, pieces), output: cut(dy, 0, pieces), u });
  }
  const points = ops.reshape(sumOfPartials(ops, partials), [POINTS, inputs * outputs]);
  return matMul(ops, { transposeA: true, transposeB: false }, filterTransform(), points);
}
