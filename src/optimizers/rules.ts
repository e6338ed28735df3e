// The update rules. Defaults are Keras 3's; set `epsilon` and `initialAccumulatorValue` to get TensorFlow 1's.
import { checkOptions, is, type Rules, rule } from '../runtime/options.js';
import { isLearningRate } from './learning-rate.js';
import { Optimizer, type VariableUpdate } from './optimizer.js';
import type { LearningRate } from './schedules.js';
import { blend, type Term } from './term.js';

/** The options of {@link sgd} and {@link momentum}. */
export interface SgdOptions {
  /** The default is 0.01. */
  readonly learningRate?: LearningRate;
  /** The default is 0 for `sgd` and 0.9 for `momentum`. */
  readonly momentum?: number;
  readonly nesterov?: boolean;
  /**
   * Updates only the embedding rows that a batch looks up, as TensorFlow 1 does. Without momentum, this is always the
   * case.
   */
  readonly lazy?: boolean;
}

function descent(name: string, options: SgdOptions, defaultMomentum: number): Optimizer {
  checkOptions(`optimizers.${name}`, options, {
    learningRate: isLearningRate,
    momentum: is.fraction,
    nesterov: is.boolean,
    lazy: is.boolean,
  });
  const { learningRate = 0.01, momentum = defaultMomentum, nesterov = false, lazy = false } = options;
  return new Optimizer({
    name,
    learningRate,
    settings: { momentum, nesterov, lazy },
    sparse: lazy || momentum === 0,
    update({ weight, gradient, rate, slot }) {
      if (momentum === 0) return weight.minus(rate.times(gradient));
      const velocity = slot('velocity', (old) => old.times(momentum).plus(gradient));
      return weight.minus(rate.times(nesterov ? gradient.plus(velocity.times(momentum)) : velocity));
    },
  });
}

/** Stochastic gradient descent. */
export function sgd(options: SgdOptions = {}): Optimizer {
  return descent('sgd', options, 0);
}

/** Gradient descent with momentum (Polyak 1964), or with Nesterov's as in Sutskever et al. 2013. */
export function momentum(options: SgdOptions = {}): Optimizer {
  return descent('momentum', options, 0.9);
}

/** The options of {@link adagrad}. */
export interface AdagradOptions {
  /** The default is 0.001. */
  readonly learningRate?: LearningRate;
  /** The initial sum of squared gradients. The default is 0.1. */
  readonly initialAccumulatorValue?: number;
  /** A small constant for numerical stability. The default is 1e-7. TensorFlow 1 has 0. */
  readonly epsilon?: number;
}

/** Adagrad (Duchi et al. 2011). It touches only the embedding rows that a batch looks up. */
export function adagrad(options: AdagradOptions = {}): Optimizer {
  checkOptions('optimizers.adagrad', options, {
    learningRate: isLearningRate,
    initialAccumulatorValue: is.nonNegative,
    epsilon: is.nonNegative,
  });
  const { learningRate = 0.001, initialAccumulatorValue = 0.1, epsilon = 1e-7 } = options;
  return new Optimizer({
    name: 'adagrad',
    learningRate,
    settings: { initialAccumulatorValue, epsilon },
    sparse: true,
    update({ weight, gradient, rate, slot }) {
      const squares = slot('accumulator', (old) => old.plus(gradient.square()), initialAccumulatorValue);
      return weight.minus(rate.times(gradient).over(squares.plus(epsilon).sqrt()));
    },
  });
}

/** The options of {@link rmsprop}. */
export interface RmspropOptions {
  /** The default is 0.001. */
  readonly learningRate?: LearningRate;
  /** The decay of the mean square. The default is 0.9. */
  readonly rho?: number;
  readonly momentum?: number;
  /** A small constant for numerical stability. The default is 1e-7. TensorFlow 1 has 1e-10. */
  readonly epsilon?: number;
  /** Divides by the gradient's standard deviation rather than its root mean square. */
  readonly centered?: boolean;
  /** The initial mean square. The default is 0. TensorFlow 1 has 1. */
  readonly initialAccumulatorValue?: number;
}

