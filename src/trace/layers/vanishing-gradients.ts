// Going back through a long sequence, a gradient fades into the subnormal numbers, on which Intel's processors are
// many times slower. TensorFlow has the processor flush those to zero. WebAssembly has no such mode.
import * as tf from '@tensorflow/tfjs';
import { Patches } from '../internals.js';

// No optimizer notices a gradient below this, and one above it stays a normal number until it is looked at again.
const VANISHED = 2 ** -80;
const STEPS_BETWEEN_CHECKS = 4;
// In fewer time steps than this, a gradient hardly ever fades so far.
const SHORTEST_SEQUENCE = 64;

/** The same value. Its gradient is 0 wherever it would have vanished. */
function endingVanishedGradient(state: tf.Tensor): tf.Tensor {
  const gradFunc = (dy: tf.Tensor): tf.Tensor => tf.where(tf.less(tf.abs(dy), VANISHED), 0, dy);
  const passOn = tf.customGrad((x) => ({ value: tf.clone(x as tf.Tensor), gradFunc }));
  // The scope marks this as an op, so that it does not count as one of the user's custom gradients.
  return tf.tidy(`endVanishedGradient${tf.OP_SCOPE_SUFFIX}`, () => passOn(state));
}

/** Runs `unroll`, in which `cell` is called once for each of `timeSteps`. */
export function withoutVanishedGradients<Result>(
  cell: tf.RNN['cell'],
  timeSteps: number,
  unroll: () => Result,
): Result {
  if (timeSteps < SHORTEST_SEQUENCE) return unroll();
  return Patches.during((patches) => {
    const call = cell.call.bind(cell);
    let step = 0;
    patches.set(cell, 'call', (inputs, options) => {
      if (++step % STEPS_BETWEEN_CHECKS !== 0) return call(inputs, options);
      const [input, ...states] = inputs as [tf.Tensor, ...tf.Tensor[]];
      return call([input, ...states.map(endingVanishedGradient)], options);
    });
    return unroll();
  });
}
