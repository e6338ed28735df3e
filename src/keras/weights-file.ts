// A model's weights without its layers: what `ModelCheckpoint` writes with `saveWeightsOnly`, and `loadWeights`.
import * as tf from '@tensorflow/tfjs';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { isWeightLocation, nameAt, SavedWeights, type WeightLocation } from '../exports/saved-weights.js';
import { CheckpointMismatchError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { sameType, type Value } from '../runtime/value.js';
import type { Session } from '../session/hook.js';
import { variableOf } from '../trace/internals.js';
import { weightsOf } from '../trace/layers/structure.js';
import { weightNamesOf } from '../trace/layers/weight-names.js';
import { typeOf, valueToTensor } from '../trace/tensors.js';
import { checkModel } from './model/compiled-model.js';
import { ModelRuntime } from './model/model-runtime.js';
import { readScoredWeights } from './session-weights.js';

/** The weights, without recurrent states. Unlike in `model.weights`, their order does not depend on which layers are frozen. */
function variablesOf(model: tf.LayersModel): tf.Variable[] {
  return weightsOf(model).flatMap(({ weight, variable }) => (weight ? variable : []));
}

/** Stores the weights' order too, so that they also load into the same architecture under other layer names. */
export function weightsCheckpoint(session: Session, model: tf.LayersModel): Checkpoint {
  const names = model instanceof tf.LayersModel ? ModelRuntime.of(model).variables.history.names : undefined;
  const order = names && variablesOf(model).map((variable) => names.get(variable));
  return new Checkpoint({ globalStep: session.globalStep, variables: readScoredWeights(session), state: { order } });
}

/** The options of {@link loadWeights}. */
export interface LoadWeightsOptions {
  /**
   * Maps the name of each of the model's weights, such as `fc/kernel`, to its location in the file. Return `undefined`
   * to keep the name, or `null` to leave that weight as it is.
   */
  readonly rename?: ((name: string) => WeightLocation | null | undefined) | undefined;
}

/**
 * Sets the model's weights by name from a safetensors file, a checkpoint, an export or the folder of `saveModel`.
 * Other tensors in the file are ignored. If a weight is missing or has another shape, this throws a
 * `CheckpointMismatchError` that lists them, and changes nothing.
 *
 * @example
 * // From PyTorch, whose linear layers are stored transposed.
 * await loadWeights(model, 'model.safetensors', {
 *   rename(name) {
 *     const [layer, weight] = name.split('/');
 *     if (weight === 'bias') return `${layer}.bias`;
 *     return { name: `${layer}.weight`, permutation: [1, 0] };
 *   },
 * });
 */
export async function loadWeights(
  model: tf.LayersModel,
  path: string,
  options: LoadWeightsOptions = {},
): Promise<void> {
  checkModel('loadWeights', model);
  checkArgument('loadWeights: the path', path, is.nonEmptyString);
  checkOptions('loadWeights', options, { rename: is.function });
  const wanted = [...weightNamesOf(model)].flatMap(([weight, name]) => {
    const renamed = options.rename?.(name);
    if (renamed === null) return [];
    const location = renamed ?? name;
    checkArgument(`loadWeights: what "rename" returns for "${name}"`, location, isWeightLocation);
    return { name, location, variable: variableOf(weight) };
  });
  const names = wanted.map(({ location }) => nameAt(location));
  const read = await SavedWeights.read(path, (name) => names.includes(name));
  // A run's checkpoint may hold running averages, which are the weights that the run returns.
  const saved = read.checkpoint ? SavedWeights.of(read.checkpoint.forInference(), read.origin) : read;

  const values = new Map<tf.Variable, Value>();
  const problems: string[] = [];
  for (const { name, location, variable } of wanted) {
    const found = saved.find(location, typeOf(variable));
    if (typeof found !== 'string') values.set(variable, found);
    else problems.push(nameAt(location) === name ? found : `${found}, for "${name}"`);
  }
  const chosen = problems.length === 0 ? values : !options.rename && inSavedOrder(model, saved.checkpoint);
  if (!chosen) {
    throw new CheckpointMismatchError(
      `The weights in ${saved.origin} do not fit the model, which is unchanged: ${saved.explain(problems, names)} ` +
        'Use "rename" to map names and axes, or to skip a weight.',
    );
  }
  for (const [variable, value] of chosen) tf.tidy(() => variable.assign(valueToTensor(value)));
}

/** Matches the weights of a `ModelCheckpoint` file by position, if their number and types are exactly the model's. */
function inSavedOrder(model: tf.LayersModel, checkpoint: Checkpoint | undefined): Map<tf.Variable, Value> | undefined {
  const order = checkpoint?.state.order;
  const variables = variablesOf(model);
  if (!Array.isArray(order) || order.length !== variables.length) return undefined;
  const values = order.map((name) => checkpoint!.variables.get(name)?.value);
  const fits = values.every((value, index) => value && sameType(value, variables[index]!));
  return fits ? new Map(variables.map((variable, index) => [variable, values[index]!])) : undefined;
}
