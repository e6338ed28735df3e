// The learning rate is stored in two places: a float32 variable in the engine, which hooks set through the session, and
// a JavaScript number, which callbacks or the holder of a `tf.train` optimizer may set. This file keeps the two in
// sync.
import * as tf from '@tensorflow/tfjs';
import type { Optimizer } from '../../optimizers/optimizer.js';
import { checkArgument, is } from '../../runtime/options.js';
import { Value } from '../../runtime/value.js';
import { SCHEDULE_START, UNSET_RATE } from '../../runtime/variables.js';
import type { Workspace } from '../../session/workspace.js';
import { learningRateOf, setLearningRate } from '../../trace/tfjs/optimizer.js';

export interface RateOwner {
  readonly name: string;
  learningRate: number;
  /** The optimizer's own rate after `step` of its steps. A negative `learningRate` is a factor on it. */
  rateAt?(step: number): number;
  readonly hasSchedule?: boolean;
}

export function tfjsRateOwner(optimizer: tf.Optimizer): RateOwner {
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
  return { name, learningRate: UNSET_RATE, rateAt, hasSchedule: typeof optimizer.settings.learningRate !== 'number' };
}

/** How far the schedule of hookstep's optimizer `name` has come. */
export function stepsOfSchedule(name: string, workspace: Workspace): number {
  const start = workspace.variables.get(name + SCHEDULE_START) ? workspace.read(name + SCHEDULE_START)[0]! : 0;
  return Math.max(workspace.globalStep - start, 0);
}

/** What one of hookstep's optimizers would use for the next step, if nothing had replaced or scaled its rate. */
export function scheduledRate({ name, rateAt }: RateOwner, workspace: Workspace): number {
  return rateAt!(stepsOfSchedule(name, workspace));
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
    return setting >= 0 ? setting : -setting * scheduledRate(this.#owner, this.#workspace);
  }

  set value(rate: number) {
    checkArgument('The learning rate', rate, is.nonNegative);
    this.setting = rate;
  }

  /** Makes `rate` the rate of the next step. A schedule goes on, scaled by the same factor. */
  rescale(rate: number): void {
    checkArgument('The learning rate', rate, is.nonNegative);
    const { setting, value } = this;
    this.setting = this.#owner.hasSchedule && setting < 0 && value > 0 ? (setting * rate) / value : rate;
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

  /** Copies a change in either place to the other. */
  reconcile(): void {
    this.noticeChange();
    const inEngine = this.#workspace.read(this.#variable)[0]!;
    if (inEngine !== Math.fround(this.#stored)) this.setting = inEngine;
  }

  /** Copies the owner's change to the engine. Cheap enough for every step. */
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
