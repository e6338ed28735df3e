// The `tf.train` optimizers as update rules, operation for operation. Slots and counters have the names that
// trace/tfjs/optimizer.ts knows them by, so that state can pass either way.
import type * as tf from '@tensorflow/tfjs';
import { Optimizer, OptimizerPart, type VariableUpdate } from '../../optimizers/optimizer.js';
import { blend, type Term } from '../../optimizers/term.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { listNames } from '../../runtime/wording.js';
import { overridesUpdate } from '../../trace/tfjs/optimizer.js';
import type { Settings } from '../../trace/trace.js';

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

interface TfjsRule {
  readonly counters?: Readonly<Record<string, Counter>>;
  /** Only where a gradient of zero changes nothing, so that skipping rows gives TF.js's result. */
  readonly sparse?: boolean;
  update(variable: VariableUpdate, counters: Readonly<Record<string, Term>>): Term;
}

// TF.js takes Adagrad's from the backend, and every float32 backend has this one.
const FLOAT32_EPSILON = 1e-7;

const powerOf = (beta: number): Counter => ({ first: beta, next: (power) => power.times(beta) });
const oneMinus = (term: Term): Term => term.of(1).minus(term);

/**
 * TF.js subtracts epsilon here, which gives NaN for a gradient near zero. This function differs from it only in that
 * case.
 */
function variance(square: Term, mean: Term, epsilon: number): Term {
  const spread = square.minus(mean.square().plus(epsilon));
  return spread.isAbove(0).choose(spread, epsilon);
}

const TFJS_RULES: Readonly<Record<string, (config: Config) => TfjsRule>> = {
  SGD: () => ({
    sparse: true,
    update: ({ weight, gradient, rate }) => weight.minus(rate.times(gradient)),
  }),

  Momentum: ({ momentum, useNesterov }) => ({
    update({ weight, gradient, rate, slot }) {
      const velocity = slot('momentum', (old) => old.times(momentum).plus(gradient));
      return weight.minus(rate.times(useNesterov ? gradient.plus(velocity.times(momentum)) : velocity));
    },
  }),

  Adagrad: ({ initialAccumulatorValue }) => ({
    sparse: true,
    update({ weight, gradient, rate, slot }) {
      const squares = slot('accumulator', (old) => old.plus(gradient.square()), initialAccumulatorValue);
      return weight.minus(gradient.over(squares.plus(FLOAT32_EPSILON).sqrt()).times(rate));
    },
  }),

  Adadelta: ({ rho, epsilon }) => ({
    update({ weight, gradient, rate, slot, slotBefore }) {
      // Unlike the paper, TF.js scales by both averages as they were before this step.
      const rootOf = (name: string): Term => slotBefore(name).plus(epsilon).sqrt();
      const move = rootOf('accum_var').over(rootOf('accum_grad')).times(gradient);
      slot('accum_grad', (old) => blend(old, gradient.square(), rho));
      slot('accum_var', (old) => blend(old, move.square(), rho));
      return weight.minus(move.times(rate));
    },
  }),

  Adam: ({ beta1, beta2, epsilon }) => ({
    counters: { beta1_power: powerOf(beta1), beta2_power: powerOf(beta2) },
    update({ weight, gradient, rate, slot }, { beta1_power, beta2_power }) {
      const mean = slot('m', (old) => blend(old, gradient, beta1)).over(oneMinus(beta1_power!));
      const square = slot('v', (old) => blend(old, gradient.square(), beta2)).over(oneMinus(beta2_power!));
      return weight.minus(mean.over(square.sqrt().plus(epsilon)).times(rate));
    },
  }),

  Adamax: ({ beta1, beta2, epsilon, decay }) => ({
    counters: { beta1_power: powerOf(beta1), updates: { first: 0, next: (count) => count.plus(1) } },
    update({ weight, gradient, rate, slot }, { beta1_power, updates }) {
      const mean = slot('m', (old) => blend(old, gradient, beta1));
      const peak = slot('v', (old) => old.times(beta2).atLeast(gradient.atLeast(gradient.times(-1))));
      const decayed = rate.over(updates!.times(decay).plus(1));
      return weight.minus(decayed.over(oneMinus(beta1_power!)).times(mean.over(peak.plus(epsilon))));
    },
  }),

  RMSProp: ({ decay, momentum, epsilon, centered }) => ({
    update({ weight, gradient, rate, slot }) {
      const square = slot('rms', (old) => blend(old, gradient.square(), decay));
      const mean = centered && slot('mg', (old) => blend(old, gradient, decay));
      const spread = mean ? variance(square, mean, epsilon) : square.plus(epsilon);
      const move = gradient.times(rate).over(spread.sqrt());
      return weight.minus(slot('momentum', (old) => old.times(momentum).plus(move)));
    },
  }),
};

function tfjsRuleOf(optimizer: tf.Optimizer): TfjsRule {
  const name = optimizer.getClassName?.();
  if (Object.hasOwn(TFJS_RULES, name) && !overridesUpdate(optimizer)) {
    return TFJS_RULES[name]!(optimizer.getConfig() as Config);
  }
  throw new InvalidArgumentError(
    `The model's optimizer has an update of its own, which cannot be compiled. Use one of tf.train's ` +
      `(${listNames(Object.keys(TFJS_RULES))}), or pass one of hookstep's as "optimizer".`,
  );
}

/** For one trace. Its rate is whatever has been stored, since TF.js's can be set at any time. */
export function toOptimizer(compiled: tf.Optimizer): Optimizer {
  const { counters = {}, sparse = false, update } = tfjsRuleOf(compiled);
  const name = compiled.getClassName();
  const current: Record<string, Term> = {};
  const counting = new OptimizerPart('counters', undefined, 'before', (step) => {
    for (const [counter, { first, next }] of Object.entries(counters)) {
      const variable = step.declare({ name: `${name}/${counter}`, shape: [] }, first);
      current[counter] = step.read(variable);
      step.write(variable, next(current[counter]));
    }
  });
  const { learningRate, ...settings } = compiled.getConfig() as Settings;
  const rule = {
    name,
    learningRate: 0,
    settings,
    sparse,
    update: (variable: VariableUpdate) => update(variable, current),
  };
  return new Optimizer(rule, [counting]);
}
