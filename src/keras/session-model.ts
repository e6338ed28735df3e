// The stand-in for `this.model` when a callback runs as a hook. It has the part of a model's interface that a session
// can provide.

import type * as tf from '@tensorflow/tfjs';
import { FailedPreconditionError, InvalidArgumentError } from '../runtime/errors.js';
import { UNSET_RATE } from '../runtime/variables.js';
import type { Session } from '../session/hook.js';
import { valueToTensor } from '../trace/tensors.js';
import { readWeights, weightsIn } from './session-weights.js';

export class SessionModel {
  stopTraining = false;
  /** The rate that the optimizer gave itself for the latest step. */
  ownRate: number | undefined;
  readonly rate: { value: number; rescale(rate: number): void };
  readonly optimizer: { readonly iterations: number };
  readonly #session: Session;
  readonly #lent: tf.Tensor[] = [];

  constructor(session: Session) {
    this.#session = session;
    const currentRate = (): number => this.#currentRate();
    this.rate = {
      get value() {
        return currentRate();
      },
      set value(rate) {
        session.setLearningRate(rate);
      },
      rescale: (rate) => this.#rescale(rate),
    };
    this.optimizer = {
      get iterations() {
        return session.globalStep;
      },
    };
  }

  /** Copies, which last until the end of the step. */
  getWeights(): tf.Tensor[] {
    const tensors = readWeights(this.#session).map(({ value }) => valueToTensor(value));
    this.#lent.push(...tensors);
    return tensors;
  }

  setWeights(tensors: readonly tf.Tensor[]): void {
    const weights = weightsIn(this.#session);
    if (tensors.length !== weights.length) {
      throw new InvalidArgumentError(`setWeights got ${tensors.length} tensors for ${weights.length} variables.`);
    }
    for (const [index, { name }] of weights.entries()) this.#session.setVariable(name, tensors[index]!);
  }

  releaseTensors(): void {
    while (this.#lent.length > 0) this.#lent.pop()!.dispose();
  }

  #rescale(rate: number): void {
    const session = this.#session;
    const current = this.#currentRate();
    if (current === 0) return void session.setLearningRate(rate);
    for (const { name, role } of session.variables) {
      if (role === 'learningRate') session.setVariable(name, ((session.getVariable(name) as number) * rate) / current);
    }
    this.ownRate = rate;
  }

  #currentRate(): number {
    const variable = this.#session.variables.find(({ role }) => role === 'learningRate');
    const stored = variable ? (this.#session.getVariable(variable.name) as number) : UNSET_RATE;
    const rate = stored < 0 ? this.ownRate : stored;
    if (rate !== undefined) return rate;
    throw new FailedPreconditionError(
      'The learning rate is not known yet. Under a hook it is from onEpochBegin on, if the train op comes from minimize().',
    );
  }
}
