// Copies elements into and out of TF_Tensors.
//
// The copies go through a reused array, and never through a view of TensorFlow's memory. A view, or a new small array
// that is passed to C, pins a few bytes of the C heap until it is collected. Those bytes land beside each tensor that
// was just freed, so glibc cannot reuse the space for an aligned tensor, and memory would grow by a batch on every
// step.
import { ARRAY_OF, type Shape, sizeOf, type TensorData } from '../../runtime/value.js';
import { DATA_TYPES, type DataType } from './graph-def.js';
import type { Library, Pointer } from './library.node.js';

const ARRAYS = { ...ARRAY_OF, float64: Float64Array } as const;

// TensorFlow's own limit.
const MOST_AXES = 254;
/** A larger tensor is copied directly from or to its own array, unless it is a feed with `copyTo`. */
const STAGED_BYTES = 256;

export type Elements = TensorData | Float64Array;

/** A value to be fed to TensorFlow. */
export interface Argument {
  readonly shape: Shape;
  readonly dtype: DataType;
  readonly data: Elements;
  copyTo?(target: Elements): void;
}

export class Tensors {
  readonly #lengths = new BigInt64Array(MOST_AXES);
  #staging = new Uint8Array(STAGED_BYTES);

  constructor(private readonly library: Library) {}

  create(argument: Argument): Pointer {
    const { library } = this;
    const { shape, dtype } = argument;
    const bytes = sizeOf(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
    const source = argument.copyTo || bytes <= STAGED_BYTES ? this.#stage(argument, bytes) : argument.data;
    // With a short array, `memcpy` would read past its end.
    if (source.byteLength < bytes) throw new RangeError(`A feed has fewer elements than its shape, [${shape}].`);
    for (const [axis, length] of shape.entries()) this.#lengths[axis] = BigInt(length);
    const tensor = library.allocateTensor(DATA_TYPES[dtype], this.#lengths, shape.length, bytes);
    library.copy(library.tensorData(tensor), source, bytes);
    return tensor;
  }

  read(tensor: Pointer, dtype: DataType): Elements {
    const { library } = this;
    const bytes = library.tensorByteSize(tensor);
    const target = bytes <= STAGED_BYTES ? this.#staging : new Uint8Array(bytes);
    library.copy(target, library.tensorData(tensor), bytes);
    const elements = new ARRAYS[dtype](target.buffer, 0, bytes / ARRAYS[dtype].BYTES_PER_ELEMENT);
    return target === this.#staging ? elements.slice() : elements;
  }

  /** Frees the tensors in the list, and sets their entries to null. */
  release(tensors: BigUint64Array): void {
    for (const tensor of tensors) if (tensor !== 0n) this.library.deleteTensor(tensor);
    tensors.fill(0n);
  }

  #stage(argument: Argument, bytes: number): Uint8Array {
    if (bytes > this.#staging.length) this.#staging = new Uint8Array(bytes);
    const elements = new ARRAYS[argument.dtype](this.#staging.buffer, 0, sizeOf(argument.shape));
    if (argument.copyTo) argument.copyTo(elements);
    else elements.set(argument.data);
    return this.#staging;
  }
}
