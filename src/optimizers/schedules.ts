// Learning rates that follow an optimizer's steps, with Keras's names. They run inside the step, so they hold no state.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';

/** A learning rate as a function of the number of steps completed since the optimizer began, written in TF.js ops. */
export type Schedule = (step: tf.Scalar) => tf.Tensor;

/** A number, a schedule, or a scalar tensor from the model function, such as a `feedable`. */
export type LearningRate = number | Schedule | tf.Tensor;

const ENDLESS = Number.POSITIVE_INFINITY;
const CUSTOM = 'computed by the program';
const builtIn = new WeakMap<Schedule, { readonly description: string; readonly length: number }>();

/** A number as it is, and a built-in schedule as the call that makes it. */
export function describeRate(rate: LearningRate): number | string {
  if (typeof rate === 'number') return rate;
  return (typeof rate === 'function' && builtIn.get(rate)?.description) || CUSTOM;
}

/** The number of steps after which a schedule has run its course. It is infinite where there is no known end. */
export function lengthOfSchedule(rate: LearningRate): number {
  return (typeof rate === 'function' && builtIn.get(rate)?.length) || ENDLESS;
}

/** Whether a description says that the user's own code computes a rate, or a part of it. */
export const mentionsCustomRate = (description: unknown): boolean => String(description).includes(CUSTOM);

function described(name: string, options: object, length: number, schedule: Schedule): Schedule {
  const entries = Object.entries(options).map(
    ([key, value]) => `${key}: ${Array.isArray(value) ? `[${value}]` : value}`,
  );
  builtIn.set(schedule, { description: `${name}({ ${entries.join(', ')} })`, length });
  return schedule;
}

/** The options that all decay schedules share. */
export interface DecayOptions {
  readonly initialLearningRate: number;
  readonly decaySteps: number;
}

const DECAY_RULES = { initialLearningRate: is.required(is.nonNegative), decaySteps: is.required(is.positive) };

/** From 0 to 1 over `steps`, and then 1. */
const progress = (step: tf.Tensor, steps: number): tf.Tensor => tf.minimum(tf.div(step, steps), 1);

/** Goes from `from` to `to` along half a cosine, as `share` goes from 0 to 1. */
function alongCosine(from: number, to: number, share: tf.Tensor): tf.Tensor {
  return tf.add(to, tf.mul(from - to, tf.div(tf.add(tf.cos(tf.mul(share, Math.PI)), 1), 2)));
}

/** Multiplies the rate by `decayRate` every `decaySteps` steps: smoothly, or in discrete drops with `staircase`. */
export function exponentialDecay(
  options: DecayOptions & { readonly decayRate: number; readonly staircase?: boolean },
): Schedule {
  const rules = { ...DECAY_RULES, decayRate: is.required(is.positive), staircase: is.boolean };
  checkOptions('optimizers.exponentialDecay', options, rules);
  const { initialLearningRate, decaySteps, decayRate, staircase = false } = options;
  return described('exponentialDecay', { initialLearningRate, decaySteps, decayRate, staircase }, ENDLESS, (step) => {
    const periods = tf.div(step, decaySteps);
    return tf.mul(initialLearningRate, tf.pow(decayRate, staircase ? tf.floor(periods) : periods));
  });
}

/** Decays the rate along half a cosine to `alpha` (default 0) times its initial value (Loshchilov and Hutter 2017). */
export function cosineDecay(options: DecayOptions & { readonly alpha?: number }): Schedule {
  checkOptions('optimizers.cosineDecay', options, { ...DECAY_RULES, alpha: is.fraction });
  const { initialLearningRate, decaySteps, alpha = 0 } = options;
  return described('cosineDecay', { initialLearningRate, decaySteps, alpha }, decaySteps, (step) =>
    tf.mul(initialLearningRate, alongCosine(1, alpha, progress(step, decaySteps))),
  );
}

/** The options of {@link oneCycle}. */
export interface OneCycleOptions {
  readonly maxLearningRate: number;
  /** How many steps the whole cycle takes. */
  readonly steps: number;
  /** The share of the steps in which the rate rises. The default is 0.3. */
  readonly warmUpFraction?: number;
  /** The rate of the first step. The default is `maxLearningRate / 25`. */
  readonly initialLearningRate?: number;
  /** The rate at the end of the cycle. The default is `initialLearningRate / 10_000`. */
  readonly endLearningRate?: number;
}

