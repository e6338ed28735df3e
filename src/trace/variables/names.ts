// Stable names. TF.js numbers layers across the process (`dense_Dense7`); here the numbers start afresh for each trace
// and follow the order of first use (`dense`, `dense_1`), whatever else the process has built.
import type * as tf from '@tensorflow/tfjs';
import { errorAt } from '../call-site.js';
import type { Layer } from '../internals.js';
import type { VariableStore } from '../variable-store.js';
import type { Birthplace, Claim } from './name-history.js';

/** `dense_Dense7/kernel`, or `out/kernel_2` for the third layer in the process that was named `out`. */
const TFJS_WEIGHT =
  /^([^/]+)\/((?:recurrent_|depthwise_|pointwise_)?kernel|bias|embeddings|gamma|beta|alpha|moving_(?:mean|variance))(?:_\d+)?$/;
const AUTOMATIC_SUFFIX = /_[A-Z][A-Za-z0-9]*\d$/;

/** `adam`, then `adam_1`, `adam_2` and so on. */
export function numbered(counts: Map<string, number>, prefix: string): string {
  const count = counts.get(prefix) ?? 0;
  counts.set(prefix, count + 1);
  return count === 0 ? prefix : `${prefix}_${count}`;
}

/** The layer's name without the number that TF.js gave it, if it has one: `dense` for `dense_Dense7`. */
export function prefixOf(layer: Layer): string {
  const stem = layer.name.replace(/\d+$/, '');
  const suffix = `_${layer.getClassName()}`;
  return stem !== layer.name && stem.endsWith(suffix) ? stem.slice(0, -suffix.length) : layer.name;
}

export class Names {
  readonly #store: VariableStore;
  readonly #counts = new Map<string, number>();
  readonly #keys = new Map<object, string>();
  readonly #claims = new Map<string, Claim>();
  /** The keys of layers whose weights were read before the layer itself was seen, by TF.js's name for the layer. */
  readonly #early = new Map<string, string>();

  constructor(store: VariableStore) {
    this.#store = store;
  }

  ofLayer(layer: Layer, birthplace: Birthplace | undefined): string {
    const known = this.#keys.get(layer);
    if (known !== undefined) return known;
    const prefix = prefixOf(layer);
    const key = this.#early.get(layer.name) ?? this.#allocate(layer, prefix, prefix !== layer.name, birthplace);
    this.#early.delete(layer.name);
    this.#keys.set(layer, key);
    return key;
  }

  /** For a variable that is met without its layer, or has none. TF.js names an unnamed one by a number. */
  ofVariable(variable: tf.Variable, birthplace: Birthplace | undefined): string {
    const [, layerName, weight] = (!birthplace && TFJS_WEIGHT.exec(variable.name)) || [];
    if (layerName === undefined) {
      const isNumbered = /^\d*$/.test(variable.name);
      return this.#allocate(variable, isNumbered ? 'variable' : variable.name, isNumbered, birthplace);
    }
    const prefix = layerName.replace(AUTOMATIC_SUFFIX, '');
    const key = this.#early.get(layerName) ?? this.#allocate(variable, prefix, prefix !== layerName, undefined);
    this.#early.set(layerName, key);
    return `${key}/${weight}`;
  }

  finish(): void {
    this.#store.history.compare([...this.#claims.values()]);
  }

  #allocate(owner: object, prefix: string, isNumbered: boolean, birthplace: Birthplace | undefined): string {
    const { history } = this.#store;
    let key = numbered(this.#counts, prefix);
    // Loaded models bring names that their user cannot choose, so what was built outside is numbered, not refused.
    while (!birthplace && this.#claims.has(key)) key = numbered(this.#counts, prefix);
    const known = history.keys.get(owner);
    if (known !== undefined) {
      if (known !== key) this.#warnOfShift(known, key);
      this.#claims.set(known, { key: known, isNumbered, birthplace });
      return known;
    }
    const repeatsGivenName = birthplace !== undefined && !isNumbered && key !== prefix;
    if (repeatsGivenName || this.#claims.has(key)) {
      const name = isNumbered ? key : prefix;
      const message = `Two layers or variables are both named "${name}". Rename one, or to share weights, use one object twice.`;
      throw errorAt(message, birthplace?.site);
    }
    const claim = { key, isNumbered, birthplace };
    history.claim(claim);
    history.keys.set(owner, key);
    this.#claims.set(key, claim);
    return key;
  }

  #warnOfShift(known: string, key: string): void {
    this.#store.warnOnce(
      `shift ${known}`,
      () =>
        `The layer "${known}" would be "${key}" in a process that ran only this mode, and would load the wrong ` +
        'weights there. Give a name to each layer that is not used in every mode and in the same order.',
    );
  }
}
