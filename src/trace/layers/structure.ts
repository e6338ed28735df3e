// What a layer is made of: its cells, wrapped layers and sublayers, and their weights.
import * as tf from '@tensorflow/tfjs';
import { type Layer, variableOf } from '../internals.js';

/** A layer's own fields, which `weights` and `losses` do not report alike for every kind of layer. */
interface LayerFields {
  readonly _trainableWeights: readonly tf.LayerVariable[];
  readonly _nonTrainableWeights: readonly tf.LayerVariable[];
  readonly _addedWeightNames: readonly string[];
  readonly _losses: readonly (() => tf.Scalar)[];
  readonly states_?: readonly tf.Tensor[] | null;
}

export interface Weight {
  /** Within its layer: `kernel`, or `forward/kernel`. */
  readonly path: string;
  readonly variable: tf.Variable;
  /** Absent for a recurrent layer's state. */
  readonly weight?: tf.LayerVariable;
}

export interface Constraint {
  apply(value: tf.Tensor): tf.Tensor;
}

/**
 * What the parts of TF.js's own layers add to a weight's path. Any other part adds the name of the field that holds it.
 */
const PART_PREFIXES: Readonly<Record<string, string>> = {
  cell: '',
  layer: '',
  forwardLayer: 'forward/',
  backwardLayer: 'backward/',
};

export const fieldsOf = (layer: Layer): LayerFields => layer as unknown as LayerFields;
export const constraintOf = (weight: tf.LayerVariable): Constraint | undefined =>
  (weight as unknown as { constraint: Constraint | null }).constraint ?? undefined;
export const isLayer = (value: unknown): value is Layer => value instanceof tf.layers.Layer;
export const isModel = (layer: Layer): layer is tf.LayersModel => layer instanceof tf.LayersModel;

function partsOf(layer: Layer): [prefix: string, part: Layer][] {
  const fields = isModel(layer) ? [['layers', layer.layers] as const] : Object.entries(layer);
  return fields.flatMap(([field, held]): [string, Layer][] => {
    // A bidirectional layer keeps the layer that it was given, but runs two copies of it.
    if (field === 'layer' && 'forwardLayer' in layer) return [];
    if (isLayer(held)) return [[PART_PREFIXES[field] ?? `${field}/`, held]];
    if (!Array.isArray(held) || !isLayer(held[0])) return [];
    return held.filter(isLayer).map((part, index) => [`${field}_${index}/`, part]);
  });
}

/** The layer and every part of it at any depth, each once, with the start of its weights' paths. */
export function layersIn(layer: Layer): Map<Layer, string> {
  const found = new Map([[layer, '']]);
  for (const [holder, path] of found) {
    for (const [prefix, part] of partsOf(holder)) if (!found.has(part)) found.set(part, path + prefix);
  }
  return found;
}

/** The layer's parts that are frozen, or belong to a part that is. The layer's own flag is not looked at. */
export function frozenPartsOf(layer: Layer): Layer[] {
  const parts = [...layersIn(layer).keys()].slice(1);
  return parts.flatMap((part) => (part.trainable ? [] : [...layersIn(part).keys()]));
}

export function weightsOf(layer: Layer): Weight[] {
  return [...layersIn(layer)].flatMap(([part, prefix]) => {
    const { _trainableWeights, _nonTrainableWeights, _addedWeightNames, states_ } = fieldsOf(part);
    const weights = [..._trainableWeights, ..._nonTrainableWeights].map((weight) => ({
      path: prefix + ownName(weight, _addedWeightNames),
      variable: variableOf(weight),
      weight,
    }));
    const states = (states_ ?? []).filter((state) => state instanceof tf.Variable);
    return [...weights, ...states.map((variable, index) => ({ path: `${prefix}state_${index}`, variable }))];
  });
}

/** What the layer called the weight, without the scopes that happened to be open when it was built. */
function ownName({ originalName }: tf.LayerVariable, added: readonly string[]): string {
  const matches = added.filter((name) => `/${originalName}`.endsWith(`/${name}`));
  return matches.sort((a, b) => b.length - a.length)[0] ?? originalName.replace(/.*\//, '');
}
