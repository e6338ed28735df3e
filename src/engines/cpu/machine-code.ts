// The interface through which the engine runs machine code. `x64/host.node.ts` implements it.
import type { FunctionCode } from './ir/code.js';
import type { TargetName } from './target.js';

/** Functions that have been loaded into the process. */
export interface LoadedCode {
  readonly addresses: readonly number[];
  /** Frees the code, which no thread may be running. Calling this again has no effect. */
  free(): void;
}

export interface MachineCodeHost {
  /** The functions will work on `memory`, which must be shared, because only shared memory never moves. */
  load(functions: readonly FunctionCode[], memory: WebAssembly.Memory): LoadedCode;
  /**
   * A view of the same bytes as an unshared buffer, which V8 copies 2 to 14 times as fast. The view does not keep the
   * memory alive. Returns undefined where the runtime has no external buffers, as in Electron.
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
  /** Why this target was chosen, as a clause that can follow "because". */
  readonly reason: string;
  /** Present unless the target is WebAssembly. */
  readonly host?: MachineCodeHost;
}
