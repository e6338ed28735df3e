import type { I32 } from '../ir/builder.js';
import type { Target } from '../target.js';

/** The part of a kernel's units that one call does. It is never empty. */
export interface Share {
  readonly begin: I32;
  readonly end: I32;
  /** The number of the thread that makes the call, from 0. */
  readonly thread: I32;
}

/** Code for exact shapes and strides. Only its tensors' addresses are given when it runs, so steps can share it. */
export interface Kernel {
  readonly name: string;
  /**
   * Everything that the code depends on: kernels with the same name and spec are identical. It must be serializable as
   * JSON.
   */
  readonly spec: unknown;
  readonly target: Target;
  /** How many parts the work falls into. They write different elements, so any thread may do any of them. */
  readonly units: number;
  /** A rough cost, which decides whether the work is worth sharing. */
  readonly cycles: number;
  emit(addresses: readonly I32[], share: Share): void;
}
