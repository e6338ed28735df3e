// Distinguishes TF.js's own layers from the user's. TF.js's layers read nothing but their fields, so watching those is
// enough.
import * as tf from '@tensorflow/tfjs';
import type { Layer } from '../internals.js';
import { fieldsOf, layersIn } from './structure.js';

const ACTIVATIONS =
  'elu selu relu relu6 linear sigmoid hardSigmoid softplus softsign tanh softmax logSoftmax gelu gelu_new swish mish';

let builtInNames: ReadonlySet<string> | undefined;

/** TF.js exports no classes, but each has a function of the same name, apart from letter case. */
function isBuiltInName(className: string): boolean {
  builtInNames ??= new Set(
    [tf.layers, tf.constraints, tf.regularizers]
      .flatMap((namespace) => Object.keys(namespace))
      .concat(ACTIVATIONS.split(' '), 'model', 'functional', 'sequential')
      .map((name) => name.toLowerCase()),
  );
  return builtInNames.has(className.toLowerCase());
}

/** Whether a layer, activation, regularizer or constraint is of one of TF.js's classes, and not of a subclass. */
export function isBuiltIn(part: tf.serialization.Serializable): boolean {
  const className = part.getClassName?.();
  const registered = tf.serialization.SerializationMap.getMap().classNameMap[className]?.[0];
  const isPatched = Object.hasOwn(part, 'call') || Object.hasOwn(part, 'apply');
  return registered === part.constructor && isBuiltInName(className) && !isPatched;
}

/** The fields of a layer that hold an activation, a regularizer or a constraint. */
export const isFunctionField = (key: string): boolean => /(activation|regularizer|constraint)$/i.test(key);

/** Whether applying the layer or model, or adding up its penalties, runs any code that is not TF.js's. */
export function runsOwnCode(layer: Layer): boolean {
  return [...layersIn(layer).keys()].some((part) => {
    const functions = Object.entries(part).flatMap(([key, held]) => (isFunctionField(key) && held?.apply ? held : []));
    // `addWeight` adds one such closure for each regularizer. Any other comes from the user's `addLoss`.
    const hasOwnPenalty = fieldsOf(part)._losses.some(
      (penalty) => !/regularizer\.apply\(weight\.read\(\)\)/.test(String(penalty)),
    );
    return hasOwnPenalty || ![part, ...functions].every(isBuiltIn);
  });
}
