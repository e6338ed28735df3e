// Convolutions and pools. TensorFlow's own kernels handle the usual windows. Any other window is computed from its
// patches, `[windows, taps, channels]`, as in the reference engine.

import type { NodeOf } from '../../graph/graph.js';
import type { PoolWindow, Window } from '../../graph/ops.js';
import { isUnpadded } from '../../graph/shapes.js';
import { type Shape, Value } from '../../runtime/value.js';
import { WindowTaps } from '../window-taps.js';
import type { Output } from './graph-def.js';
import type { TensorFlowOps, Translation, Translations } from './tensorflow-ops.js';

class Patches extends WindowTaps {
  constructor(
    private readonly ops: TensorFlowOps,
    ...window: ConstructorParameters<typeof WindowTaps>
  ) {
    super(...window);
  }

  take(images: Output, paddingValue = 0): Output {
    const { ops, channels } = this;
    const padding = ops.constant(new Value([1, channels], 'float32', new Float32Array(channels).fill(paddingValue)));
    return ops.gather(ops.concat([ops.reshape(images, [-1, channels]), padding], 0), this.#ids());
  }

  putBack(patches: Output): Output {
    const { ops, channels, padding } = this;
    const pixels = ops.scatterAdd(this.#ids(), ops.reshape(patches, [-1, channels]), [padding + 1, channels]);
    return ops.slice(pixels, [0, 0], [padding, channels]);
  }

  /** Reshapes a tensor to one row for each window, with `inner` as the shape of a row. */
  byWindow(x: Output, ...inner: number[]): Output {
    return this.ops.reshape(x, [this.windows, ...inner]);
  }

  /** A filter as a matrix, or as `[taps, channels, multiplier]`. */
  filter(filter: Output, isDepthwise: boolean): Output {
    return this.ops.reshape(filter, isDepthwise ? [this.taps, this.channels, -1] : [this.taps * this.channels, -1]);
  }

  #ids(): Output {
    return this.ops.constant(new Value([this.windows, this.taps], 'int32', this.pixels));
  }
}

const isUndilated = ({ dilations }: Window): boolean => dilations.every((dilation) => dilation === 1);

function convAttrs(window: Window) {
  const explicit = { padding: 'EXPLICIT', explicit_paddings: [0, 0, ...window.padding.flat(), 0, 0] };
  return { strides: [1, ...window.strides, 1], ...(isUnpadded(window) ? { padding: 'VALID' } : explicit) };
}

const poolAttrs = (window: PoolWindow) => ({ ...convAttrs(window), ksize: [1, ...window.size, 1] });

/**
 * TensorFlow's kernel ignores NaNs. Restoring them costs more than the pooling, so that is done only if a sum of the
 * input finds one.
 */
function maxPoolKeepingNaN(ops: TensorFlowOps, window: PoolWindow, x: Output): Output {
  const pool = (images: Output): Output => ops.op('MaxPool', [images], poolAttrs(window));
  const hasNaN = ops.isNaN(ops.reduce('sum', x, [0, 1, 2, 3]));
  const largest = ops.fork(hasNaN, pool(x));
  const isNaNByWindow = ops.cast(pool(ops.cast(ops.isNaN(ops.fork(hasNaN, x).ifTrue), 'float32')), 'bool');
  return ops.merge(largest.ifFalse, ops.select(isNaNByWindow, ops.scalar(Number.NaN, 'float32'), largest.ifTrue));
}

type ConvOp = 'conv' | 'convInputGrad' | 'convFilterGrad';
type DepthwiseOp = 'depthwiseConv' | 'depthwiseConvInputGrad' | 'depthwiseConvFilterGrad';
type WindowOp = ConvOp | DepthwiseOp | 'maxPool' | 'maxPoolGrad' | 'avgPool' | 'avgPoolGrad';

/** The two ways to translate one op. */
interface Ways<Op extends WindowOp> {
  readonly byKernel: Translation<Op>;
  /** Returns the elements in any shape. */
  byPatches(ops: TensorFlowOps, patches: Patches, ...operands: Output[]): Output;
}

/** Whether TensorFlow's CPU kernel accepts this window, and gives the result that the IR defines. */
function hasKernel({ op, attrs }: NodeOf<WindowOp>): boolean {
  if (op.startsWith('conv')) return isUndilated(attrs);
  if (op.startsWith('depthwise')) return isUndilated(attrs) && attrs.strides[0] === attrs.strides[1];
  return isUndilated(attrs) && isUnpadded(attrs);
}

function shapesOf({ op, attrs, inputs: [first, second], shape }: NodeOf<WindowOp>): [images: Shape, window: Shape] {
  if ('size' in attrs) return [op === 'avgPoolGrad' ? shape : first!.shape, attrs.size];
  if (op.endsWith('InputGrad')) return [shape, second!.shape];
  return [first!.shape, op.endsWith('FilterGrad') ? shape : second!.shape];
}

function windowed<Op extends WindowOp>({ byKernel, byPatches }: Ways<Op>): Translation<Op> {
  return (ops, node, ...operands) => {
    if (hasKernel(node)) return byKernel(ops, node, ...operands);
    return ops.reshape(byPatches(ops, new Patches(ops, ...shapesOf(node), node.attrs), ...operands), node.shape);
  };
}

const sumOfProducts = (ops: TensorFlowOps, a: Output, b: Output, axis: number): Output =>
  ops.reduce('sum', ops.op('Mul', [a, b]), [axis]);

const depthwisePatches = (patches: Patches, x: Output): Output =>
  patches.byWindow(patches.take(x), patches.taps, patches.channels, 1);

export const WINDOWS: Pick<Translations, WindowOp> = {
  conv: windowed({
    byKernel: (ops, { attrs }, x, filter) => ops.op('Conv2D', [x, filter], convAttrs(attrs)),
    byPatches: (ops, patches, x, filter) =>
      ops.matMul(patches.byWindow(patches.take(x), -1), patches.filter(filter, false)),
  }),
  convInputGrad: windowed({
    byKernel: (ops, { attrs, shape }, dy, filter) =>
      ops.op('Conv2DBackpropInput', [ops.integers(shape), filter, dy], convAttrs(attrs), 'float32'),
    byPatches: (ops, patches, dy, filter) =>
      patches.putBack(ops.matMul(patches.byWindow(dy, -1), patches.filter(filter, false), false, true)),
  }),
  convFilterGrad: windowed({
    byKernel: (ops, { attrs, shape }, x, dy) =>
      ops.op('Conv2DBackpropFilter', [x, ops.integers(shape), dy], convAttrs(attrs)),
    byPatches: (ops, patches, x, dy) =>
      ops.matMul(patches.byWindow(patches.take(x), -1), patches.byWindow(dy, -1), true),
  }),

  depthwiseConv: windowed({
    byKernel: (ops, { attrs }, x, filter) => ops.op('DepthwiseConv2dNative', [x, filter], convAttrs(attrs)),
    byPatches: (ops, patches, x, filter) =>
      sumOfProducts(ops, depthwisePatches(patches, x), patches.filter(filter, true), 1),
  }),
  depthwiseConvInputGrad: windowed({
    byKernel: (ops, { attrs, shape }, dy, filter) =>
      ops.op('DepthwiseConv2dNativeBackpropInput', [ops.integers(shape), filter, dy], convAttrs(attrs), 'float32'),
    byPatches: (ops, patches, dy, filter) =>
      patches.putBack(
        sumOfProducts(ops, patches.byWindow(dy, 1, patches.channels, -1), patches.filter(filter, true), 3),
      ),
  }),
  depthwiseConvFilterGrad: windowed({
    byKernel: (ops, { attrs, shape }, x, dy) =>
      ops.op('DepthwiseConv2dNativeBackpropFilter', [x, ops.integers(shape), dy], convAttrs(attrs)),
    byPatches: (ops, patches, x, dy) =>
      sumOfProducts(ops, depthwisePatches(patches, x), patches.byWindow(dy, 1, patches.channels, -1), 0),
  }),

  maxPool: windowed({
    byKernel: (ops, { attrs }, x) => maxPoolKeepingNaN(ops, attrs, x),
    byPatches: (ops, patches, x) => ops.reduce('max', patches.take(x, Number.NEGATIVE_INFINITY), [1]),
  }),
  maxPoolGrad: windowed({
    byKernel: (ops, { attrs }, x, dy) =>
      ops.op('MaxPoolGrad', [x, ops.op('MaxPool', [x], poolAttrs(attrs)), dy], poolAttrs(attrs)),
    byPatches: (ops, patches, x, dy) => {
      const chosen = patches.byWindow(ops.argMax(patches.take(x, Number.NaN), 1), 1, -1);
      const isChosen = ops.compare('Equal', chosen, ops.reshape(ops.range(patches.taps), [-1, 1]));
      return patches.putBack(ops.select(isChosen, patches.byWindow(dy, 1, -1), ops.scalar(0, 'float32')));
    },
  }),
  avgPool: windowed({
    byKernel: (ops, { attrs }, x) => ops.op('AvgPool', [x], poolAttrs(attrs)),
    byPatches: (ops, patches, x) =>
      ops.op('RealDiv', [ops.reduce('sum', patches.take(x), [1], true), ops.constant(patches.counts())]),
  }),
  avgPoolGrad: windowed({
    byKernel: (ops, { attrs, shape }, dy) =>
      ops.op('AvgPoolGrad', [ops.integers(shape), dy], poolAttrs(attrs), 'float32'),
    byPatches: (ops, patches, dy) => {
      const shares = ops.op('RealDiv', [patches.byWindow(dy, 1, -1), ops.constant(patches.counts())]);
      return patches.putBack(ops.op('Tile', [shares, ops.integers([1, patches.taps, 1])]));
    },
  }),
};
