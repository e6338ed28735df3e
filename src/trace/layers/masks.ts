// Follows masks from layer to layer as Keras does. TF.js gives them to recurrent layers, but never to the loss.
import * as tf from '@tensorflow/tfjs';
import { sameShape } from '../../runtime/value.js';
import type { Layer } from '../internals.js';
import { isBuiltIn } from './built-in.js';
import { layersIn } from './structure.js';

/** Computed only when a loss asks for it. */
interface Mask {
  readonly shape: readonly number[];
  compute(): tf.Tensor;
}

/** Layers that keep a mask in Keras, although TF.js does not say so. */
const ELEMENTWISE_LAYERS = /^(ELU|LeakyReLU|ThresholdedReLU|Softmax|Rescaling)$/;

/** Whether the model has one of TF.js's layers that begin a mask. */
export const makesMask = (model: Layer): boolean =>
  [...layersIn(model).keys()].some((layer) => Reflect.get(layer, 'maskZero') || layer.getClassName() === 'Masking');

export class Masks {
  readonly #masks = new WeakMap<tf.Tensor, Mask>();

  has(tensor: tf.Tensor): boolean {
    return this.#masks.has(tensor);
  }

  /** False at each padded step. Its axes are the tensor's leading ones. */
  of(tensor: tf.Tensor): tf.Tensor | undefined {
    return this.#masks.get(tensor)?.compute();
  }

  follow(layer: Layer, inputs: readonly tf.Tensor[], outputs: readonly tf.Tensor[]): void {
    const mask = this.#maskAfter(layer, inputs, outputs[0]!);
    if (!mask) return;
    const { length } = mask.shape;
    // A recurrent layer's states, and its output without `returnSequences`, have no time axis.
    const sequences = outputs.filter(
      ({ shape }) => shape.length > length && sameShape(shape.slice(0, length), mask.shape),
    );
    for (const output of sequences) this.#masks.set(output, mask);
  }

  #maskAfter(layer: Layer, inputs: readonly tf.Tensor[], output: tf.Tensor): Mask | undefined {
    const kind = layer.getClassName();
    if ((!layer.supportsMasking && !ELEMENTWISE_LAYERS.test(kind)) || kind === 'Dot') return undefined;
    const hasOwnRule = !isBuiltIn(layer) && layer.computeMask !== tf.layers.Layer.prototype.computeMask;
    if (hasOwnRule || kind === 'Embedding' || kind === 'Masking') return this.#askLayer(layer, inputs);

    const sources = layer instanceof tf.RNN || kind === 'Bidirectional' ? inputs.slice(0, 1) : inputs;
    const masks = sources.flatMap((input) => this.#masks.get(input) ?? []);
    const [first] = masks;
    if (!first) return undefined;
    if (kind === 'Concatenate' && output.shape[1] !== first.shape[1]) {
      const shape = output.shape.slice(0, first.shape.length);
      const maskOrOnes = (input: tf.Tensor) => this.of(input) ?? tf.ones(input.shape.slice(0, shape.length), 'bool');
      return lazily(shape, () => tf.concat(inputs.map(maskOrOnes), 1));
    }
    if (masks.length === 1) return first;
    const alike = masks.filter(({ shape }) => sameShape(shape, first.shape));
    return lazily(first.shape, () => alike.map((mask) => mask.compute()).reduce((all, each) => all.logicalAnd(each)));
  }

  #askLayer(layer: Layer, inputs: readonly tf.Tensor[]): Mask | undefined {
    const masks = inputs.map((input) => this.of(input) as tf.Tensor);
    const computed =
      inputs.length > 1 ? layer.computeMask([...inputs], masks) : layer.computeMask(inputs[0]!, masks[0]);
    const [mask] = [computed].flat();
    return mask ? lazily(mask.shape, () => mask.cast('bool')) : undefined;
  }
}

function lazily(shape: readonly number[], compute: () => tf.Tensor): Mask {
  let mask: tf.Tensor | undefined;
  return { shape, compute: () => (mask ??= compute()) };
}
