// The private fields of a `tf.train` optimizer: its step count, its rate, and the state that it keeps for its update.
import * as tf from '@tensorflow/tfjs';
import { type Shape, sameShape, Value } from '../../runtime/value.js';
import type { Field } from '../layers/layer-fields.js';
import { tensorToValue, valueToTensor } from '../tensors.js';
import { isFreed } from '../variables/live-variable.js';

interface PrivateFields {
  iterations_: number;
  learningRate: number;
  readonly centered?: boolean;
  readonly initialAccumulatorValue?: number;
  setLearningRate?(rate: number): void;
}

const fieldsOf = (optimizer: tf.Optimizer): PrivateFields => optimizer as unknown as PrivateFields;

export function setIterations(optimizer: tf.Optimizer, count: number): void {
  fieldsOf(optimizer).iterations_ = count;
}

export function learningRateOf(optimizer: tf.Optimizer): number {
  return fieldsOf(optimizer).learningRate;
}

/** Only SGD and its subclasses have a method for it, because they also keep the rate as a tensor. */
export function setLearningRate(optimizer: tf.Optimizer, rate: number): void {
  const fields = fieldsOf(optimizer);
  if (fields.setLearningRate) fields.setLearningRate(rate);
  else fields.learningRate = rate;
}

/** The fields that hold its settings, other than the rate. They have the names that `getConfig` gives them. */
export function settingFieldsOf(optimizer: tf.Optimizer | undefined): Field[] {
  const keys = Object.keys(optimizer?.getConfig?.() ?? {}).filter((key) => key !== 'learningRate');
  return keys.map((key) => ({ holder: optimizer!, key, path: key }));
}

/** A new optimizer of the class that has this name. */
export function optimizerFrom(className: string, config: tf.serialization.ConfigDict): tf.Optimizer {
  const [kind, fromConfig] = tf.serialization.SerializationMap.getMap().classNameMap[className]!;
  return fromConfig(kind, config) as tf.Optimizer;
}

/** A subclass inherits the class name that its parent registered, so the name does not tell. */
export function overridesUpdate(optimizer: tf.Optimizer): boolean {
  let level: object = optimizer;
  while (!Object.hasOwn(level, 'applyGradients')) level = Object.getPrototypeOf(level);
  return level === optimizer || !Object.hasOwn(level.constructor, 'className');
}

/** By optimizer and slot, the field that lists that slot of each weight. The slots' names are TF.js's. */
const SLOT_FIELDS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  Momentum: { momentum: 'accumulations' },
  Adagrad: { accumulator: 'accumulatedGrads' },
  Adadelta: { accum_grad: 'accumulatedGrads', accum_var: 'accumulatedUpdates' },
  Adam: { m: 'accumulatedFirstMoment', v: 'accumulatedSecondMoment' },
  Adamax: { m: 'accumulatedFirstMoment', v: 'accumulatedWeightedInfNorm' },
  RMSProp: { rms: 'accumulatedMeanSquares', momentum: 'accumulatedMoments' },
};
const CENTERED_SLOT_FIELDS = { mg: 'accumulatedMeanGrads' };

/** By optimizer and counter, the field with that scalar variable. */
const COUNTER_FIELDS: typeof SLOT_FIELDS = {
  Adam: { beta1_power: 'accBeta1', beta2_power: 'accBeta2' },
  Adamax: { beta1_power: 'accBeta1', updates: 'iteration' },
};

type Slots = { readonly originalName: string; readonly variable: tf.Variable }[];

/** A counter, or a slot of the weight at `index` among the trainable ones, which is how TF.js finds it. */
export interface StatePart {
  readonly name: string;
  readonly index?: number;
}

/** Permanently takes over the fields that hold an optimizer's slots and counters. */
export class OptimizerFields {
  readonly #slotFields: [slot: string, field: string][];
  readonly #slotFill: number;
  readonly #counterFields: [counter: string, field: string][];
  /** What the fields really hold. */
  readonly #held: Record<string, Slots | tf.Variable> = {};

  /** `beforeAccess` runs whenever TF.js is about to read or replace one of them. */
  constructor(optimizer: tf.Optimizer, beforeAccess: () => void) {
    const kind = optimizer.getClassName();
    const { centered, initialAccumulatorValue = 0 } = fieldsOf(optimizer);
    this.#slotFill = initialAccumulatorValue;
    this.#slotFields = Object.entries({ ...SLOT_FIELDS[kind], ...(centered && CENTERED_SLOT_FIELDS) });
    this.#counterFields = Object.entries(COUNTER_FIELDS[kind] ?? {});
    for (const [, field] of [...this.#slotFields, ...this.#counterFields]) {
      this.#held[field] = Reflect.get(optimizer, field);
      Object.defineProperty(optimizer, field, {
        get: () => {
          beforeAccess();
          return this.#held[field];
        },
        set: (value) => {
          beforeAccess();
          this.#held[field] = value;
        },
      });
    }
  }

  /** A copy of the whole state. It is empty if TF.js has made no slots yet, or made them for other weights. */
  read(weights: readonly tf.LayerVariable[]): [StatePart, Value][] {
    const fits = ({ variable }: Slots[number], index: number): boolean =>
      !isFreed(variable) && sameShape(variable.shape, weights[index]!.shape as Shape);
    const lists = this.#slots();
    if (!lists.every(([, slots]) => slots.length === weights.length && slots.every(fits))) return [];
    const state: [StatePart, Value][] = this.#counters().map(([name, variable]) => [{ name }, tensorToValue(variable)]);
    for (const [name, slots] of lists) {
      for (const [index, { variable }] of slots.entries()) state.push([{ name, index }, tensorToValue(variable)]);
    }
    return state;
  }

  /** The value of a slot whose weight has never been updated. */
  unusedSlot(shape: Shape): Value {
    const value = Value.zeros({ shape, dtype: 'float32' });
    value.data.fill(this.#slotFill);
    return value;
  }

  /** Replaces the whole state. A slot may have no value, as when the loss does not reach its weight. */
  write(weights: readonly tf.LayerVariable[], stateOf: (part: StatePart) => Value | undefined): void {
    tf.tidy(() => {
      for (const [name, slots] of this.#slots()) {
        tf.dispose(slots.splice(0).map(({ variable }) => variable));
        for (const [index, weight] of weights.entries()) {
          const value = stateOf({ name, index }) ?? this.unusedSlot(weight.shape as Shape);
          slots.push({ originalName: `${weight.name}/${name}`, variable: valueToTensor(value).variable(false) });
        }
      }
      for (const [name, variable] of this.#counters()) variable.assign(valueToTensor(stateOf({ name })!));
    });
  }

  #slots(): [name: string, slots: Slots][] {
    return this.#slotFields.map(([name, field]) => [name, this.#held[field] as Slots]);
  }

  #counters(): [name: string, variable: tf.Variable][] {
    return this.#counterFields
      .map(([name, field]): [string, tf.Variable] => [name, this.#held[field] as tf.Variable])
      .filter(([, variable]) => !isFreed(variable));
  }
}
