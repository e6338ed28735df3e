// Converts between TF.js's tensors and plain values.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError, TraceError } from '../runtime/errors.js';
import { ARRAY_OF, type DType, type Feed, type TensorData, type TensorType, Value } from '../runtime/value.js';

export function isGraphDType(dtype: string): dtype is DType {
  return Object.hasOwn(ARRAY_OF, dtype);
}

/** Refuses strings and complex numbers, which TF.js supports and a graph does not. */
export function typeOf({ shape, dtype }: Pick<tf.Tensor, 'shape' | 'dtype'>): TensorType {
  if (isGraphDType(dtype)) return { shape: [...shape], dtype };
  throw new InvalidArgumentError(`A tensor must be float32, int32 or bool, but got one of dtype ${dtype}.`);
}

/** The dtype of a kernel's result, if a graph can hold it. */
export function checkDType(dtype: tf.DataType, kernel: string): DType {
  if (isGraphDType(dtype)) return dtype;
  throw new TraceError(`${kernel} gives a ${dtype} tensor, but a compiled step holds only float32, int32 and bool.`);
}

export function isSameData(a: TensorData, b: TensorData): boolean {
  return a.length === b.length && a.every((element, at) => Object.is(element, b[at]));
}

/** A copy of the tensor's contents. */
export function tensorToValue(tensor: tf.Tensor): Value {
  const { shape, dtype } = typeOf(tensor);
  return new Value(shape, dtype, new ARRAY_OF[dtype](tensor.dataSync()));
}

/** A tensor with a copy of the value's contents. The caller disposes it. */
export function valueToTensor({ shape, dtype, data }: Feed): tf.Tensor {
  // In debug mode, tf.tensor refuses NaN and infinity, which are just what a dry run is there to show.
  return tf.engine().makeTensor(data.slice(), [...shape], dtype);
}
