// The layers of one trace: where each was constructed, which were applied, and the mistakes that deserve a warning.
import * as tf from '@tensorflow/tfjs';
import { CallSite, errorAt, namedFrames } from '../call-site.js';
import { type Layer, variableOf } from '../internals.js';
import type { Recording } from '../recording.js';
import type { Birthplace } from '../variables/name-history.js';
import { numbered, prefixOf } from '../variables/names.js';
import { Applications } from './applications.js';
import { Masks } from './masks.js';
import { SkippedLayers } from './skipped-layers.js';
import { fieldsOf, frozenPartsOf, isModel, layersIn } from './structure.js';

interface CallOptions {
  readonly training?: boolean;
  readonly mask?: unknown;
}

// Not kept for each trace: a function may construct a layer on its first run and keep it for the later ones.
const birthplaces = new WeakMap<Layer, Birthplace>();

export const SECOND_COPY =
  'This layer or model comes from a second copy of TF.js, which hookstep cannot trace. Run "npm ls @tensorflow/tfjs" ' +
  'and keep one copy. After "npm link", start Node with --preserve-symlinks, or install a packed hookstep instead.';

export class AppliedLayers {
  /** Models included. */
  readonly applied = new Set<Layer>();
  /** Those that the function itself applied, and not a model or another layer. */
  readonly roots = new Set<Layer>();
  readonly masks = new Masks();
  readonly applications: Applications;
  readonly skipped: SkippedLayers;
  /** The model that `fit` trains. As in Keras, a discriminator that is frozen inside a GAN still trains by itself. */
  fittedModel: Layer | undefined;
  readonly #recording: Recording;
  readonly #constructed: Layer[] = [];
  /** The layers whose `apply` is running, outermost first. A model only passes its input on, so it is not listed. */
  readonly #applying: Layer[] = [];
  /** How many calls of `apply` are running, those of models included. */
  #depth = 0;
  /** The frozen parts of the root that is being applied. A function may freeze and thaw a root between its uses. */
  readonly #frozenParts = new Set<Layer>();
  readonly #names = new Map<Layer, string>();
  readonly #nameCounts = new Map<string, number>();

  constructor(recording: Recording) {
    this.#recording = recording;
    this.applications = new Applications(recording);
    this.skipped = new SkippedLayers(recording);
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

  /**
   * The layers whose fields can be changed from outside, each standing for its parts too. A layer that the function
   * builds on each run is not among them.
   */
  watchedRoots(): Layer[] {
    const parts = new Set([...this.roots].flatMap((root) => [...layersIn(root).keys()]));
    // A user's layer may keep others where they cannot be found as its parts, such as in a closure.
    const hidden = [...this.applied].filter((layer) => !parts.has(layer));
    return [...this.roots, ...hidden].filter((layer) => !birthplaces.has(layer));
  }

  /** The outermost layer that is being applied, other than a model. */
  get outermost(): Layer | undefined {
    return this.#applying[0];
  }

  /** A name that does not depend on what else the process has built. A layer's weights have it as their prefix. */
  nameOf(layer: Layer): string {
    return this.#recording.options.store.history.keys.get(layer) ?? this.#names.get(layer) ?? prefixOf(layer);
  }

  /**
   * Call this for a variable that belongs to no known layer. A layer whose construction was not observed must come from
   * another copy of TF.js.
   */
  refuseSecondCopy(): void {
    if (this.#depth > 0 || !namedFrames().some((frame) => /(nameScope|addWeight) .*(tfjs|tf-layers)/.test(frame)))
      return;
    throw errorAt(SECOND_COPY);
  }

  isInOutsideLayer(): boolean {
    return this.#applying.some((layer) => !birthplaces.has(layer));
  }

  apply<Output>(layer: Layer, input: unknown, options: CallOptions, original: () => Output): Output {
    const inputs = [input].flat() as tf.Tensor[];
    const isConcrete = inputs[0] instanceof tf.Tensor;
    if (isConcrete) this.#enter(layer, inputs[0]!, options);
    const isPart = !isModel(layer);
    if (isPart) this.#applying.push(layer);
    this.#depth++;
    try {
      if (!isConcrete || !isPart) return original();
      const output = this.applications.during(layer, () => this.skipped.applyOrSkip(layer, input, options, original));
      this.adoptApplying();
      this.masks.follow(layer, inputs, [output].flat() as tf.Tensor[]);
      return output;
    } finally {
      this.#depth--;
      if (isPart) this.#applying.pop();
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

  /** `trainable: false` on a layer or a model does not reliably reach its variables, so the layers are asked. */
  frozen(): Set<tf.Variable> {
    const parts = [...this.roots].flatMap((root) => this.#frozenIn(root));
    const weights = parts.flatMap((part) => fieldsOf(part)._trainableWeights);
    const fixed = [...this.applied].flatMap((layer) => (isModel(layer) ? [] : layer.nonTrainableWeights));
    return new Set([...weights, ...fixed].map(variableOf));
  }

  /** Freezing a model marks only its layers' weights, which is all that shows if the model itself is not applied. */
  isFrozen(layer: Layer): boolean {
    const weights = fieldsOf(layer)._trainableWeights;
    const isInFrozenPart = [layer, ...this.#applying].some((each) => this.#frozenParts.has(each));
    return isInFrozenPart || (weights.length > 0 && weights.every(({ trainable }) => !trainable));
  }

  #frozenIn(root: Layer): Layer[] {
    return root.trainable || root === this.fittedModel ? frozenPartsOf(root) : [...layersIn(root).keys()];
  }

  #enter(layer: Layer, input: tf.Tensor, options: CallOptions): void {
    this.applied.add(layer);
    if (this.#depth === 0) {
      this.roots.add(layer);
      this.#frozenParts.clear();
    }
    if (this.#depth === 0 || !layer.trainable) for (const part of this.#frozenIn(layer)) this.#frozenParts.add(part);
    if (isModel(layer) || this.#applying.length > 0) return;
    if (!this.#names.has(layer)) this.#names.set(layer, numbered(this.#nameCounts, prefixOf(layer)));
    this.#warnOfSlips(layer, input, options);
  }

  #warnOfSlips(layer: Layer, input: tf.Tensor, { training, mask }: CallOptions): void {
    const { store, training: isTrainingTrace } = this.#recording.options;
    const kind = layer.getClassName();
    const parts = [...layersIn(layer).keys()];
    if (isTrainingTrace && training === undefined && !this.isFrozen(layer) && parts.some(differsInTraining)) {
      store.warnOnce(
        `training ${kind}`,
        () =>
          `A ${kind} layer is applied without { training: true } (at ${new CallSite()}), so it acts as in inference ` +
          "while the model trains. Pass { training: mode === 'train' } to apply(), or false if that is what you mean.",
      );
    }
    if (mask === undefined && this.masks.has(input) && parts.some((part) => part instanceof tf.RNN)) {
      store.warnOnce(
        'mask',
        () =>
          `A ${kind} layer gets padded input without its mask (at ${new CallSite()}): only a tf.LayersModel passes ` +
          'masks on. Give it one with apply(x, { mask: embedding.computeMask(ids) }).',
      );
    }
    if (this.masks.has(input) && kind.includes('Pooling')) {
      store.warnOnce(
        'masked pool',
        () =>
          `A ${kind} layer gets padded input, and pools over the padding too, because TF.js's pools ignore masks. ` +
          'hookstep keeps that, so that a saved model computes the same in TF.js. To leave the padding out, pool in ' +
          'a layer of your own, or use a recurrent layer.',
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
