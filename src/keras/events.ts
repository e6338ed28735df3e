// The events that a callback may listen to, and the information that it gets about its call.
import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import { filterValues } from '../runtime/records.js';
import type { Value } from '../runtime/value.js';
import type { Session } from '../session/hook.js';

/** The settings of a call, under TF.js's names. An unknown value is `null`. */
export interface CallbackParams {
  readonly epochs: number | null;
  readonly initialEpoch: number;
  /** The number of examples in an epoch. */
  readonly samples: number | null;
  /** The number of batches in an epoch. */
  readonly steps: number | null;
  readonly batchSize: number | null;
  readonly verbose: number;
  readonly doValidation: boolean;
  /** The names that an epoch's logs may hold. */
  readonly metrics: readonly string[];
}

export const NO_PARAMS: CallbackParams = {
  epochs: null,
  initialEpoch: 0,
  samples: null,
  steps: null,
  batchSize: null,
  verbose: 0,
  doValidation: false,
  metrics: [],
};

/** What a callback runs within: `fit`, `evaluate` or `predict`, or any session by way of `toHook`. */
export interface CallbackRun {
  readonly model: tf.LayersModel;
  readonly params: CallbackParams;
  readonly session: Session;
  /** The rate of the next step. Absent outside training. */
  readonly rate: { value: number; rescale(rate: number): void } | undefined;
  readonly epoch: number;
  readonly directions: Readonly<Record<string, Direction>>;
}

/**
 * Values by name: `loss`, each metric, and after validation `val_loss` and so on. They are empty in the `on...Begin`
 * events.
 */
export interface Logs {
  loss: number;
  [name: string]: number;
}

/** Each event gets a new object, since a callback may add to it. */
export const emptyLogs = (): Logs => ({}) as Logs;

/** The same entries, with `val_` before each name. */
export function asValidation<Entry>(record: Readonly<Record<string, Entry>>): Record<string, Entry> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [`val_${name}`, value]));
}

/** A callback may have added anything to the logs. */
export function numbersIn(logs: object): Record<string, number> {
  return filterValues(logs as Logs, (value) => typeof value === 'number');
}

/** A batch's logs without its number and size. */
export function scoresIn({ batch: _batch, size: _size, ...scores }: Record<string, number>): Record<string, number> {
  return scores;
}

/** What `onPredictBatchEnd` gets. */
export interface PredictLogs {
  /** That batch's predictions: a list, for a model with several outputs. */
  readonly outputs: Value | readonly Value[];
}

/** Keras's events, each of which does nothing until it is overridden. Any of them may be async. */
export class CallbackEvents {
  /** Called once at the start of each call, including a resumed one. */
  onTrainBegin(_logs: Logs): unknown {
    return undefined;
  }

  /** Called on a clean finish, with the last epoch's logs. It is not called after an error or a signal. */
  onTrainEnd(_logs: Logs): unknown {
    return undefined;
  }

  /**
   * Called at the start of each epoch, counting from 0. It is not called again when a run resumes in the middle of an
   * epoch.
   */
  onEpochBegin(_epoch: number, _logs: Logs): unknown {
    return undefined;
  }

  /**
   * Called after each epoch and its validation. Values that it adds to `logs` reach later callbacks and the history.
   */
  onEpochEnd(_epoch: number, _logs: Logs): unknown {
    return undefined;
  }

  /** Called before each training batch. Batches count from 0 in each epoch. */
  onTrainBatchBegin(batch: number, logs: Logs): unknown {
    return this.onBatchBegin(batch, logs);
  }

  /** Called after each training batch. `logs` holds that batch's values, with `batch` and `size`. */
  onTrainBatchEnd(batch: number, logs: Logs): unknown {
    return this.onBatchEnd(batch, logs);
  }

  /** TF.js's name for `onTrainBatchBegin`. */
  onBatchBegin(_batch: number, _logs: Logs): unknown {
    return undefined;
  }

  /** TF.js's name for `onTrainBatchEnd`. */
  onBatchEnd(_batch: number, _logs: Logs): unknown {
    return undefined;
  }

  /** Called before an evaluation or a validation. */
  onTestBegin(_logs: Logs): unknown {
    return undefined;
  }

  /** Called after an evaluation or a validation, with its result. The names have no `val_` prefix. */
  onTestEnd(_logs: Logs): unknown {
    return undefined;
  }

  onTestBatchBegin(_batch: number, _logs: Logs): unknown {
    return undefined;
  }

  onTestBatchEnd(_batch: number, _logs: Logs): unknown {
    return undefined;
  }

  onPredictBegin(_logs: Logs): unknown {
    return undefined;
  }

  onPredictEnd(_logs: Logs): unknown {
    return undefined;
  }

  onPredictBatchBegin(_batch: number, _logs: Logs): unknown {
    return undefined;
  }

  onPredictBatchEnd(_batch: number, _logs: PredictLogs): unknown {
    return undefined;
  }
}

export type EventName = keyof CallbackEvents;

export const EVENT_NAMES = Object.getOwnPropertyNames(CallbackEvents.prototype).filter(
  (name) => name !== 'constructor',
) as EventName[];
