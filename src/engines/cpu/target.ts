// The instruction sets that kernels are generated for. A target decides how work is tiled and never the order of a
// sum, so every target gives the same bits.

export type TargetName = 'avx512' | 'avx2' | 'wasm';

export interface Target {
  readonly name: TargetName;
  /** How many elements a vector holds. */
  readonly lanes: number;
  /** How many vector registers a kernel can keep values in. The back end, or V8, reserves one more. */
  readonly registers: number;
  /** A kernel that takes fewer cycles than this in WebAssembly is not compiled to machine code. */
  readonly leastCycles: number;
}

/** The lanes of a 128-bit vector. Wider vectors consist of several such quads. */
export const QUAD = 4;

// A call into machine code costs about 150 cycles, which wider vectors recover only on more work than this.
const CYCLES_TO_REPAY_CALL = 300;

export const TARGETS = {
  avx512: { name: 'avx512', lanes: 16, registers: 31, leastCycles: CYCLES_TO_REPAY_CALL },
  avx2: { name: 'avx2', lanes: 8, registers: 15, leastCycles: CYCLES_TO_REPAY_CALL },
  wasm: { name: 'wasm', lanes: QUAD, registers: 15, leastCycles: 0 },
} as const satisfies Record<TargetName, Target>;

export const TARGET_LABELS: Readonly<Record<TargetName, string>> = {
  avx512: 'AVX-512',
  avx2: 'AVX2',
  wasm: 'WebAssembly',
};

/** What the choice of one kernel's target depends on. */
export interface Work {
  /** The length of the axis along which the kernel's vectors lie. */
  readonly runLength: number;
  /** The kernel's approximate cost in WebAssembly. */
  readonly wasmCycles: number;
}

/** The target for one kernel: WebAssembly if it is tiny, and otherwise the narrowest vectors that cover a run. */
export function targetFor(widest: Target, { runLength, wasmCycles }: Work): Target {
  if (wasmCycles < widest.leastCycles) return TARGETS.wasm;
  const covering = 2 ** Math.ceil(Math.log2(Math.max(runLength, QUAD)));
  return { ...widest, lanes: Math.min(widest.lanes, covering) };
}
