// The parts that chain around an optimizer.
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { ACCUMULATED_STEPS } from '../runtime/variables.js';
import { scaled, squaredNorm, toDense } from './gradient.js';
import { OptimizerPart } from './optimizer.js';
import type { Term } from './term.js';

/** The factor that reduces a norm to `limit`, or 1 if the norm is within the limit. */
function shrinkFactor(normSquared: Term, limit: number): Term {
  return normSquared.of(limit).over(normSquared.sqrt().atLeast(limit));
}

/** Scales all gradients together so that their joint norm is at most `limit` (Pascanu et al. 2013). */
export function clipByGlobalNorm(limit: number): OptimizerPart {
  checkArgument('optimizers.clipByGlobalNorm: the limit', limit, is.positive);
  return new OptimizerPart('clipByGlobalNorm', limit, 'before', ({ gradients }) => {
    const total = [...gradients.values()].map(squaredNorm).reduce((sum, each) => sum.plus(each));
    for (const [name, gradient] of gradients) gradients.set(name, scaled(gradient, shrinkFactor(total, limit)));
  });
}

/** Scales each variable's gradient so that its own norm is at most `limit`. */
export function clipByNorm(limit: number): OptimizerPart {
  checkArgument('optimizers.clipByNorm: the limit', limit, is.positive);
  return new OptimizerPart('clipByNorm', limit, 'before', ({ gradients }) => {
    for (const [name, gradient] of gradients) {
      gradients.set(name, scaled(gradient, shrinkFactor(squaredNorm(gradient), limit)));
    }
  });
}

/** Keeps every element of every gradient within ±`limit`. A row-sparse gradient becomes dense. */
export function clipByValue(limit: number): OptimizerPart {
  checkArgument('optimizers.clipByValue: the limit', limit, is.positive);
  return new OptimizerPart('clipByValue', limit, 'before', ({ gradients }) => {
    for (const [name, gradient] of gradients) {
      gradients.set(name, { values: toDense(gradient).atLeast(-limit).atMost(limit) });
    }
  });
}

/**
 * Applies the rest of the chain once every `steps` steps, to the mean of their gradients. The global step still counts
 * every run. A last, partial window is applied in the model that training returns. A row-sparse gradient becomes dense.
 */
export function accumulateGradients(steps: number): OptimizerPart {
  checkArgument('optimizers.accumulateGradients: the number of steps', steps, is.positiveInteger);
  return new OptimizerPart('accumulateGradients', steps, 'before', (step) => {
    const counter = step.declare({ name: step.name + ACCUMULATED_STEPS, shape: [] }, 0);
    const count = step.read(counter).plus(step.isFlush ? 0 : 1);
    const isFilling = count.isBelow(step.isFlush ? 1 : steps);
    step.write(counter, isFilling.choose(count, 0));
    for (const [name, gradient] of step.gradients) {
      const slot = step.slot(name, 'accumulated');
      const sum = step.read(slot).plus(step.isFlush ? 0 : toDense(gradient));
      step.write(slot, isFilling.choose(sum, 0));
      step.gradients.set(name, { values: sum.over(count) });
    }
    step.gate = count.isAbove(step.isFlush ? 0 : steps - 1);
  });
}

/**
 * Keeps a moving average of the weights, which evaluation and export then use. `decay` defaults to 0.99. Update `n`
 * uses a decay of at most `(1 + n) / (10 + n)`, as TensorFlow's does, so early weights fade from a short run too.
 */
export function averageWeights(options: { readonly decay?: number } = {}): OptimizerPart {
  checkOptions('optimizers.averageWeights', options, { decay: is.fraction });
  const { decay = 0.99 } = options;
  return new OptimizerPart('averageWeights', decay, 'after', (step) => {
    // As in Keras, the first update starts the average, so the random initial weights take no part in it.
    const count = step.count('averaged_updates');
    const kept = count.plus(1).over(count.plus(10)).atMost(decay);
    // Computed separately, because 1 - decay loses most of its digits in float32.
    const added = count
      .of(9)
      .over(count.plus(10))
      .atLeast(1 - decay);
    for (const name of step.gradients.keys()) {
      const weight = step.readUpdated(name);
      const info = { name: `${name}/average`, shape: weight.node.shape, role: 'average', averageOf: name } as const;
      const average = step.declare(info, { copyOf: name });
      step.write(average, count.equals(1).choose(weight, step.read(average).times(kept).plus(weight.times(added))));
    }
  });
}
