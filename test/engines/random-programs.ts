// Random programs of TF.js's own ops, with their gradients, against plain eager TF.js.
// biome-ignore-all lint/performance/noDynamicNamespaceImportAccess: tables name the ops
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { describe, test } from 'vitest';
import { withCorrectedGradients } from '../../src/trace/gradients/corrections.js';
import { broadcastable, length, noise, seed, shapes } from './harness.js';
import { expectSameValues, gradientsOf, runCompiled, runEagerly } from './traced.js';

/** Each takes the latest tensor, an earlier one that broadcasts with it, and a number to choose by. */
const STEPS = {
  add: (x, other) => x.add(other),
  sub: (x, other) => other.sub(x),
  mul: (x, other) => x.mul(other.tanh()),
  div: (x, other) => x.div(other.square().add(1)),
  sigmoid: (x) => x.sigmoid(),
  relu: (x) => x.relu(),
  elu: (x) => x.elu(),
  softplus: (x) => x.softplus(),
  log: (x) => x.square().add(1).log(),
  sqrt: (x) => x.square().add(0.5).sqrt(),
  softmax: (x) => x.softmax(),
  centre: (x, _, choice) => x.sub(x.mean(choice % x.rank, true)),
  sum: (x, _, choice) => x.sum(choice % x.rank, true).tanh(),
  reverse: (x, _, choice) => x.reverse(choice % x.rank),
  slice: (x) => x.slice(0, 1),
  roll: (x) =>
    tf.concat([x, x], -1).slice(
      x.shape.map((_, axis) => +(axis === x.rank - 1)),
      x.shape,
    ),
  project: (x) => {
    const rows = x.reshape([-1, x.shape.at(-1)]);
    return rows.matMul(rows.matMul(rows, true).div(rows.size).tanh()).reshape(x.shape).tanh();
  },
};

const programs = shapes(1, 3).chain((shape) =>
  fc.record({
    inputShapes: fc.tuple(fc.constant(shape), broadcastable(shape), broadcastable(shape)),
    steps: fc.array(fc.tuple(fc.constantFrom(...Object.keys(STEPS)), fc.nat(100)), { minLength: 2, maxLength: 9 }),
    seed,
  }),
);

const interpret =
  (steps) =>
  (x, ...others) => {
    const made = [...others, x.add(others[0]).mul(others[1])];
    for (const [name, choice] of steps) made.push(STEPS[name](made.at(-1), made[choice % made.length], choice));
    return made.at(-1);
  };

const small = fc.integer({ min: 1, max: 3 });
const windows = fc.record({
  op: fc.constantFrom('conv2d', 'depthwiseConv2d', 'maxPool', 'avgPool'),
  images: fc.tuple(small, fc.integer({ min: 7, max: 9 }), fc.integer({ min: 7, max: 10 }), length),
  size: fc.tuple(small, small),
  spacing: fc.tuple(small, small),
  // TF.js takes a stride or a dilation, and not both.
  isDilated: fc.boolean(),
  pad: fc.constantFrom('same', 'valid'),
  filters: fc.constantFrom(1, 2, 5),
  seed,
});

export function describeRandomPrograms(engine) {
  const check = (name, numRuns, arbitrary, toCase) =>
    test(name, () =>
      fc.assert(
        fc.asyncProperty(arbitrary, async (drawn) => {
          const { fn, inputs, judge = (body) => body() } = toCase(drawn);
          const both = (...tensors) => [fn(...tensors), ...gradientsOf(fn)(...tensors)];
          expectSameValues(
            await runCompiled(engine, both, inputs),
            judge(() => runEagerly(both, inputs)),
            5e-4,
          );
        }),
        { numRuns, unbiased: true },
      ),
    );
  const programCase = ({ inputShapes, steps, seed }) => ({
    fn: interpret(steps),
    inputs: inputShapes.map((shape, index) => noise(shape, seed + index)),
  });

  describe('random programs, against eager TF.js', () => {
    check('values and gradients', 40, programs, programCase);

    check('a NaN reaches the same values and gradients', 20, programs, (drawn) => {
      const poisoned = programCase(drawn);
      const { data } = poisoned.inputs[0];
      data[drawn.seed % data.length] = Number.NaN;
      return poisoned;
    });

    check('convolutions and pools', 30, windows, ({ op, images, size, spacing, isDilated, pad, filters, seed }) => {
      const x = noise(images, seed);
      // TF.js has no gradient for these. The corrected ones are checked by finite differences elsewhere.
      const isCorrected = op.endsWith('Pool') ? op === 'avgPool' && pad === 'same' : isDilated;
      const judge = isCorrected ? withCorrectedGradients : undefined;
      if (op.endsWith('Pool')) return { fn: (input) => tf[op](input, size, spacing, pad), inputs: [x], judge };
      const fn = (input, filter) =>
        tf[op](input, filter, isDilated ? 1 : spacing, pad, 'NHWC', isDilated ? spacing : 1);
      return { fn, inputs: [x, noise([...size, images[3], filters], seed + 1)], judge };
    });
  });
}
