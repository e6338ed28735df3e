// Detects the widest usable vectors. The processor must have them, and the system must save their registers on a
// context switch.
import type { TargetName } from '../target.js';

/** `eax`, `ebx`, `ecx` and `edx`. */
type Registers = ArrayLike<number>;

export interface Processor {
  cpuid(leaf: number): Registers;
  xgetbv(): Registers;
  /** macOS saves the AVX-512 registers only once a thread has used them, so `xgetbv` does not show that it would. */
  savesAvx512OnDemand(): boolean;
}

const [EAX, EBX, ECX] = [0, 1, 2];
const [BASIC_FEATURES, EXTENDED_FEATURES] = [1, 7];
// Bits of the basic features in `ecx`, of the extended ones in `ebx`, and of the register states that the system saves.
const [OSXSAVE, AVX] = [27, 28];
const [AVX2, AVX512F, AVX512DQ, AVX512VL] = [5, 16, 17, 31];
const STATES = { avx: [1, 2], avx512: [5, 6, 7] };

const hasAll = (word: number | undefined, bits: readonly number[]): boolean => bits.every((bit) => (word! >>> bit) & 1);

export function widestTarget({ cpuid, xgetbv, savesAvx512OnDemand }: Processor): TargetName {
  // Without OSXSAVE, `xgetbv` is itself an illegal instruction.
  if (cpuid(0)[EAX]! < EXTENDED_FEATURES || !hasAll(cpuid(BASIC_FEATURES)[ECX], [OSXSAVE, AVX])) return 'wasm';
  const [features, saved] = [cpuid(EXTENDED_FEATURES)[EBX], xgetbv()[EAX]];
  if (!hasAll(features, [AVX2]) || !hasAll(saved, STATES.avx)) return 'wasm';
  const hasAvx512 = hasAll(features, [AVX512F, AVX512DQ, AVX512VL]);
  return hasAvx512 && (hasAll(saved, STATES.avx512) || savesAvx512OnDemand()) ? 'avx512' : 'avx2';
}
