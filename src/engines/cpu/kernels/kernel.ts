import type { I32 } from '../ir/builder.js';
import type { Target } from '../target.js';

/** The range of a kernel's units that one call computes. It is never empty. */
export interface Share {
  readonly begin: I32;
  readonly end: I32;
  /** The number of the thread that makes the call, from 0. */
  readonly thread: I32;
}

/**
 * Code that is specialized to exact shapes and strides. It takes its tensors' addresses at run time, so several steps
 * can use it.
 */
export interface Kernel {
  readonly name: string;
  /**
   * Everything that the code depends on: kernels with the same name and spec are identical. It must be serializable as
   * JSON.
   */
  readonly spec: unknown;
  readonly target: Target;
  /**
   * The number of parts that the work divides into. Parts write different elements, so any thread may compute any part.
   */
  readonly units: number;
  /** A rough cost, which decides whether the work is worth sharing. */
  readonly cycles: number;
  emit(addresses: readonly I32[], share: Share): void;
}
