// Weights in fewer bits. They compute as float32 like any others; only a file holds the narrow form.
import { getFloat16, setFloat16 } from '@petamoriken/float16';
import { type Shape, Value } from '../runtime/value.js';

/** Symmetric about zero, so that zero stays exact. */
const LARGEST_INT8 = 127;
const LARGEST_FLOAT16 = 65504;

/** int8 with one scale for each index of the last axis, or the bits of float16. */
type Packing =
  | { readonly dtype: 'I8'; readonly data: Int8Array; readonly scales: Float32Array }
  | { readonly dtype: 'F16'; readonly data: Uint16Array };

/** A value together with the packed form that represents it exactly. */
export class PackedValue extends Value {
  constructor(
    shape: Shape,
    readonly packing: Packing,
  ) {
    super(shape, 'float32', unpack(packing));
  }
}

function unpack(packing: Packing): Float32Array {
  const numbers = new Float32Array(packing.data.length);
  if (packing.dtype === 'I8') {
    const { data, scales } = packing;
    for (let i = 0; i < numbers.length; i++) numbers[i] = data[i]! * scales[i % scales.length]!;
  } else {
    const halves = new DataView(packing.data.buffer, packing.data.byteOffset);
    for (let i = 0; i < numbers.length; i++) numbers[i] = getFloat16(halves, 2 * i, true);
  }
  return numbers;
}

/** A value with one number per channel, such as a bias, is not packed: its scales would be as large as the value. */
export function packAsInt8(value: Value): Value {
  const { shape, data: numbers } = value;
  const channels = shape.at(-1) ?? 1;
  if (numbers.length <= channels) return value;
  const largest = new Float32Array(channels);
  for (let i = 0; i < numbers.length; i++) {
    largest[i % channels] = Math.max(largest[i % channels]!, Math.abs(numbers[i]!));
  }
  const scales = largest.map((magnitude) => magnitude / LARGEST_INT8);
  const data = new Int8Array(numbers.length);
  for (let i = 0; i < data.length; i++) {
    // A channel of zeros divides 0 by 0, and an Int8Array stores NaN as 0.
    data[i] = Math.round((LARGEST_INT8 * numbers[i]!) / largest[i % channels]!);
  }
  return new PackedValue(shape, { dtype: 'I8', data, scales });
}

/** A value that float16 would turn into infinity is left as it is. */
export function packAsFloat16(value: Value): Value {
  const { shape, data: numbers } = value;
  const halves = new DataView(new ArrayBuffer(2 * numbers.length));
  for (let i = 0; i < numbers.length; i++) {
    if (Math.abs(numbers[i]!) > LARGEST_FLOAT16) return value;
    setFloat16(halves, 2 * i, numbers[i]!, true);
  }
  return new PackedValue(shape, { dtype: 'F16', data: new Uint16Array(halves.buffer) });
}
