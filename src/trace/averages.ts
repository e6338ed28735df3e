// Recognises a tensor that the traced function computed as a plain mean.
import type * as tf from '@tensorflow/tfjs';
import { TracedTensor } from './traced-tensor.js';

/** The operands of the kernel that made `tensor`, if it was `kernel`. */
function operandsIf(kernel: string, tensor: tf.Tensor | undefined): Record<string, TracedTensor | undefined> {
  const origin = TracedTensor.is(tensor) ? tensor.provenance.origin : undefined;
  return origin?.kind === 'kernel' && origin.call.name === kernel ? origin.call.operands : {};
}

/** TF.js's losses write their mean as a sum that is divided by the count. */
function termsOfDividedSum(tensor: tf.Tensor): tf.Tensor | undefined {
  const { a: sum, b: count } = operandsIf('RealDiv', tensor);
  const terms = operandsIf('Sum', sum).x;
  const isCount =
    terms && count?.size === 1 && !count.provenance.varies && count.dataSync()[0] === terms.size / tensor.size;
  return isCount ? terms : undefined;
}

/** The tensor that `tensor` is a mean of, then the one which that is a mean of, and so on. */
export function averagedIn(tensor: tf.Tensor): tf.Tensor[] {
  const terms = operandsIf('Mean', tensor).x ?? termsOfDividedSum(tensor);
  return terms ? [terms, ...averagedIn(terms)] : [];
}
