// Gradients of convolutions and pools.
import * as tf from '@tensorflow/tfjs';
import type { Window } from '../../graph/ops.js';
import { sizeOf } from '../../runtime/value.js';
import { range } from '../lowerings/axes.js';
import { type ConvAttrs, convWindow } from '../lowerings/windows.js';
import { type Backward, type GradientRules, type InputGradients, runKernel, sumTo } from './rule.js';

type ConvKernel = 'Conv2D' | 'DepthwiseConv2dNative';
type Images = Readonly<Record<'x' | 'filter' | 'dy', tf.Tensor>>;
type ConvGradients = Record<'x' | 'filter', () => tf.Tensor>;

function undilated(kernel: ConvKernel, { x, filter, dy }: Images, given: ConvAttrs): ConvGradients {
  const attrs = { ...given, dilations: [1, 1], dataFormat: given.dataFormat ?? 'NHWC' };
  return {
    x: () => runKernel(`${kernel}BackpropInput`, { dy, filter }, { ...attrs, inputShape: x.shape }),
    filter: () => runKernel(`${kernel}BackpropFilter`, { x, dy }, { ...attrs, filterShape: filter.shape }),
  };
}

/**
 * TF.js's gradient kernels take no dilation. But a dilated convolution is a plain one on each of the interleaved grids
 * of its input, and those can stand in the batch.
 */
function dilated(kernel: ConvKernel, { x, filter, dy }: Images, { dilations, padding }: Window): ConvGradients {
  const blocks = [...dilations];
  const rounding = blocks.map((block, axis) => (block - (dy.shape[axis + 1]! % block)) % block);
  const margins = padding.map(([before, after], axis) => [before, after + rounding[axis]!]);
  const dyMargins = rounding.map((extra) => [0, extra]);
  const grids = { x: tf.spaceToBatchND(x, blocks, margins), dy: tf.spaceToBatchND(dy, blocks, dyMargins), filter };
  const gradients = undilated(kernel, grids, { strides: 1, pad: 'valid' });
  return { ...gradients, x: () => tf.batchToSpaceND(gradients.x(), blocks, margins) };
}

/** Serves the fused kernels too, which TF.js gives no activation while there is a tape. */
const convolution =
  (kernel: ConvKernel) =>
  ({ dy, inputs: { x, filter, bias }, attrs }: Backward<ConvAttrs>): InputGradients => {
    const isChannelsFirst = attrs.dataFormat === 'NCHW';
    const permuted = (images: tf.Tensor, axes: number[]) => (isChannelsFirst ? tf.transpose(images, axes) : images);
    const images = { x: permuted(x, [0, 2, 3, 1]), dy: permuted(dy, [0, 2, 3, 1]), filter };
    const window = convWindow(x.shape, filter.shape, attrs);
    const pad = [[0, 0], ...window.padding, [0, 0]] as tf.backend_util.ExplicitPadding;
    const gradients =
      sizeOf(window.dilations) > 1
        ? dilated(kernel, images, window)
        : undilated(kernel, images, { strides: attrs.strides, pad });
    return {
      x: () => permuted(gradients.x(), [0, 3, 1, 2]),
      filter: gradients.filter,
      bias: () => sumTo(images.dy, bias!.shape),
    };
  };

/** `overhang` is how much longer than the input the windows are together. */
function paddingBefore(pad: tf.AvgPoolAttrs['pad'], axis: number, overhang: number): number {
  if (pad === 'valid') return 0;
  if (pad === 'same') return Math.floor(Math.max(overhang, 0) / 2);
  return typeof pad === 'number' ? pad : pad[axis]![0];
}

/** How many of the positions that each window covers along one axis are inside the input. */
function coverage(windows: number, length: number, size: number, stride: number, before: number): number[] {
  return range(windows).map((window) => {
    const start = window * stride - before;
    return Math.min(start + size, length) - Math.max(start, 0);
  });
}

/**
 * An average leaves padding out, yet TF.js's gradient divides by the whole window. So it is taken over an input that
 * has the padding in it, where that is right, with each window's gradient scaled to match.
 */
const averagePool =
  (kernel: 'AvgPoolGrad' | 'AvgPool3DGrad') =>
  ({ dy, inputs: { x }, attrs }: Backward<tf.AvgPoolAttrs>): InputGradients => ({
    x: () => {
      const { filterSize, strides, pad } = attrs;
      const along = (option: number | number[], axis: number) => (typeof option === 'number' ? option : option[axis]!);
      const [begin, padded] = [x.shape.map(() => 0), [...x.shape]];
      let scaled = dy;
      for (let axis = 1; axis < x.rank - 1; axis++) {
        const [size, stride, length] = [along(filterSize, axis - 1), along(strides, axis - 1), x.shape[axis]!];
        const reach = (dy.shape[axis]! - 1) * stride + size;
        const before = paddingBefore(pad, axis, reach - length);
        begin[axis] = before;
        padded[axis] = Math.max(reach, before + length);
        const scales = coverage(dy.shape[axis]!, length, size, stride, before).map((count) => size / count);
        const shape = dy.shape.map((windows, each) => (each === axis ? windows : 1));
        if (scales.some((scale) => scale !== 1)) scaled = tf.mul(scaled, tf.tensor(scales, shape));
      }
      const input = tf.fill(padded, 0, 'float32');
      const dx = runKernel(kernel, { dy: scaled, input }, { filterSize, strides, pad: 'valid' });
      return tf.slice(dx, begin, x.shape);
    },
  });

export const WINDOWS: GradientRules = {
  Conv2D: convolution('Conv2D'),
  FusedConv2D: convolution('Conv2D'),
  DepthwiseConv2dNative: convolution('DepthwiseConv2dNative'),
  FusedDepthwiseConv2D: convolution('DepthwiseConv2dNative'),
  AvgPool: averagePool('AvgPoolGrad'),
  AvgPool3D: averagePool('AvgPool3DGrad'),
  // TF.js's own forgets `dimRoundingMode`.
  MaxPool: ({ dy, inputs: { x }, outputs: [y], attrs }: Backward<tf.MaxPoolAttrs>) => ({
    x: () => runKernel('MaxPoolGrad', { dy, input: x, output: y! }, attrs),
  }),
};
