export { hashBucket, identity, vocabulary } from './categorical.js';
export { crossed } from './crossed.js';
export { idsOf } from './encoders.js';
export { periodic, piecewiseLinear } from './expanded.js';
export { fingerprint64 } from './fingerprint.js';
export { inputLayer, linearModel } from './layers.js';
export { bucketized, numeric } from './numeric.js';
export { embedding, indicator, weighted } from './wrappers.js';
