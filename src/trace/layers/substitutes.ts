// TF.js's own layers whose `call` cannot be traced, because it draws numbers in JavaScript, reads a value or throws.
// Each substitute computes the same thing from traceable ops.
import * as tf from '@tensorflow/tfjs';
import { errorAt } from '../call-site.js';
import { divert } from '../divert.js';
import { type Layer, Patches } from '../internals.js';
import { unitNormal, unitUniform } from '../random-ops.js';
import type { Recording } from '../recording.js';

/** The fields that the substitutes read, each from its own kind of layer. */
interface SubstitutedLayer {
  readonly axis: number;
  readonly epsilon: number;
  readonly momentum: number;
  readonly rate: number;
  readonly stddev: number;
  readonly noiseShape?: number[];
  readonly numTokens: number;
  readonly outputMode: string;
  gamma?: { read(): tf.Tensor | undefined };
  beta?: { read(): tf.Tensor | undefined };
  call(input: tf.Tensor | tf.Tensor[], options?: Options): tf.Tensor;
}

interface Options {
  readonly training?: boolean;
  readonly countWeights?: tf.Tensor;
}

type Substitute = (layer: SubstitutedLayer, x: tf.Tensor, options: Options, original: () => tf.Tensor) => tf.Tensor;

const isDropping = ({ rate }: SubstitutedLayer, { training }: Options): boolean => !!training && rate > 0 && rate < 1;

/** The value to which SELU saturates: -scale × alpha. */
const SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772;

const SUBSTITUTES: Readonly<Record<string, Substitute>> = {
  GaussianNoise: ({ stddev }, x, { training }) => (training ? x.add(unitNormal(x.shape).mul(stddev)) : x),

  GaussianDropout(layer, x, options) {
    if (!isDropping(layer, options)) return x;
    const stddev = Math.sqrt(layer.rate / (1 - layer.rate));
    return x.mul(unitNormal(x.shape).mul(stddev).add(1));
  },

  // Klambauer et al., "Self-Normalizing Neural Networks" (2017).
  AlphaDropout(layer, x, options) {
    if (!isDropping(layer, options)) return x;
    const { rate, noiseShape } = layer;
    const shape = noiseShape?.map((length, axis) => length ?? x.shape[axis]) ?? x.shape;
    const kept = unitUniform(shape).greaterEqual(rate).cast('float32');
    const scale = ((1 - rate) * (1 + rate * SELU_FLOOR ** 2)) ** -0.5;
    const dropped = x.mul(kept).add(tf.sub(1, kept).mul(SELU_FLOOR));
    return dropped.mul(scale).sub(scale * SELU_FLOOR * rate);
  },

  // In training it reads both weights, even one that `center: false` or `scale: false` left out.
  BatchNormalization: (layer, _x, _options, original) =>
    Patches.during((patches) => {
      for (const key of ['gamma', 'beta'] as const) if (!layer[key]) patches.set(layer, key, { read: () => undefined });
      return original();
    }),

  CategoryEncoding({ numTokens, outputMode }, x, { countWeights }) {
    if (outputMode === 'int') return x.cast('int32');
    const needsAxis = x.rank === 0 || (outputMode === 'oneHot' && x.shape.at(-1) !== 1);
    const given = (needsAxis ? x.expandDims(-1) : x).cast('int32');
    if (given.rank > 2 || outputMode === 'tfIdf' || (countWeights && outputMode !== 'count')) {
      throw errorAt("CategoryEncoding takes ids of rank 2 at most, and countWeights only with outputMode 'count'.");
    }
    // TF.js's layer reads the ids to check their range. A gather makes the engine check it instead.
    const tokens = tf.range(0, numTokens, 1, 'int32');
    const hits = tokens.gather(given).expandDims(-1).equal(tokens).cast('float32');
    if (outputMode !== 'count') return hits.max(-2);
    return (countWeights ? hits.mul(countWeights.expandDims(-1)) : hits).sum(-2);
  },

  RandomWidth: refuseRandomShape,
  RandomHeight: refuseRandomShape,
};

function refuseRandomShape(): never {
  throw errorAt("A step's shapes are fixed, and this layer's output has a random one. Apply it in the input pipeline.");
}

/** Dropout, noise and batch norm's mode are settings of the training, so a description keeps them out of the model. */
function describe(
  recording: Recording,
  layer: SubstitutedLayer & Layer,
  x: tf.Tensor,
  y: tf.Tensor,
  { training }: Options,
  kind: string,
): tf.Tensor {
  const name = recording.layers.nameOf(recording.layers.outermost ?? layer);
  if (kind === 'CategoryEncoding') {
    return recording.summarize(y, { op: `${kind}(${layer.numTokens}, ${layer.outputMode})`, operands: [x] });
  }
  if (kind === 'BatchNormalization') {
    recording.settings[`momentum of ${name}`] = training ? layer.momentum : 'none, as it keeps its statistics';
    const weights = [layer.gamma, layer.beta].flatMap((weight) => weight?.read() ?? []);
    return recording.summarize(y, {
      op: `${kind}(axis: ${layer.axis}, epsilon: ${layer.epsilon})`,
      operands: [x, ...weights],
    });
  }
  if (training) recording.settings[`noise of ${name}`] = `${kind}(${layer.rate ?? layer.stddev})`;
  return recording.summarize(y, { operands: [x] });
}

export function substituteLayers(patches: Patches): void {
  const { classNameMap } = tf.serialization.SerializationMap.getMap();
  // A model gives each layer a list of inputs, and this layer forgets to unwrap it.
  divert(patches, classNameMap.Resizing![0].prototype as SubstitutedLayer, 'call', ({ original }, input, options) =>
    original([input].flat()[0]!, options),
  );
  for (const [kind, substitute] of Object.entries(SUBSTITUTES)) {
    const prototype: SubstitutedLayer | undefined = classNameMap[kind]?.[0].prototype;
    if (!prototype) continue;
    divert(patches, prototype, 'call', ({ recording, self, original }, input, given) => {
      const [layer, x] = [self as SubstitutedLayer & Layer, [input].flat()[0]!];
      // As in Keras, a frozen batch norm uses its moving statistics and leaves them alone.
      const isFrozen = kind === 'BatchNormalization' && recording.layers.isFrozen(layer);
      const options = { ...given, ...(isFrozen && { training: false }) };
      return describe(
        recording,
        layer,
        x,
        substitute(self, x, options, () => original(input, options)),
        options,
        kind,
      );
    });
  }
}
