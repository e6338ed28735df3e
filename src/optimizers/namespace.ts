export { chain } from './chain.js';
export { accumulateGradients, averageWeights, clipByGlobalNorm, clipByNorm, clipByValue } from './parts.js';
export { adagrad, adam, adamw, ftrl, lazyAdam, momentum, rmsprop, sgd } from './rules.js';
export { cosineDecay, exponentialDecay, piecewiseConstant, polynomialDecay, warmUp } from './schedules.js';