/** RMSProp (Tieleman and Hinton 2012), centred as in Graves 2013. */
export function rmsprop(options: RmspropOptions = {}): Optimizer {
  checkOptions('optimizers.rmsprop', options, {
    learningRate: isLearningRate,
    rho: is.fractionBelowOne,
    momentum: is.fraction,
    epsilon: is.nonNegative,
    centered: is.boolean,
    initialAccumulatorValue: is.nonNegative,
  });
  const { learningRate = 0.001, rho = 0.9, momentum = 0, epsilon = 1e-7 } = options;
  const { centered = false, initialAccumulatorValue = 0 } = options;
  return new Optimizer({
    name: 'rmsprop',
    learningRate,
    settings: { rho, momentum, epsilon, centered, initialAccumulatorValue },
    sparse: false,
    update({ weight, gradient, rate, slot }) {
      let spread = slot('mean_square', (old) => blend(old, gradient.square(), rho), initialAccumulatorValue);
      if (centered) spread = spread.minus(slot('mean', (old) => blend(old, gradient, rho)).square());
      const move = rate.times(gradient).over(spread.plus(epsilon).sqrt());
      return weight.minus(momentum === 0 ? move : slot('velocity', (old) => old.times(momentum).plus(move)));
    },
  });
}

/** The options of {@link adam} and {@link lazyAdam}. */
export interface AdamOptions {
  /** The default is 0.001. */
  readonly learningRate?: LearningRate;
  /** The decay of the gradient's moving average. The default is 0.9. */
  readonly beta1?: number;
  /** The decay of the squared gradient's moving average. The default is 0.999. */
  readonly beta2?: number;
  /** A small constant for numerical stability. The default is 1e-7. TensorFlow 1 has 1e-8. */
  readonly epsilon?: number;
  /** Divides by the largest second moment so far (Reddi et al. 2018). */
  readonly amsgrad?: boolean;
}

const ADAM_RULES: Rules<AdamOptions> = {
  learningRate: isLearningRate,
  beta1: is.fractionBelowOne,
  beta2: is.fractionBelowOne,
  epsilon: is.nonNegative,
  amsgrad: is.boolean,
};

function adamSettings({ beta1 = 0.9, beta2 = 0.999, epsilon = 1e-7, amsgrad = false }: AdamOptions) {
  return { beta1, beta2, epsilon, amsgrad };
}

function adamMove({ gradient, rate, count, slot }: VariableUpdate, options: AdamOptions): Term {
  const { beta1, beta2, epsilon, amsgrad } = adamSettings(options);
  const mean = slot('m', (old) => blend(old, gradient, beta1));
  const meanSquare = slot('v', (old) => blend(old, gradient.square(), beta2));
  const spread = amsgrad ? slot('v_max', (old) => old.atLeast(meanSquare)) : meanSquare;
  // Both averages start at 0. Their bias is corrected once, in the rate, and not for every element.
  const filled = (beta: number): Term => rate.of(1).minus(rate.of(beta).to(count()));
  const correctedRate = rate.times(filled(beta2).sqrt()).over(filled(beta1));
  return correctedRate.times(mean).over(spread.sqrt().plus(epsilon));
}

function plainAdam(caller: string, options: AdamOptions, sparse: boolean): Optimizer {
  checkOptions(`optimizers.${caller}`, options, ADAM_RULES);
  return new Optimizer({
    name: 'adam',
    learningRate: options.learningRate ?? 0.001,
    settings: { ...adamSettings(options), lazy: sparse },
    sparse,
    update: (variable) => variable.weight.minus(adamMove(variable, options)),
  });
}

