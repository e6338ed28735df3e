// Activations and normalisation. Each formula stays finite wherever its result is, and passes NaN on.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import { parseAxes } from './axes.js';
import { real } from './elementwise.js';
import { type Emitter, literalOf } from './emitter.js';
import type { Lowerings, Operands } from './lowering.js';

const clip = (emit: Emitter, x: Node, low: number, high: number): Node =>
  emit.binary('min', emit.binary('max', x, low), high);

function relu(emit: Emitter, x: Node): Node {
  const isRectified = x.op === 'max' && literalOf(x.inputs[1]!) === 0;
  return isRectified ? x : emit.binary('max', x, 0);
}

const elu = (emit: Emitter, x: Node): Node => emit.select(emit.less(x, 0), emit.unary('expm1', x), x);

const leaky = (emit: Emitter, x: Node, slope: Node | number): Node =>
  emit.select(emit.less(x, 0), emit.mul(x, slope), x);

/** The attributes that TF.js's fused kernels share. */
export interface FusedAttrs {
  readonly activation?: tf.fused.Activation;
  readonly leakyreluAlpha?: number;
}

/** What a fused kernel does after its product, in the primitives that the separate kernels give. */
export function biasAndActivate(
  emit: Emitter,
  product: Node,
  { bias, preluActivationWeights }: Pick<Operands, 'bias' | 'preluActivationWeights'>,
  { activation, leakyreluAlpha }: FusedAttrs,
): Node {
  const x = bias ? emit.add(product, bias) : product;
  const activations: Record<tf.fused.Activation, () => Node> = {
    linear: () => x,
    relu: () => relu(emit, x),
    relu6: () => clip(emit, x, 0, 6),
    elu: () => elu(emit, x),
    sigmoid: () => emit.unary('sigmoid', x),
    // TF.js's default slope, which its fused convolutions leave to the backend.
    leakyrelu: () => leaky(emit, x, leakyreluAlpha ?? 0.2),
    prelu: () => leaky(emit, x, preluActivationWeights!),
  };
  return activations[activation ?? 'linear']();
}

export const ACTIVATIONS: Lowerings = {
  Relu: (emit, { x }) => relu(emit, x),
  Relu6: (emit, { x }) => clip(emit, x, 0, 6),
  ClipByValue: (emit, { x }, { clipValueMin, clipValueMax }: tf.ClipByValueAttrs) =>
    clip(emit, x, clipValueMin, clipValueMax),
  LeakyRelu: (emit, { x }, { alpha }: tf.LeakyReluAttrs) => leaky(emit, emit.cast(x, 'float32'), alpha),
  Prelu: (emit, { x, alpha }) => leaky(emit, emit.cast(x, 'float32'), emit.cast(alpha, 'float32')),
  Step: (emit, { x }, { alpha }: tf.StepAttrs) => {
    // Either way a NaN comes through as itself.
    const otherwise = alpha === 0 ? relu(emit, x) : emit.select(emit.binary('lessEqual', x, 0), alpha, x);
    return emit.select(emit.less(0, x), 1, otherwise);
  },
  Elu: real(elu),
  EluGrad: (emit, { dy, y }) => emit.select(emit.binary('lessEqual', 0, y), dy, emit.mul(dy, emit.add(y, 1))),
  Selu: real((emit, x) => {
    const { SELU_SCALE, SELU_SCALEALPHA } = tf.backend_util;
    return emit.select(emit.less(x, 0), emit.mul(emit.unary('expm1', x), SELU_SCALEALPHA), emit.mul(x, SELU_SCALE));
  }),
  Sigmoid: real((emit, x) => emit.unary('sigmoid', x)),
  Tanh: real((emit, x) => emit.unary('tanh', x)),
  Softplus: real((emit, x) => {
    const tail = emit.unary('exp', emit.unary('neg', emit.unary('abs', x)));
    return emit.add(relu(emit, x), emit.unary('log1p', tail));
  }),
  Softmax: (emit, { logits }, { dim }: tf.SoftmaxAttrs) => {
    const axes = parseAxes(dim, logits.shape);
    const weights = emit.unary('exp', emit.sub(logits, emit.reduce('max', logits, axes, true)));
    return emit.div(weights, emit.reduce('sum', weights, axes, true));
  },
  FusedBatchNorm: (emit, { x, mean, variance, scale, offset }, { varianceEpsilon }: tf.FusedBatchNormAttrs) => {
    const inverseDeviation = emit.div(1, emit.unary('sqrt', emit.add(variance, varianceEpsilon)));
    const normal = emit.mul(emit.sub(emit.cast(x, 'float32'), mean), inverseDeviation);
    const scaled = scale ? emit.mul(normal, scale) : normal;
    return offset ? emit.add(scaled, offset) : scaled;
  },
};
