// What the engine needs of a platform to run machine code on it. `x64/host.node.ts` provides it.
import type { FunctionCode } from './ir/code.js';
import type { TargetName } from './target.js';

/** Functions that have been loaded into the process. */
export interface LoadedCode {
  readonly addresses: readonly number[];
  /** No thread may be running the code. Calling this again has no effect. */
  free(): void;
}

export interface MachineCodeHost {
  /** The functions will work on `memory`, which must be shared, because only shared memory never moves. */
  load(functions: readonly FunctionCode[], memory: WebAssembly.Memory): LoadedCode;
  /**
   * The same bytes, as a buffer that is not shared, which V8 copies 2 to 14 times as fast. It does not keep the
   * memory alive. Absent where the runtime has no such buffers, as in Electron.
   */
  unshared(elements: ArrayBufferView): ArrayBuffer | undefined;
  /** Calls the loaded function at `address`. */
  call(first: number, second: number, third: number, fourth: number, address: number): void;
  /** The source of an expression that gives a worker thread its own `call`. */
  readonly callSource: string;
}

/** The target that the engine uses on this machine. */
export interface TargetChoice {
  readonly target: TargetName;
  /** Why that is the target, as a clause. */
  readonly reason: string;
  /** Present unless the target is WebAssembly. */
  readonly host?: MachineCodeHost;
}
