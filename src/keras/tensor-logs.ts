// TF.js's own `fit` hands a subclass of `tf.Callback` the loss and the metrics as tensors, and so does this.
import * as tf from '@tensorflow/tfjs';
import type { EventName } from './events.js';

type Handler = (index: number, logs: Record<string, unknown>) => unknown;

/** TF.js's early stopping takes numbers too. */
export const wantsTensors = (callback: object, method: EventName): boolean =>
  (method === 'onBatchEnd' || method === 'onEpochEnd') &&
  callback instanceof tf.Callback &&
  !(callback instanceof tf.EarlyStopping);

export class TensorLogs {
  readonly #kept: tf.Tensor[] = [];

  /** As in TF.js, a batch's tensors last until its event returns, and an epoch's until training ends. */
  wrap(handler: Handler, method: EventName, metricNames: () => readonly string[]): Handler {
    return async (index, logs) => {
      const names = metricNames().filter((name) => typeof logs[name] === 'number');
      const lent = Object.fromEntries(names.map((name) => [name, tf.scalar(logs[name] as number)]));
      const given = { ...logs, ...lent };
      try {
        await handler(index, given);
        for (const [name, value] of Object.entries(given)) {
          if (value !== lent[name]) logs[name] = value instanceof tf.Tensor ? value.dataSync()[0] : value;
        }
      } finally {
        const tensors = [...Object.values(lent), ...Object.values(given).filter((value) => value instanceof tf.Tensor)];
        if (method === 'onEpochEnd') this.#kept.push(...tensors);
        else tf.dispose(tensors);
      }
    };
  }

  dispose(): void {
    tf.dispose(this.#kept.splice(0));
  }
}
