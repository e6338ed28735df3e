// Intercepts TF.js's layers during a trace, as they are constructed, built and applied.
import * as tf from '@tensorflow/tfjs';
import { activeRecording } from '../active.js';
import { divert } from '../divert.js';
import type { Layer, Patches } from '../internals.js';
import { typeOf } from '../tensors.js';
import { type Initializer, initialOfWeight } from '../variables/initializers.js';
import { divertRecurrentLayers } from './recurrent.js';
import { substituteLayers } from './substitutes.js';

/** A constructor cannot be wrapped, but `Layer`'s sets this field, and a setter on the prototype intercepts that. */
const SET_BY_CONSTRUCTOR = '_addedWeightNames';

type AddWeight = (
  name: string,
  shape: number[],
  dtype: tf.DataType | undefined,
  initializer: Initializer,
  ...rest: unknown[]
) => tf.LayerVariable;

export function divertLayers(patches: Patches): void {
  const prototype = tf.layers.Layer.prototype;
  patches.define(prototype, SET_BY_CONSTRUCTOR, {
    set(this: Layer, value: unknown) {
      Object.defineProperty(this, SET_BY_CONSTRUCTOR, { value, writable: true, enumerable: true, configurable: true });
      activeRecording()?.layers.constructed(this);
    },
  });
  divert(patches, prototype, 'apply', ({ recording, self, original }, input, options) =>
    recording.layers.apply(self, input, options ?? {}, () => original(input, options)),
  );
  const builder = prototype as unknown as { addWeight: AddWeight };
  divert(patches, builder, 'addWeight', ({ recording, self, original }, name, shape, dtype, initializer, ...rest) => {
    // The real initializer waits until a session knows its seed and has found no checkpoint.
    const type = typeOf({ shape, dtype: dtype ?? 'float32' });
    recording.variables.expectWeight(self as unknown as Layer, initialOfWeight(initializer, type));
    const blank = { ...type, dispose() {} };
    return original(name, shape, dtype, { apply: () => blank } as unknown as Initializer, ...rest);
  });
  divert(patches, tf.LayerVariable.prototype, 'write', ({ recording, self, original }, value) =>
    recording.variables.initialize(self, value) ? self : original(value),
  );
  divertRecurrentLayers(patches);
  substituteLayers(patches);
}
