// An engine's memory. It holds the variables, each program's records and constants, and one scratch space that all
// programs share.
import { ResourceExhaustedError } from '../../runtime/errors.js';
import type { DType, TensorData } from '../../runtime/value.js';
import { Allocator, type Block } from './allocator.js';
import { ELEMENT_BYTES } from './kernels/cursor.js';
import type { MachineCodeHost } from './machine-code.js';
import { CONTROL_BYTES } from './threads/protocol.js';
import { MOST_PAGES, PAGE_BYTES } from './wasm/module.js';

const MOST_BYTES = MOST_PAGES * PAGE_BYTES;
// The most that `#ballast` grows to. This is several times the amount that triggers a garbage collection.
const MOST_BALLAST_BYTES = 2 ** 28;
// A buffer this large gets fresh pages from the system, so the allocator does not touch them to clear them.
const BALLAST_STEP_BYTES = 2 ** 23;
const LARGE_COPY_ELEMENTS = 2 ** 16;

function tooLarge(bytes: number, reason: string, cause?: unknown): ResourceExhaustedError {
  return new ResourceExhaustedError(
    `This model and batch need ${(bytes / 2 ** 30).toFixed(2)} GiB of memory, but ${reason}. ` +
      `Use a smaller batch or model, or engine: 'native'.`,
    { cause },
  );
}

/** Throws if no heap can hold this many bytes. */
export function checkAddressable(bytes: number): void {
  if (bytes > MOST_BYTES) throw tooLarge(bytes, 'the cpu engine can address only 4 GiB');
}

/**
 * Falls back to unshared memory where shared memory is refused. iOS refuses it, because its maximum size must be
 * reserved at once.
 */
function createMemory(wantsShared: boolean): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory(wantsShared ? { initial: 1, maximum: MOST_PAGES, shared: true } : { initial: 1 });
  } catch (cause) {
    if (wantsShared) return createMemory(false);
    throw new ResourceExhaustedError(
      'The system refused the address space for the memory of the cpu engine. Each engine reserves 10 GiB of addresses, ' +
        'of which it uses only what it needs. Raise `ulimit -v`, dispose of the estimators, sessions and predictors ' +
        'that are no longer in use, or start Node.js with --disable-wasm-trap-handler, which reserves far less.',
      { cause },
    );
  }
}

export class Heap {
  readonly memory: WebAssembly.Memory;
  readonly isShared: boolean;
  /**
   * Changes when the memory grows or the scratch space moves. Scratch addresses and typed arrays from before are then
   * stale.
   */
  version = 0;
  floats: Float32Array;
  ints: Int32Array;
  readonly #host: MachineCodeHost | undefined;
  readonly #allocator = new Allocator();
  /**
   * V8 does not count shared memory as memory pressure, so unreachable engines would pile up uncollected. It does count
   * these buffers, whose pages are never touched and so take no physical memory.
   */
  readonly #ballast: ArrayBuffer[] = [];
  #scratch: Block;
  #scratchBytes = 0;

  constructor(wantsShared: boolean, host?: MachineCodeHost) {
    this.#host = host;
    this.memory = createMemory(wantsShared);
    this.isShared = !(this.memory.buffer instanceof ArrayBuffer);
    this.floats = new Float32Array(this.memory.buffer);
    this.ints = new Int32Array(this.memory.buffer);
    this.allocate(CONTROL_BYTES);
    this.#scratch = this.allocate(0);
  }

  get scratchStart(): number {
    return this.#scratch.start;
  }

  /** The block is not cleared. */
  allocate(bytes: number): Block {
    const block = this.#allocator.allocate(bytes);
    try {
      this.#growTo(this.#allocator.top);
    } catch (error) {
      this.#allocator.free(block);
      throw error;
    }
    return block;
  }

  free(block: Block): void {
    this.#allocator.free(block);
  }

  /** Grows the scratch space to `bytes`. It keeps its contents, which are the last run's results. */
  reserveScratch(bytes: number): void {
    const old = this.#scratch;
    if (bytes <= this.#scratchBytes) return;
    // The old block is freed first, so that it can grow in place. If the larger block is refused, the old size still
    // fits.
    this.free(old);
    try {
      this.#scratch = this.allocate(bytes);
      this.#scratchBytes = bytes;
    } catch (error) {
      this.#scratch = this.allocate(this.#scratchBytes);
      throw error;
    } finally {
      const from = old.start / ELEMENT_BYTES;
      this.ints.copyWithin(this.#scratch.start / ELEMENT_BYTES, from, from + old.bytes / ELEMENT_BYTES);
      this.version++;
    }
  }

  /** A view of the elements, not a copy. A bool is stored as 0 or -1. */
  elements(address: number, size: number, dtype: DType): Float32Array | Int32Array {
    const start = address / ELEMENT_BYTES;
    return (dtype === 'float32' ? this.floats : this.ints).subarray(start, start + size);
  }

  /** Like `elements`, but the view is faster to copy to and from, and takes a few microseconds to make. */
  elementsToCopy(address: number, size: number, dtype: DType): Float32Array | Int32Array {
    const elements = this.elements(address, size, dtype);
    const buffer = this.isShared && size > 0 && this.#host?.unshared(elements);
    return buffer ? new (dtype === 'float32' ? Float32Array : Int32Array)(buffer) : elements;
  }

  write(address: number, dtype: DType, data: TensorData): void {
    const target = this.#elementsToCopyOnce(address, data.length, dtype);
    if (dtype === 'bool') for (let index = 0; index < data.length; index++) target[index] = data[index] ? -1 : 0;
    else target.set(data);
  }

  read(address: number, size: number, dtype: DType): TensorData {
    const elements = this.#elementsToCopyOnce(address, size, dtype);
    return dtype === 'bool' ? new Uint8Array(elements).map((mask) => mask & 1) : elements.slice();
  }

  readScalar(address: number, dtype: DType): number {
    const index = address / ELEMENT_BYTES;
    if (dtype === 'float32') return this.floats[index]!;
    return dtype === 'bool' ? this.ints[index]! & 1 : this.ints[index]!;
  }

  #elementsToCopyOnce(address: number, size: number, dtype: DType): Float32Array | Int32Array {
    return size < LARGE_COPY_ELEMENTS ? this.elements(address, size, dtype) : this.elementsToCopy(address, size, dtype);
  }

  #growTo(bytes: number): void {
    const missing = bytes - this.ints.byteLength;
    if (missing <= 0) return;
    checkAddressable(bytes);
    try {
      if (this.isShared) this.#growBallastTo(Math.min(bytes, MOST_BALLAST_BYTES));
      this.memory.grow(Math.ceil(missing / PAGE_BYTES));
    } catch (cause) {
      throw tooLarge(bytes, 'the system refused that much', cause);
    }
    this.floats = new Float32Array(this.memory.buffer);
    this.ints = new Int32Array(this.memory.buffer);
    this.version++;
  }

  #growBallastTo(bytes: number): void {
    while ((this.#ballast.length + 1) * BALLAST_STEP_BYTES <= bytes)
      this.#ballast.push(new ArrayBuffer(BALLAST_STEP_BYTES));
  }
}
