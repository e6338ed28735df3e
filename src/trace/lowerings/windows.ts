// Convolutions and pools. The primitives take channels last and exact padding; TF.js has several ways to say each.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import type { PoolWindow, Window } from '../../graph/ops.js';
import type { Shape } from '../../runtime/value.js';
import { biasAndActivate, type FusedAttrs } from './activations.js';
import type { Emitter } from './emitter.js';
import type { Lowering, Lowerings } from './lowering.js';

type Four = [number, number, number, number];

/** What the kernels of a convolution and of its gradients share. */
export type ConvAttrs = Pick<tf.Conv2DAttrs, 'strides' | 'pad' | 'dimRoundingMode'> &
  Partial<Pick<tf.Conv2DAttrs, 'dilations' | 'dataFormat'>>;

function windowOf(info: tf.backend_util.Conv2DInfo): Window {
  const { top, left } = info.padInfo;
  // The far side gets what the last window needs, which also covers an output size that was rounded up.
  const bottom = (info.outHeight - 1) * info.strideHeight + info.effectiveFilterHeight - info.inHeight - top;
  const right = (info.outWidth - 1) * info.strideWidth + info.effectiveFilterWidth - info.inWidth - left;
  return {
    strides: [info.strideHeight, info.strideWidth],
    dilations: [info.dilationHeight, info.dilationWidth],
    padding: [
      [top, Math.max(bottom, 0)],
      [left, Math.max(right, 0)],
    ],
  };
}

/** `x` is the shape of the images as the kernel has them, with their channels first or last. */
export function convWindow(x: Shape, filter: Shape, attrs: ConvAttrs): Window {
  const { strides, dilations, pad, dimRoundingMode, dataFormat } = attrs;
  const { computeConv2DInfo, convertConv2DDataFormat } = tf.backend_util;
  const layout = convertConv2DDataFormat(dataFormat ?? 'NHWC');
  const info = computeConv2DInfo(
    x as Four,
    filter as Four,
    strides,
    dilations ?? 1,
    pad,
    dimRoundingMode,
    false,
    layout,
  );
  return windowOf(info);
}

function poolWindow(x: Shape, { filterSize, strides, pad, dimRoundingMode }: tf.MaxPoolAttrs): PoolWindow {
  const info = tf.backend_util.computePool2DInfo(x as Four, filterSize, strides, 1, pad, dimRoundingMode);
  return { ...windowOf(info), size: [info.filterHeight, info.filterWidth] };
}

const channelAxis = ({ dataFormat }: ConvAttrs): number => (dataFormat === 'NCHW' ? 1 : 3);

const channelsLast = (emit: Emitter, images: Node, attrs: ConvAttrs): Node =>
  emit.moveAxis(images, channelAxis(attrs), 3);

/** Serves the fused kernel too: the plain one has no bias and no activation. */
const convolution =
  (op: 'conv' | 'depthwiseConv'): Lowering =>
  (emit, { x, filter, bias, preluActivationWeights }, attrs: ConvAttrs & FusedAttrs) => {
    const window = convWindow(x.shape, filter.shape, attrs);
    const y = emit.moveAxis(emit.graph.add(op, [channelsLast(emit, x, attrs), filter], window), 3, channelAxis(attrs));
    const byChannel = (values?: Node): Node | undefined =>
      values?.shape.length === 1 && channelAxis(attrs) === 1 ? emit.reshape(values, [...values.shape, 1, 1]) : values;
    const parameters = { bias: byChannel(bias), preluActivationWeights: byChannel(preluActivationWeights) };
    return biasAndActivate(emit, y, parameters, attrs);
  };

const inputGradient =
  (op: 'convInputGrad' | 'depthwiseConvInputGrad'): Lowering =>
  (emit, { dy, filter }, attrs: ConvAttrs & { inputShape: Shape }) => {
    const { inputShape } = attrs;
    const shape = [...inputShape.toSpliced(channelAxis(attrs), 1), inputShape[channelAxis(attrs)]!];
    const window = convWindow(inputShape, filter.shape, attrs);
    const dx = emit.graph.add(op, [channelsLast(emit, dy, attrs), filter], { ...window, shape });
    return emit.moveAxis(dx, 3, channelAxis(attrs));
  };

const filterGradient =
  (op: 'convFilterGrad' | 'depthwiseConvFilterGrad'): Lowering =>
  (emit, { x, dy }, attrs: ConvAttrs & { filterShape: Shape }) => {
    const images = [x, dy].map((each) => channelsLast(emit, each, attrs));
    const shape = [...attrs.filterShape];
    return emit.graph.add(op, images, { ...convWindow(x.shape, shape, attrs), shape });
  };

const pool =
  (op: 'maxPool' | 'avgPool'): Lowering =>
  (emit, { x }, attrs: tf.MaxPoolAttrs) =>
    emit.cast(emit.graph.add(op, [emit.cast(x, 'float32')], poolWindow(x.shape, attrs)), x.dtype);

export const WINDOWS: Lowerings = {
  Conv2D: convolution('conv'),
  FusedConv2D: convolution('conv'),
  Conv2DBackpropInput: inputGradient('convInputGrad'),
  Conv2DBackpropFilter: filterGradient('convFilterGrad'),
  DepthwiseConv2dNative: convolution('depthwiseConv'),
  FusedDepthwiseConv2D: convolution('depthwiseConv'),
  DepthwiseConv2dNativeBackpropInput: inputGradient('depthwiseConvInputGrad'),
  DepthwiseConv2dNativeBackpropFilter: filterGradient('depthwiseConvFilterGrad'),
  MaxPool: pool('maxPool'),
  MaxPoolGrad: (emit, { input, dy }, attrs: tf.MaxPoolGradAttrs) =>
    emit.graph.add('maxPoolGrad', [input, dy], poolWindow(input.shape, attrs)),
  AvgPool: pool('avgPool'),
  AvgPoolGrad: (emit, { input, dy }, attrs: tf.MaxPoolAttrs) =>
    emit.graph.add('avgPoolGrad', [dy], { ...poolWindow(input.shape, attrs), shape: input.shape }),
};
