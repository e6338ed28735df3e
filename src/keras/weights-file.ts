// A model's weights alone, as one safetensors file: what `ModelCheckpoint` writes with `saveWeightsOnly`.
import * as tf from '@tensorflow/tfjs';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { CheckpointMismatchError } from '../runtime/errors.js';
import { formatShape, type Shape } from '../runtime/value.js';
import type { Session } from '../session/hook.js';
import { weightsOf } from '../trace/layers/structure.js';
import { valueToTensor } from '../trace/tensors.js';
import { checkModel } from './model/compiled-model.js';
import { ModelRuntime } from './model/model-runtime.js';
import { readScoredWeights } from './session-weights.js';

/** Without recurrent states. Unlike `model.weights`, their order does not depend on which layers are frozen. */
function variablesOf(model: tf.LayersModel): tf.Variable[] {
  return weightsOf(model).flatMap(({ weight, variable }) => (weight ? variable : []));
}

/** The weights' order goes with them, as a model that loads them has no names for its own until it has run. */
export function weightsCheckpoint(session: Session, model: tf.LayersModel): Checkpoint {
  const names = model instanceof tf.LayersModel ? ModelRuntime.of(model).variables.history.names : undefined;
  const order = names && variablesOf(model).map((variable) => names.get(variable));
  return new Checkpoint({ globalStep: session.globalStep, variables: readScoredWeights(session), state: { order } });
}

const listShapes = (weights: readonly ({ readonly shape: Shape } | undefined)[]): string =>
  weights.map((weight) => (weight ? formatShape(weight.shape) : 'none')).join(', ');

/** Gives a model the weights that `ModelCheckpoint` wrote with `saveWeightsOnly`. A misfit changes nothing. */
export async function loadWeights(model: tf.LayersModel, path: string): Promise<void> {
  checkModel('loadWeights', model);
  const { state, variables } = await loadCheckpoint(path);
  if (!Array.isArray(state.order)) {
    throw new CheckpointMismatchError(
      `${path} was not written by a ModelCheckpoint in fit. To load a model folder, call fit with it as "modelDir".`,
    );
  }
  const saved = state.order.map((name) => variables.get(name)?.value);
  const own = variablesOf(model);
  const [theirs, ours] = [listShapes(saved), listShapes(own)];
  if (theirs !== ours) {
    throw new CheckpointMismatchError(`${path} holds weights of the shapes ${theirs}, but the model's are ${ours}.`);
  }
  tf.tidy(() => {
    for (const [place, variable] of own.entries()) variable.assign(valueToTensor(saved[place]!));
  });
}
