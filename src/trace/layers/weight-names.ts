// The names that tracing gives a layers model's weights, computed without running the model.
import type * as tf from '@tensorflow/tfjs';
import type { Layer } from '../internals.js';
import { VariableStore } from '../variable-store.js';
import { Names } from '../variables/names.js';
import { isModel, weightsOf } from './structure.js';

/** Maps each weight to its stable name, such as `dense_1/kernel`. Recurrent states are not weights, and are left out. */
export function weightNamesOf(model: tf.LayersModel): Map<tf.LayerVariable, string> {
  const layerNames = new Names(new VariableStore());
  const names = new Map<tf.LayerVariable, string>();
  for (const layer of layersInOrderOfUse(model)) {
    for (const { path, weight } of weightsOf(layer)) {
      if (weight && !names.has(weight)) names.set(weight, `${layerNames.ofLayer(layer, undefined)}/${path}`);
    }
  }
  return names;
}

/** TF.js runs a model depth first from each output, and computes a layer's last input first. */
function layersInOrderOfUse(model: tf.LayersModel): Layer[] {
  const layers: Layer[] = [];
  const entered = new Set<tf.SymbolicTensor>();
  const done = new Set(model.inputs);
  const stack = model.outputs.toReversed();
  for (let tensor = stack.at(-1); tensor; tensor = stack.at(-1)) {
    if (!done.has(tensor) && !entered.has(tensor)) {
      entered.add(tensor);
      stack.push(...tensor.inputs);
      continue;
    }
    stack.pop();
    if (done.has(tensor)) continue;
    done.add(tensor);
    const layer = tensor.sourceLayer;
    layers.push(...(isModel(layer) ? layersInOrderOfUse(layer) : [layer]));
  }
  return layers;
}
