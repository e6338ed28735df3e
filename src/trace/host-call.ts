// Runs one TF.js kernel on the cpu backend, whichever backend is active: the fallback for a kernel with no lowering.
import * as tf from '@tensorflow/tfjs';
import type { OpAttrs } from '../graph/ops.js';
import { EngineError } from '../runtime/errors.js';
import { ARRAY_OF, formatShape, sameShape, type TensorData, Value } from '../runtime/value.js';
import { eagerly } from './active.js';
import { checkDType } from './tensors.js';

const HOST = 'cpu';

/** Every result of the kernel. `operands` are keyed as TF.js names them, a list by '0', '1', ... */
export function runKernelOnHost(kernel: string, operands: Readonly<Record<string, Value>>, options: object): Value[] {
  const config = tf.getKernel(kernel, HOST);
  if (!config) {
    throw new EngineError(
      `The kernel ${kernel} is not compiled, and TF.js's "${HOST}" backend does not have it for a host call. ` +
        'Register it for that backend with tf.registerKernel, or build it from other ops.',
    );
  }
  return eagerly(() => {
    const backend = tf.backend();
    const owned = (info: tf.TensorInfo): tf.Tensor =>
      info instanceof tf.Tensor ? info : tf.engine().makeTensorFromTensorInfo(info, backend);
    // Kernels that take a list index it by the same keys.
    const inputs = ('0' in operands ? [] : {}) as tf.NamedTensorInfoMap;
    for (const [name, { data, shape, dtype }] of Object.entries(operands)) {
      inputs[name] = owned({ dataId: backend.write(data, [...shape], dtype), shape: [...shape], dtype });
    }
    const results = [config.kernelFunc({ inputs, attrs: options as tf.NamedAttrMap, backend })].flat().map(owned);
    return results.map(({ dataId, shape, dtype }) => {
      const type = checkDType(dtype, kernel);
      return new Value(shape, type, new ARRAY_OF[type](backend.readSync(dataId) as ArrayLike<number>));
    });
  });
}

/** The value of a `hostCall` node. */
export function runHostCall(attrs: OpAttrs['hostCall'], operands: Value[]): TensorData {
  const named = Object.fromEntries(attrs.operands.map((name, index) => [name, operands[index]!]));
  const { shape, data } = runKernelOnHost(attrs.kernel, named, attrs.options as object)[attrs.output]!;
  if (sameShape(shape, attrs.shape)) return data;
  throw new EngineError(
    `${attrs.kernel} gave the shape ${formatShape(shape)}, but ${formatShape(attrs.shape)} when it was traced. ` +
      'A compiled step needs shapes that do not depend on values: move this op into the input pipeline.',
  );
}
