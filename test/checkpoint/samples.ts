import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { Value } from '../../src/runtime/value.js';

export function savedVariable(name, shape, data, info = {}) {
  const dtype = data instanceof Int32Array ? 'int32' : data instanceof Uint8Array ? 'bool' : 'float32';
  const value = new Value(shape, dtype, Array.isArray(data) ? Float32Array.from(data) : data);
  return { name, role: 'model', trainable: true, ...info, shape, dtype, value };
}

/** A checkpoint with one weight, which equals the step. */
export const checkpointAt = (globalStep, weight = globalStep) =>
  new Checkpoint({ globalStep, variables: [savedVariable('w', [1], [weight])], state: {} });

/** Some of everything that a checkpoint can hold. test/fixtures/checkpoint-v1.safetensors is this, saved. */
export const richCheckpoint = () =>
  new Checkpoint({
    globalStep: 2 ** 40 + 1,
    variables: [
      savedVariable('mask', [3], Uint8Array.of(1, 0, 1), { trainable: false }),
      savedVariable('dense/kernel', [2, 3], [1.5, -2, 0.25, 0, 100, -0.125]),
      savedVariable('dense/kernel/average', [2, 3], [1, -2, 0.5, 0, 64, -1], {
        role: 'average',
        trainable: false,
        averageOf: 'dense/kernel',
      }),
      savedVariable('adam/count', [], Int32Array.of(7), { role: 'optimizer', trainable: false }),
      savedVariable('0', [0, 4], []),
    ],
    state: { seed: 3, hooks: { best: { value: Infinity, note: 'café', history: Float64Array.of(0.1, Number.NaN) } } },
  });

/** What two checkpoints must share to be the same. */
export const contentsOf = ({ globalStep, variables, state }) => ({ globalStep, variables, state });
