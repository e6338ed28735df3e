import type * as tf from '@tensorflow/tfjs';

type Patience = { wait: number; best: number; stoppedEpoch: number };

const OPTIONS = ['monitor', 'minDelta', 'patience', 'baseline', 'mode'];

/** `tf.callbacks.earlyStopping` cannot save itself, and would otherwise lose its patience on a resume. */
export function stateOfEarlyStopping(callback: tf.EarlyStopping) {
  const fields = callback as unknown as Patience;
  return {
    name: 'tf.EarlyStopping',
    settings: Object.fromEntries(OPTIONS.map((option) => [option, Reflect.get(callback, option)])),
    saveState: (): Patience => ({ wait: fields.wait, best: fields.best, stoppedEpoch: fields.stoppedEpoch }),
    restoreState: (state: unknown): unknown => Object.assign(fields, state),
  };
}
