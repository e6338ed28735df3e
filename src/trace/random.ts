// The public `random` namespace: fresh numbers on each step, keyed by the seed and the step. Outside a step they are
// unseeded, so that a custom layer that draws them also works under TF.js's own `predict`.
import { type Tensor, tidy } from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, type Rules } from '../runtime/options.js';
import type { Shape } from '../runtime/value.js';
import { unitNormal, unitTruncatedNormal, unitUniform } from './random-ops.js';

export { crop, flip } from './random-images.js';

/** The centre and spread of a normal distribution. */
interface NormalOptions {
  /** The mean. The default is 0. */
  readonly mean?: number | undefined;
  /** The standard deviation. The default is 1. */
  readonly stddev?: number | undefined;
}

/** The range of a uniform distribution. */
interface UniformOptions {
  /** Included. Default: 0. */
  readonly minval?: number | undefined;
  /** Excluded. Default: 1. */
  readonly maxval?: number | undefined;
  /** Default: `'float32'`. */
  readonly dtype?: 'float32' | 'int32' | undefined;
}

function check<Options extends object>(caller: string, shape: Shape, options: Options, rules: Rules<Options>): void {
  checkArgument(`${caller}: the shape`, shape, is.listOf(is.nonNegativeInteger));
  checkOptions(caller, options, rules);
}

function scaled(caller: string, draw: typeof unitNormal, shape: Shape, options: NormalOptions): Tensor {
  check(caller, shape, options, { mean: is.number, stddev: is.nonNegative });
  const { mean = 0, stddev = 1 } = options;
  return tidy(() => draw(shape).mul(stddev).add(mean));
}

/** Normally distributed numbers. */
export function normal(shape: Shape, options: NormalOptions = {}): Tensor {
  return scaled('random.normal()', unitNormal, shape, options);
}

/** Normally distributed numbers, none further than two standard deviations from the mean. */
export function truncatedNormal(shape: Shape, options: NormalOptions = {}): Tensor {
  return scaled('random.truncatedNormal()', unitTruncatedNormal, shape, options);
}

/** Uniformly distributed numbers. */
export function uniform(shape: Shape, options: UniformOptions = {}): Tensor {
  const caller = 'random.uniform()';
  const bound = options?.dtype === 'int32' ? is.integer : is.number;
  check(caller, shape, options, { minval: bound, maxval: bound, dtype: is.oneOf('float32', 'int32') });
  const { minval = 0, maxval = 1, dtype = 'float32' } = options;
  if (maxval < minval) throw new InvalidArgumentError(`${caller}: "maxval" (${maxval}) is below "minval" (${minval}).`);
  return tidy(() => {
    const offsets = unitUniform(shape).mul(maxval - minval);
    return (dtype === 'int32' ? offsets.floor() : offsets).add(minval).cast(dtype);
  });
}
