// The layers of one trace: where each was constructed, which were applied, and the slips that deserve a warning.
import * as tf from '@tensorflow/tfjs';
import { CallSite } from '../call-site.js';
import { type Layer, variableOf } from '../internals.js';
import type { Recording } from '../recording.js';
import type { Birthplace } from '../variables/name-history.js';
import { isModel, layersIn } from './structure.js';

export interface CallOptions {
  readonly training?: boolean;
  readonly mask?: unknown;
}

// Not kept for each trace: a function may construct a layer on its first run and keep it for the later ones.
const birthplaces = new WeakMap<Layer, Birthplace>();

export class AppliedLayers {
  /** Models included. */
  readonly applied = new Set<Layer>();
  readonly #recording: Recording;
  readonly #constructed: Layer[] = [];
  /** The layers whose `apply` is running, outermost first. A model only passes its input on, so it is not listed. */
  readonly #applying: Layer[] = [];
  readonly #masked = new WeakSet<object>();

  constructor(recording: Recording) {
    this.#recording = recording;
  }

  constructed(layer: Layer): void {
    const birthplace = this.#recording.variables.here();
    if (birthplace) birthplaces.set(layer, birthplace);
    this.#constructed.push(layer);
  }

  /** Absent for a layer from outside the function. */
  birthplaceOf(layer: Layer): Birthplace | undefined {
    return birthplaces.get(layer);
  }

  isInOutsideLayer(): boolean {
    return this.#applying.some((layer) => !birthplaces.has(layer));
  }

  apply<Output>(layer: Layer, input: unknown, options: CallOptions, original: () => Output): Output {
    const [first] = [input].flat();
    const isConcrete = first instanceof tf.Tensor;
    if (isConcrete) {
      this.applied.add(layer);
      this.#warnOfSlips(layer, first, options);
    }
    if (isModel(layer)) return original();
    this.#applying.push(layer);
    try {
      const output = original();
      if (isConcrete) {
        this.adoptApplying();
        this.#followMask(layer, first, [output].flat()[0] as tf.Tensor);
      }
      return output;
    } finally {
      this.#applying.pop();
    }
  }

  adoptApplying(): void {
    for (const layer of this.#applying) this.#recording.variables.adopt(layer);
  }

  /** For a weight that is used before its layer is applied. A holder is constructed after or around its parts. */
  adoptHolderOf(part: Layer): void {
    const holders = this.#constructed.filter((layer) => !isModel(layer) && layersIn(layer).has(part));
    const outermost = holders.find((layer) => !holders.some((other) => other !== layer && layersIn(other).has(layer)));
    this.#recording.variables.adopt(outermost ?? part);
  }

  /** `trainable: false` on a layer does not reach its variables, so the layers are asked. */
  frozen(): Set<tf.Variable> {
    return new Set([...this.applied].flatMap((layer) => layer.nonTrainableWeights.map(variableOf)));
  }

  #followMask(layer: Layer, input: tf.Tensor, output: tf.Tensor): void {
    const keepsMask = this.#masked.has(input) && layer.supportsMasking && output.rank === input.rank;
    if (output.kerasMask || keepsMask) this.#masked.add(output);
  }

  #warnOfSlips(layer: Layer, input: tf.Tensor, { training, mask }: CallOptions): void {
    if (isModel(layer) || this.#applying.length > 0) return;
    const { store, training: isTrainingTrace } = this.#recording.options;
    const kind = layer.getClassName();
    const parts = [...layersIn(layer).keys()];
    if (isTrainingTrace && training === undefined && layer.trainable && parts.some(differsInTraining)) {
      store.warnOnce(
        `training ${kind}`,
        () =>
          `A ${kind} layer is applied without { training: true } (at ${new CallSite()}), so it acts as in inference ` +
          "while the model trains. Pass { training: mode === 'train' } to apply(), or false if that is what you mean.",
      );
    }
    if (mask === undefined && this.#masked.has(input) && parts.some((part) => part instanceof tf.RNN)) {
      store.warnOnce(
        'mask',
        () =>
          `A ${kind} layer gets padded input without its mask (at ${new CallSite()}): only a tf.LayersModel passes ` +
          'masks on. Give it one with apply(x, { mask: embedding.computeMask(ids) }).',
      );
    }
  }
}

function differsInTraining(layer: Layer): boolean {
  const { rate = 0, stddev = 0, dropout = 0, recurrentDropout = 0 } = layer as unknown as Record<string, number>;
  const kind = layer.getClassName();
  if (layer instanceof tf.layers.RNNCell) return dropout > 0 || recurrentDropout > 0;
  return kind === 'BatchNormalization' || (/Dropout|^GaussianNoise$/.test(kind) && rate + stddev > 0);
}
