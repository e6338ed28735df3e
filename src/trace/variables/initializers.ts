// Runs initializers so that their numbers depend on the seed and the variable's name, and on nothing else.
import * as tf from '@tensorflow/tfjs';
import { uniformAt } from '../../graph/random.js';
import { sizeOf, type TensorType, type Value } from '../../runtime/value.js';
import { eagerly } from '../active.js';
import { hashText } from '../hash.js';
import { type Layer, Patches } from '../internals.js';
import { tensorToValue } from '../tensors.js';

export type Initializer = NonNullable<Parameters<Layer['addWeight']>[3]>;

/** A variable's first value. */
export type Initial = (seed: number, name: string) => Value;

/** Stands in for `Math.random`, which is where TF.js gets a seed when it is given none. */
export function seededRandom(seed: number, name: string): () => number {
  const key = hashText(name, seed);
  let drawn = 0;
  // Two draws of 24 bits, so that no two variables of a large model are likely to get the same seed.
  return () => uniformAt(key, 0, drawn) + uniformAt(key, 1, drawn++) / 2 ** 24;
}

/** Runs `initialize` on real values, with `random` as `Math.random`. */
export function runInitializer(random: () => number, initialize: () => tf.Tensor): Value {
  return Patches.during((patches) => {
    patches.set(Math, 'random', random);
    return eagerly(() => tensorToValue(initialize()));
  });
}

export function initialOfWeight(initializer: Initializer, { shape, dtype }: TensorType): Initial {
  const isOrthogonal = shape.length >= 2 && initializer.getClassName?.() === 'Orthogonal';
  const initialize = () =>
    isOrthogonal ? orthogonal([...shape], initializer.getConfig()) : initializer.apply([...shape], dtype).cast(dtype);
  return (seed, name) => runInitializer(seededRandom(seed, name), initialize);
}

/** The matrix that TF.js's orthogonal initializer gives, by Gram-Schmidt in float64, hundreds of times sooner. */
function orthogonal(shape: number[], { gain, seed }: tf.serialization.ConfigDict): tf.Tensor {
  const [rows, columns] = [sizeOf(shape.slice(0, -1)), shape.at(-1)!];
  const [length, count] = [Math.max(rows, columns), Math.min(rows, columns)];
  const normal = tf.randomNormal([length, count], 0, 1, 'float32', (seed ?? undefined) as number | undefined);
  const basis = Float64Array.from(normal.transpose().dataSync());
  const vectors = Array.from({ length: count }, (_, index) => basis.subarray(index * length, (index + 1) * length));
  for (const [index, vector] of vectors.entries()) {
    for (const earlier of vectors.slice(0, index)) subtractMultiple(vector, earlier, dot(vector, earlier));
    const norm = Math.sqrt(dot(vector, vector));
    for (let i = 0; i < length; i++) vector[i]! /= norm;
  }
  const wide = tf.tensor2d(Float32Array.from(basis), [count, length]);
  return (rows < columns ? wide : wide.transpose()).reshape(shape).mul(gain as number);
}

function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i]! * b[i]!;
  return sum;
}

function subtractMultiple(from: Float64Array, vector: Float64Array, factor: number): void {
  for (let i = 0; i < from.length; i++) from[i]! -= factor * vector[i]!;
}
