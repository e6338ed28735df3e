import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { integers } from '../engines/harness.js';
import { runCompiled, runEagerly } from '../engines/traced.js';

const ids = integers([0, 7, -7, 16777216, 16777217, 123456789, -123456789, 2000000001, 2 ** 31 - 1, -(2 ** 31)]);
const int = (value) => tf.scalar(value, 'int32');

const OPS = {
  mod: (x) => x.mod(10),
  'mod by a negative number': (x) => x.mod(-7),
  'mod by 0': (x) => x.mod(0),
  'mod by an int32': (x) => x.mod(int(1000)),
  floorDiv: (x) => x.floorDiv(3),
  'floorDiv by an int32': (x) => x.floorDiv(int(3)),
  add: (x) => x.add(1),
  sub: (x) => x.sub(2e9),
  'sub from a number': (x) => tf.sub(2e9, x),
  'sub of an int32': (x) => x.sub(int(5)),
  squaredDifference: (x) => x.slice(3, 2).squaredDifference(2 ** 24),
  equal: (x) => x.equal(2 ** 24),
  notEqual: (x) => x.notEqual(2 ** 24),
  greater: (x) => x.greater(2e9),
  lessEqual: (x) => x.lessEqual(2 ** 24),
  maximum: (x) => x.maximum(int(16777217)),
  clipByValue: (x) => x.clipByValue(-16777217, 123456789),
  relu: (x) => x.relu(),
  neg: (x) => x.neg(),
  max: (x) => x.slice(0, 8).max(),
  sum: (x) => x.slice(0, 6).sum(),
  cumsum: (x) => x.slice(0, 6).cumsum(),
  argMax: (x) => x.slice(0, 5).argMax(),
  topk: (x) => x.topk(7).values,
  where: (x) => tf.where(x.greater(0), x, x.neg()),
  pad: (x) => x.pad([[1, 1]], 16777217),
  gather: (x) => x.gather([4, 7]),
};

test.each(Object.entries(OPS))('%s keeps every digit of an int32 that eager TF.js keeps', async (_, op) => {
  const fn = (x) => [op(x)];
  const [[actual], [expected]] = [await runCompiled('cpu', fn, [ids]), runEagerly(fn, [ids])];
  expect(actual.dtype).toBe(expected.dtype);
  // Adding 0 makes -0 the same as 0.
  expect(Array.from(actual.data, (each) => each + 0)).toEqual(Array.from(expected.data, (each) => each + 0));
});
