// Evaluation listeners: user code that runs between training and evaluation.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { rule } from '../../runtime/options.js';
import type { MaybePromise } from '../../runtime/promises.js';
import type { Hook, Session } from '../../session/hook.js';
import { refuseNearMisses } from '../../session/hook-checks.js';
import type { Estimator, Scores } from '../estimator.js';

/** What a listener is given before an evaluation. */
export interface ListenerContext<MetricName extends string = never> {
  readonly estimator: Estimator<MetricName>;
  /** The name of the evaluation. */
  readonly name: string;
  readonly globalStep: number;
  /** The state of training at this step, in memory. */
  readonly checkpoint: Checkpoint;
  /** The training session. What `beforeEvaluation` changes in it is evaluated. A cluster's evaluator has none. */
  readonly session: Session;
  /** Ends training at this step. */
  requestStop(reason?: string): void;
}

/**
 * Receives calls before and after each evaluation, outside any training step. It may run other sessions, or evaluate
 * again.
 */
export interface EvaluationListener<MetricName extends string = never> extends Pick<Hook, 'name' | 'settings'> {
  beforeEvaluation?(context: ListenerContext<MetricName>): MaybePromise<unknown>;
  afterEvaluation?(
    context: ListenerContext<MetricName> & { readonly metrics: Scores<MetricName> },
  ): MaybePromise<unknown>;
}

export const DEFAULT_STOP_REASON = 'a listener asked to stop';

const METHODS = ['beforeEvaluation', 'afterEvaluation'] as const;

export const isListener = rule('an object with beforeEvaluation(), afterEvaluation() or both', (value) => {
  const methods = METHODS.map((name) => (value as EvaluationListener | null | undefined)?.[name]);
  return methods.some(Boolean) && methods.every((method) => method === undefined || typeof method === 'function');
});

export function refuseMisspeltMethods(listener: EvaluationListener): void {
  const absent = METHODS.filter((name) => listener[name] === undefined);
  refuseNearMisses('A listener', listener, absent);
}
