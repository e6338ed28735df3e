// Recurrent layers keep plain tensors between calls: their states and dropout masks. A step would freeze both.
import * as tf from '@tensorflow/tfjs';
import { divert } from '../divert.js';
import type { Layer, Patches } from '../internals.js';
import type { Recording } from '../recording.js';
import { layersIn } from './structure.js';
import { withoutVanishedGradients } from './vanishing-gradients.js';

type Masks = Partial<Record<'dropoutMask' | 'recurrentDropoutMask', tf.Tensor | tf.Tensor[] | null>>;

export function divertRecurrentLayers(patches: Patches): void {
  divert(patches, tf.RNN.prototype, 'call', ({ recording, self, original }, input, options) => {
    if (self.stateful && !(self.states[0] instanceof tf.Variable)) keepStatesInVariables(recording, self);
    dropMasks(self);
    try {
      const timeSteps = [input].flat()[0]!.shape[1]!;
      return withoutVanishedGradients(self.cell, timeSteps, () => original(input, options));
    } finally {
      dropMasks(self);
    }
  });
}

function dropMasks(layer: Layer): void {
  for (const cell of layersIn(layer).keys() as Iterable<Masks>) {
    for (const key of ['dropoutMask', 'recurrentDropoutMask'] as const) {
      if (!cell[key]) continue;
      tf.dispose(cell[key]);
      cell[key] = null;
    }
  }
}

/** The change is permanent, so that `resetStates` and TF.js's own `predict` share the state with a session. */
function keepStatesInVariables({ variables, draws }: Recording, layer: tf.RNN): void {
  const states = layer.states.map((state) => {
    const initial = draws.initialFrom(() => state);
    variables.expectWeight(layer, initial);
    const variable = variables.make(state, false);
    state.dispose();
    return variable;
  });
  layer.states = states;
  layer.resetStates = (given) => {
    const values = given ? [given].flat() : [];
    tf.tidy(() => {
      for (const [index, state] of states.entries()) state.assign(values[index] ?? tf.zeros(state.shape));
    });
  };
}