/** Adam (Kingma and Ba 2015). Every row of an embedding moves on every step; see {@link lazyAdam}. */
export function adam(options: AdamOptions = {}): Optimizer {
  return plainAdam('adam', options, false);
}

/** Adam that touches only the embedding rows that a batch looks up. */
export function lazyAdam(options: AdamOptions = {}): Optimizer {
  return plainAdam('lazyAdam', options, true);
}

/** The options of {@link adamw}. */
export interface AdamwOptions extends AdamOptions {
  /** How much each step shrinks the weights, relative to the learning rate. The default is 0.004. */
  readonly weightDecay?: number;
}

/** Adam with decoupled weight decay (Loshchilov and Hutter 2019). */
export function adamw(options: AdamwOptions = {}): Optimizer {
  checkOptions('optimizers.adamw', options, { ...ADAM_RULES, weightDecay: is.nonNegative });
  const { learningRate = 0.001, weightDecay = 0.004 } = options;
  return new Optimizer({
    name: 'adamw',
    learningRate,
    settings: { ...adamSettings(options), weightDecay },
    sparse: false,
    update(variable) {
      const { weight, rate } = variable;
      return weight.minus(weight.times(rate.times(weightDecay))).minus(adamMove(variable, options));
    },
  });
}

/** The options of {@link ftrl}. The regularization strengths and `beta` default to 0. */
export interface FtrlOptions {
  /** The default is 0.001. */
  readonly learningRate?: LearningRate;
  /** The power of the accumulator by which the rate is scaled. The default is -0.5. */
  readonly learningRatePower?: number;
  /** The initial sum of squared gradients. The default is 0.1. */
  readonly initialAccumulatorValue?: number;
  readonly l1RegularizationStrength?: number;
  readonly l2RegularizationStrength?: number;
  readonly l2ShrinkageRegularizationStrength?: number;
  readonly beta?: number;
}

/**
 * FTRL-Proximal (McMahan et al. 2013). It touches only the embedding rows that a batch looks up, and recomputes each
 * weight from its accumulators, so initial weights mostly vanish on their first update.
 */
export function ftrl(options: FtrlOptions = {}): Optimizer {
  checkOptions('optimizers.ftrl', options, {
    learningRate: isLearningRate,
    learningRatePower: rule('a number, 0 or less', (value) => typeof value === 'number' && value <= 0),
    initialAccumulatorValue: is.nonNegative,
    l1RegularizationStrength: is.nonNegative,
    l2RegularizationStrength: is.nonNegative,
    l2ShrinkageRegularizationStrength: is.nonNegative,
    beta: is.nonNegative,
  });
  const { learningRate = 0.001, learningRatePower = -0.5, initialAccumulatorValue = 0.1, beta = 0 } = options;
  const { l1RegularizationStrength: l1 = 0, l2RegularizationStrength: l2 = 0 } = options;
  const { l2ShrinkageRegularizationStrength: shrinkage = 0 } = options;
  return new Optimizer({
    name: 'ftrl',
    learningRate,
    settings: { learningRatePower, initialAccumulatorValue, l1, l2, shrinkage, beta },
    sparse: true,
    update({ weight, gradient, rate, slot, slotBefore }) {
      const squaresBefore = slotBefore('accumulator', initialAccumulatorValue);
      const squares = slot('accumulator', (old) => old.plus(gradient.square()), initialAccumulatorValue);
      const scale = squares.to(-learningRatePower);
      const growth = scale.minus(squaresBefore.to(-learningRatePower)).over(rate);
      const shrunk = shrinkage === 0 ? gradient : gradient.plus(weight.times(2 * shrinkage));
      const linear = slot('linear', (old) => old.plus(shrunk.minus(growth.times(weight))));
      const quadratic = scale
        .plus(beta)
        .over(rate)
        .plus(2 * l2);
      return linear.atLeast(-l1).atMost(l1).minus(linear).over(quadratic);
    },
  });
}
