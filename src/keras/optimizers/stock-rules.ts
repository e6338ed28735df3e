// The `tf.train` optimizers as update rules, operation for operation. Slots and counters have the names that TF.js
// gives them, so that state can pass either way.
import type * as tf from '@tensorflow/tfjs';
import { Optimizer, OptimizerPart, type VariableUpdate } from '../../optimizers/optimizer.js';
import { blend, type Term } from '../../optimizers/term.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { listNames } from '../../runtime/wording.js';

/** What `getConfig` gives. Each optimizer has some of these. */
type Config = Readonly<
  Record<'momentum' | 'initialAccumulatorValue' | 'rho' | 'epsilon' | 'beta1' | 'beta2' | 'decay', number> &
    Record<'useNesterov' | 'centered', boolean>
>;

/** A scalar that all variables share, and that moves on after each update. */
interface Counter {
  readonly first: number;
  next(current: Term): Term;
}

export interface StockRule {
  /** By the optimizer's field that lists them. */
  readonly slots: Readonly<Record<string, string>>;
  /** By the optimizer's field. */
  readonly counters?: Readonly<Record<string, Counter>>;
  /** Only where a gradient of zero changes nothing, so that skipping rows gives TF.js's result. */
  readonly sparse?: boolean;
  update(variable: VariableUpdate, counters: Readonly<Record<string, Term>>): Term;
}

// TF.js takes Adagrad's from the backend, and every float32 backend has this one.
const FLOAT32_EPSILON = 1e-7;

const powerOf = (beta: number): Counter => ({ first: beta, next: (power) => power.times(beta) });
const oneMinus = (term: Term): Term => term.of(1).minus(term);

const STOCK_RULES: Readonly<Record<string, (config: Config) => StockRule>> = {
  SGD: () => ({
    slots: {},
    sparse: true,
    update: ({ weight, gradient, rate }) => weight.minus(rate.times(gradient)),
  }),

  Momentum: ({ momentum, useNesterov }) => ({
    slots: { accumulations: 'momentum' },
    update({ weight, gradient, rate, slot }) {
      const velocity = slot('momentum', (old) => old.times(momentum).plus(gradient));
      return weight.minus(rate.times(useNesterov ? gradient.plus(velocity.times(momentum)) : velocity));
    },
  }),

  Adagrad: ({ initialAccumulatorValue }) => ({
    slots: { accumulatedGrads: 'accumulator' },
    sparse: true,
    update({ weight, gradient, rate, slot }) {
      const squares = slot('accumulator', (old) => old.plus(gradient.square()), initialAccumulatorValue);
      return weight.minus(gradient.over(squares.plus(FLOAT32_EPSILON).sqrt()).times(rate));
    },
  }),

  Adadelta: ({ rho, epsilon }) => ({
    slots: { accumulatedGrads: 'accum_grad', accumulatedUpdates: 'accum_var' },
    update({ weight, gradient, rate, slot }) {
      // Unlike the paper, TF.js scales by both averages as they were before this step.
      let move = gradient;
      slot('accum_grad', (squares) => {
        slot('accum_var', (moves) => {
          move = moves.plus(epsilon).sqrt().over(squares.plus(epsilon).sqrt()).times(gradient);
          return blend(moves, move.square(), rho);
        });
        return blend(squares, gradient.square(), rho);
      });
      return weight.minus(move.times(rate));
    },
  }),

  Adam: ({ beta1, beta2, epsilon }) => ({
    slots: { accumulatedFirstMoment: 'm', accumulatedSecondMoment: 'v' },
    counters: { accBeta1: powerOf(beta1), accBeta2: powerOf(beta2) },
    update({ weight, gradient, rate, slot }, { accBeta1, accBeta2 }) {
      const mean = slot('m', (old) => blend(old, gradient, beta1)).over(oneMinus(accBeta1!));
      const square = slot('v', (old) => blend(old, gradient.square(), beta2)).over(oneMinus(accBeta2!));
      return weight.minus(mean.over(square.sqrt().plus(epsilon)).times(rate));
    },
  }),

  Adamax: ({ beta1, beta2, epsilon, decay }) => ({
    slots: { accumulatedFirstMoment: 'm', accumulatedWeightedInfNorm: 'v' },
    counters: { accBeta1: powerOf(beta1), iteration: { first: 0, next: (count) => count.plus(1) } },
    update({ weight, gradient, rate, slot }, { accBeta1, iteration }) {
      const mean = slot('m', (old) => blend(old, gradient, beta1));
      const peak = slot('v', (old) => old.times(beta2).atLeast(gradient.atLeast(gradient.times(-1))));
      const decayed = rate.over(iteration!.times(decay).plus(1));
      return weight.minus(decayed.over(oneMinus(accBeta1!)).times(mean.over(peak.plus(epsilon))));
    },
  }),

  RMSProp: ({ decay, momentum, epsilon, centered }) => ({
    slots: {
      accumulatedMeanSquares: 'rms',
      accumulatedMoments: 'momentum',
      ...(centered && { accumulatedMeanGrads: 'mg' }),
    },
    update({ weight, gradient, rate, slot }) {
      const square = slot('rms', (old) => blend(old, gradient.square(), decay));
      const mean = centered && slot('mg', (old) => blend(old, gradient, decay));
      // TF.js subtracts epsilon when it centres, so a gradient near zero gives NaN. Only there does this differ.
      const stock = mean ? square.minus(mean.square().plus(epsilon)) : square.plus(epsilon);
      const spread = mean ? stock.of(0).isBelow(stock).choose(stock, epsilon) : stock;
      const move = gradient.times(rate).over(spread.sqrt());
      return weight.minus(slot('momentum', (old) => old.times(momentum).plus(move)));
    },
  }),
};

export function stockRuleOf(optimizer: tf.Optimizer): StockRule {
  const name = optimizer.getClassName?.();
  if (Object.hasOwn(STOCK_RULES, name) && !overridesUpdate(optimizer)) {
    return STOCK_RULES[name]!(optimizer.getConfig() as Config);
  }
  throw new InvalidArgumentError(
    `The model's optimizer has an update of its own, which cannot be compiled. Use one of tf.train's ` +
      `(${listNames(Object.keys(STOCK_RULES))}), or pass one of hookstep's as "optimizer".`,
  );
}

/** A subclass inherits the class name that its parent registered. */
function overridesUpdate(optimizer: object): boolean {
  let level = optimizer;
  while (!Object.hasOwn(level, 'applyGradients')) level = Object.getPrototypeOf(level);
  return level === optimizer || !Object.hasOwn(level.constructor, 'className');
}

/** For one trace. Its rate is whatever has been stored, since TF.js's can be set at any time. */
export function toOptimizer(stock: tf.Optimizer): Optimizer {
  const { counters = {}, sparse = false, update } = stockRuleOf(stock);
  const name = stock.getClassName();
  const current: Record<string, Term> = {};
  const counting = new OptimizerPart('counters', 'before', (step) => {
    for (const [field, { first, next }] of Object.entries(counters)) {
      const variable = step.declare({ name: `${name}/${field}`, shape: [] }, first);
      current[field] = step.read(variable);
      step.write(variable, next(current[field]));
    }
  });
  return new Optimizer({ name, learningRate: 0, sparse, update: (variable) => update(variable, current) }, [counting]);
}