/**
 * Rises along half a cosine to `maxLearningRate`, and falls along another to nearly 0 (Smith and Topin 2019). The rates
 * and the defaults are those of PyTorch's `OneCycleLR`. It leaves the momentum alone.
 *
 * @example
 * const optimizer = optimizers.adamw({ learningRate: optimizers.oneCycle({ maxLearningRate: 0.003, steps: 5000 }) });
 */
export function oneCycle(options: OneCycleOptions): Schedule {
  checkOptions('optimizers.oneCycle', options, {
    maxLearningRate: is.required(is.nonNegative),
    steps: is.required(is.positiveInteger),
    warmUpFraction: is.fractionBelowOne,
    initialLearningRate: is.nonNegative,
    endLearningRate: is.nonNegative,
  });
  const { maxLearningRate, steps, warmUpFraction = 0.3 } = options;
  const { initialLearningRate = maxLearningRate / 25, endLearningRate = initialLearningRate / 10_000 } = options;
  const peak = warmUpFraction * steps - 1;
  const settings = { maxLearningRate, steps, warmUpFraction, initialLearningRate, endLearningRate };
  return described('oneCycle', settings, steps, (step) => {
    const falling = alongCosine(maxLearningRate, endLearningRate, progress(tf.sub(step, peak), steps - 1 - peak));
    if (peak <= 0) return falling;
    return tf.where(
      tf.less(step, peak),
      alongCosine(initialLearningRate, maxLearningRate, progress(step, peak)),
      falling,
    );
  });
}

/** Decays the rate to `endLearningRate` (default 0.0001), linearly unless `power` is given. */
export function polynomialDecay(
  options: DecayOptions & { readonly endLearningRate?: number; readonly power?: number },
): Schedule {
  const rules = { ...DECAY_RULES, endLearningRate: is.nonNegative, power: is.positive };
  checkOptions('optimizers.polynomialDecay', options, rules);
  const { initialLearningRate, decaySteps, endLearningRate = 0.0001, power = 1 } = options;
  return described(
    'polynomialDecay',
    { initialLearningRate, decaySteps, endLearningRate, power },
    decaySteps,
    (step) => {
      const left = tf.pow(tf.sub(1, progress(step, decaySteps)), power);
      return tf.add(endLearningRate, tf.mul(initialLearningRate - endLearningRate, left));
    },
  );
}

/** `values[0]` up to and including step `boundaries[0]`, then `values[1]`, and so on. */
export function piecewiseConstant(options: {
  readonly boundaries: readonly number[];
  readonly values: readonly number[];
}): Schedule {
  const numbers = is.required(is.listOf(is.nonNegative));
  checkOptions('optimizers.piecewiseConstant', options, { boundaries: numbers, values: numbers });
  const { boundaries, values } = options;
  const ascend = boundaries.every((boundary, index) => boundary > (boundaries[index - 1] ?? -1));
  if (values.length !== boundaries.length + 1 || !ascend) {
    throw new InvalidArgumentError(
      'optimizers.piecewiseConstant needs ascending boundaries, and one more value than those.',
    );
  }
  return described('piecewiseConstant', { boundaries, values }, ENDLESS, (step) =>
    boundaries.reduce<tf.Tensor>(
      (rate, boundary, index) => tf.where(tf.greater(step, boundary), tf.scalar(values[index + 1]!), rate),
      tf.scalar(values[0]!),
    ),
  );
}

/**
 * Raises the rate linearly to `learningRate` over the first `steps` steps. If `learningRate` is a schedule, it starts
 * after the warm-up.
 */
export function warmUp(options: { readonly steps: number; readonly learningRate: number | Schedule }): Schedule {
  checkOptions('optimizers.warmUp', options, {
    steps: is.required(is.positiveInteger),
    learningRate: is.required(is.either(is.nonNegative, is.function)),
  });
  const { steps, learningRate } = options;
  const length = steps + lengthOfSchedule(learningRate);
  return described('warmUp', { steps, learningRate: describeRate(learningRate) }, length, (step) => {
    const target = typeof learningRate === 'number' ? learningRate : learningRate(tf.maximum(tf.sub(step, steps), 0));
    return tf.mul(target, progress(tf.add(step, 1), steps));
  });
}
