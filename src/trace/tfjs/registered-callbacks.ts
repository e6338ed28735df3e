// TF.js keeps the classes given to `tf.registerCallbackConstructor` to itself, and makes them only as its `fit` starts.
import * as tf from '@tensorflow/tfjs';
import { Patches } from '../internals.js';

interface FitLoop {
  fitLoop(this: object, ...args: unknown[]): Promise<unknown>;
}

/** New instances of the classes that are registered for this verbosity or a lower one. */
export async function registeredCallbacks(verbose: number): Promise<object[]> {
  const { fitLoop } = tf.LayersModel.prototype as unknown as FitLoop;
  let made: object[] | undefined;
  // The loop is started on a stand-in model, and is aborted as soon as it has listed its callbacks.
  const started = Patches.during((patches) => {
    patches.set(tf.CallbackList.prototype, 'setParams', function (this: tf.CallbackList) {
      made = this.callbacks;
      throw new Error('The callbacks have been listed.');
    });
    const [step, inputs, labels, batchSize, epochs] = [undefined, [], [], 1, 0];
    return fitLoop.call({ checkNumSamples: () => 0 }, step, inputs, labels, batchSize, epochs, verbose);
  });
  await started.catch((error: unknown) => {
    if (!made) throw error;
  });
  // The first is TF.js's logger, and the last its history.
  return made?.slice(1, -1) ?? [];
}
