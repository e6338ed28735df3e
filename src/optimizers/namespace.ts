export { chain } from './chain.js';
export { groups } from './groups.js';
export { accumulateGradients, averageWeights, clipByGlobalNorm, clipByNorm, clipByValue } from './parts.js';
export { adagrad, adam, adamw, ftrl, lazyAdam, momentum, rmsprop, sgd } from './rules.js';
export { cosineDecay, exponentialDecay, oneCycle, piecewiseConstant, polynomialDecay, warmUp } from './schedules.js';
