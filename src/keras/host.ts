// What a callback runs within: `fit`, `evaluate` or `predict`, or any session by way of `toHook`.
import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import { FailedPreconditionError } from '../runtime/errors.js';
import type { Session } from '../session/hook.js';

/** The settings of a call, under TF.js's names. What is not known is `null`. */
export interface CallbackParams {
  readonly epochs: number | null;
  readonly initialEpoch: number;
  /** Examples in an epoch. */
  readonly samples: number | null;
  /** Batches in an epoch. */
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

export interface Host {
  readonly model: tf.LayersModel;
  readonly params: CallbackParams;
  readonly session: Session;
  /** Only in training. */
  readonly rate?: { value: number } | undefined;
  /** The epoch that is under way, which a resumed run may be in the middle of. */
  readonly epoch: number;
  /** Which way each of an epoch's logs improves, for those that say. */
  readonly directions: Readonly<Record<string, Direction>>;
}

const hosts = new WeakMap<object, Host>();

/** Gives the host that the callback had until now. */
export function replaceHost(callback: object, host: Host | undefined): Host | undefined {
  const previous = hosts.get(callback);
  if (host) hosts.set(callback, host);
  else hosts.delete(callback);
  return previous;
}

export function hostOf(callback: object): Host {
  const host = hosts.get(callback);
  if (host) return host;
  throw new FailedPreconditionError(
    'This callback is not running. Give it to the fit of "hookstep/keras", or its toHook() to a session.',
  );
}
