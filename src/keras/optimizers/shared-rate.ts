// The learning rate has two homes: a float32 variable in the engine, which hooks set through the session, and a
// JavaScript number, which callbacks set, as may anyone who holds a `tf.train` optimizer. This keeps them as one.
import * as tf from '@tensorflow/tfjs';
import type { Optimizer } from '../../optimizers/optimizer.js';
import { checkArgument, is } from '../../runtime/options.js';
import { Value } from '../../runtime/value.js';
import { UNSET_RATE } from '../../runtime/variables.js';
import type { Workspace } from '../../session/workspace.js';
import { learningRateOf, setLearningRate } from '../../trace/stock/optimizer.js';

interface RateOwner {
  readonly name: string;
  learningRate: number;
  /** The rate that is in force while `learningRate` is unset. */
  rateAt?(step: number): number;
}

export function stockRateOwner(optimizer: tf.Optimizer): RateOwner {
  return {
    name: optimizer.getClassName(),
    get learningRate() {
      return learningRateOf(optimizer);
    },
    set learningRate(rate) {
      setLearningRate(optimizer, rate);
    },
  };
}

export function ownRateOwner(optimizer: Optimizer): RateOwner {
  const { name, learningRate: own } = optimizer.rule;
  const rateAt = (step: number): number => {
    if (typeof own === 'number') return own;
    return tf.tidy(() => (typeof own === 'function' ? own(tf.scalar(step)) : own).dataSync()[0]!);
  };
  return { name, learningRate: UNSET_RATE, rateAt };
}

export class SharedRate {
  readonly #owner: RateOwner;
  readonly #workspace: Workspace;
  readonly #variable: string;
  #stored = Number.NaN;

  constructor(owner: RateOwner, workspace: Workspace) {
    this.#owner = owner;
    this.#workspace = workspace;
    this.#variable = `${owner.name}/learning_rate`;
    this.store();
  }

  /** The rate of the next step. */
  get value(): number {
    const { setting } = this;
    return setting === UNSET_RATE ? this.#owner.rateAt!(this.#workspace.globalStep) : setting;
  }

  set value(rate: number) {
    checkArgument('The learning rate', rate, is.nonNegative);
    this.setting = rate;
  }

  /** The rate as it was last set, in full precision. */
  get setting(): number {
    this.reconcile();
    return this.#stored;
  }

  set setting(rate: number) {
    this.#owner.learningRate = rate;
    this.store();
  }

  /** Carries a change in either home to the other. */
  reconcile(): void {
    this.noticeChange();
    const inEngine = this.#workspace.read(this.#variable)[0]!;
    if (inEngine !== Math.fround(this.#stored)) this.setting = inEngine;
  }

  /** Carries the owner's change to the engine. Cheap enough for every step. */
  noticeChange(): void {
    if (this.#owner.learningRate !== this.#stored) this.store();
  }

  /** Overwrites the engine's rate with the owner's. */
  store(): void {
    this.#stored = this.#owner.learningRate;
    if (!this.#owner.rateAt) checkArgument("The optimizer's learning rate", this.#stored, is.nonNegative);
    this.#workspace.setValue(this.#variable, Value.scalar(this.#stored));
  }
}
