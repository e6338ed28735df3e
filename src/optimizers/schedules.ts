// Learning rates that follow an optimizer's steps, with Keras's names. They run inside the step, so they hold no state.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';
import type { LearningRate, Schedule } from './learning-rate.js';

const descriptions = new WeakMap<Schedule, string>();

/** A number as it is, and a built-in schedule as the call that makes it. */
export function describeRate(rate: LearningRate): number | string {
  if (typeof rate === 'number') return rate;
  return typeof rate === 'function' ? (descriptions.get(rate) ?? 'a custom schedule') : 'a tensor';
}

function described(name: string, options: object, schedule: Schedule): Schedule {
  const entries = Object.entries(options).map(
    ([key, value]) => `${key}: ${Array.isArray(value) ? `[${value}]` : value}`,
  );
  descriptions.set(schedule, `${name}({ ${entries.join(', ')} })`);
  return schedule;
}

/** What every decay starts from, and how long it takes. */
export interface DecayOptions {
  readonly initialLearningRate: number;
  readonly decaySteps: number;
}

const DECAY_RULES = { initialLearningRate: is.required(is.nonNegative), decaySteps: is.required(is.positive) };

/** From 0 to 1 over `steps`, and then 1. */
const progress = (step: tf.Tensor, steps: number): tf.Tensor => tf.minimum(tf.div(step, steps), 1);

/** Multiplies the rate by `decayRate` in every `decaySteps`: smoothly, or with `staircase` all at once. */
export function exponentialDecay(
  options: DecayOptions & { readonly decayRate: number; readonly staircase?: boolean },
): Schedule {
  const rules = { ...DECAY_RULES, decayRate: is.required(is.positive), staircase: is.boolean };
  checkOptions('optimizers.exponentialDecay', options, rules);
  const { initialLearningRate, decaySteps, decayRate, staircase = false } = options;
  return described('exponentialDecay', { initialLearningRate, decaySteps, decayRate, staircase }, (step) => {
    const periods = tf.div(step, decaySteps);
    return tf.mul(initialLearningRate, tf.pow(decayRate, staircase ? tf.floor(periods) : periods));
  });
}

/** Falls along half a cosine to `alpha` (default 0) times the initial rate (Loshchilov and Hutter 2017). */
export function cosineDecay(options: DecayOptions & { readonly alpha?: number }): Schedule {
  checkOptions('optimizers.cosineDecay', options, { ...DECAY_RULES, alpha: is.fraction });
  const { initialLearningRate, decaySteps, alpha = 0 } = options;
  return described('cosineDecay', { initialLearningRate, decaySteps, alpha }, (step) => {
    const left = tf.div(tf.add(tf.cos(tf.mul(progress(step, decaySteps), Math.PI)), 1), 2);
    return tf.mul(initialLearningRate, tf.add(alpha, tf.mul(1 - alpha, left)));
  });
}

/** Falls to `endLearningRate` (default 0.0001), in a straight line unless `power` says otherwise. */
export function polynomialDecay(
  options: DecayOptions & { readonly endLearningRate?: number; readonly power?: number },
): Schedule {
  const rules = { ...DECAY_RULES, endLearningRate: is.nonNegative, power: is.positive };
  checkOptions('optimizers.polynomialDecay', options, rules);
  const { initialLearningRate, decaySteps, endLearningRate = 0.0001, power = 1 } = options;
  return described('polynomialDecay', { initialLearningRate, decaySteps, endLearningRate, power }, (step) => {
    const left = tf.pow(tf.sub(1, progress(step, decaySteps)), power);
    return tf.add(endLearningRate, tf.mul(initialLearningRate - endLearningRate, left));
  });
}

/** `values[0]` up to and including step `boundaries[0]`, then `values[1]`, and so on. */
export function piecewiseConstant(options: {
  readonly boundaries: readonly number[];
  readonly values: readonly number[];
}): Schedule {
  const numbers = is.required(is.listOf(is.nonNegative));
  checkOptions('optimizers.piecewiseConstant', options, { boundaries: numbers, values: numbers });
  const { boundaries, values } = options;
  const ascend = boundaries.every((boundary, place) => boundary > (boundaries[place - 1] ?? -1));
  if (values.length !== boundaries.length + 1 || !ascend) {
    throw new InvalidArgumentError(
      'optimizers.piecewiseConstant needs ascending boundaries, and one more value than those.',
    );
  }
  return described('piecewiseConstant', { boundaries, values }, (step) =>
    boundaries.reduce<tf.Tensor>(
      (rate, boundary, place) => tf.where(tf.greater(step, boundary), tf.scalar(values[place + 1]!), rate),
      tf.scalar(values[0]!),
    ),
  );
}

/** Rises in a straight line over the first `steps` steps to `learningRate`. A schedule given there starts afterwards. */
export function warmUp(options: { readonly steps: number; readonly learningRate: number | Schedule }): Schedule {
  checkOptions('optimizers.warmUp', options, {
    steps: is.required(is.positiveInteger),
    learningRate: is.required(is.either(is.nonNegative, is.function)),
  });
  const { steps, learningRate } = options;
  return described('warmUp', { steps, learningRate: describeRate(learningRate) }, (step) => {
    const target = typeof learningRate === 'number' ? learningRate : learningRate(tf.maximum(tf.sub(step, steps), 0));
    return tf.mul(target, progress(tf.add(step, 1), steps));
  });
}
