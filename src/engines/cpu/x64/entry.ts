// The functions that JavaScript calls: the entry to every kernel, and two that ask the processor what it supports. Only
// this file depends on the system's calling convention.
import { QUAD } from '../target.js';
import {
  type Address,
  Encoder,
  R8,
  R9,
  R10,
  R11,
  R12,
  R13,
  R14,
  R15,
  RAX,
  RBP,
  RBX,
  RCX,
  RDI,
  RDX,
  type RegisterOrMemory,
  RSI,
  RSP,
} from './encoder.js';
import { BARE_OPCODES } from './opcodes.js';

interface CallingConvention {
  /** The registers of the first four integer arguments. */
  readonly arguments: readonly [number, number, number, number];
  readonly fifthArgument: RegisterOrMemory;
  /** The callee-saved registers. */
  readonly saved: readonly number[];
  readonly savedVectors: readonly number[];
  /** Whether a function must touch the pages of a large frame in order, for the stack to grow. */
  readonly probesStack: boolean;
}

export const SYSTEM_V: CallingConvention = {
  arguments: [RDI, RSI, RDX, RCX],
  fifthArgument: R8,
  saved: [RBX, RBP, R12, R13, R14, R15],
  savedVectors: [],
  probesStack: false,
};

export const WINDOWS: CallingConvention = {
  arguments: [RCX, RDX, R8, R9],
  // The fifth argument lies above the return address and the shadow space for the first four.
  fifthArgument: { base: RSP, displacement: 40 },
  saved: [RBX, RBP, RSI, RDI, R12, R13, R14, R15],
  savedVectors: [6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
  probesStack: true,
};

// The entry sets up one stack frame for whichever kernel it calls, so kernels need no prologue. These are offsets in
// the frame.
const FRAME = { callerStack: 0, parameters: 8, savedVectors: 64, slots: 256, end: 2 ** 15 } as const;
const SLOT_BYTES = 64;
const PAGE_BYTES = 4096;
const RETURN_ADDRESS_BYTES = 8;

const inFrame = (displacement: number): Address => ({ base: RSP, displacement });

/** Where a kernel finds one of its parameters. */
export const parameterAddress = (index: number): Address =>
  inFrame(RETURN_ADDRESS_BYTES + FRAME.parameters + 4 * index);

/**
 * Where a kernel spills a value that has no register. Under the limits on fusion, a kernel uses at most half of the
 * slots.
 */
export function slotAddress(slot: number): Address {
  const offset = FRAME.slots + slot * SLOT_BYTES;
  if (offset >= FRAME.end)
    throw new RangeError('A kernel holds more values at once than its stack frame has room for.');
  return inFrame(RETURN_ADDRESS_BYTES + offset);
}

/** `void (int32, int32, int32, int32, void *kernel)`. The kernel may change any register but `rsp`. */
function writeEntry(code: Encoder, convention: CallingConvention): void {
  const { arguments: given, fifthArgument, saved, savedVectors, probesStack } = convention;
  const moveSavedVectors = (mnemonic: 'vmovups' | 'vmovupsStore') => {
    for (const [index, register] of savedVectors.entries()) {
      code.vector(mnemonic, register, 0, inFrame(FRAME.savedVectors + 16 * index), { lanes: QUAD });
    }
  };
  code.scalar('mov64', R10, fifthArgument);
  for (const register of saved) code.scalar('push', 0, register);
  for (let depth = PAGE_BYTES; probesStack && depth <= FRAME.end + PAGE_BYTES; depth += PAGE_BYTES) {
    code.scalar('mov', RAX, inFrame(-depth));
  }
  code.scalar('mov64', RAX, RSP);
  code.scalar('addImmediate64', 0, RSP, -FRAME.end);
  code.scalar('andImmediate64', 0, RSP, -SLOT_BYTES);
  code.scalar('movStore64', RAX, inFrame(FRAME.callerStack));
  for (const [index, register] of given.entries()) {
    code.scalar('movStore', register, inFrame(FRAME.parameters + 4 * index));
  }
  moveSavedVectors('vmovupsStore');

  code.scalar('call', 0, R10);

  // The caller's SSE instructions would be slow while the upper halves of the vector registers are in use.
  code.put(...BARE_OPCODES.vzeroupper);
  moveSavedVectors('vmovups');
  code.scalar('mov64', RSP, inFrame(FRAME.callerStack));
  for (const register of saved.toReversed()) code.scalar('pop', 0, register);
}

/** `void (int32 leaf, uint32 results[4])`. The results are `eax`, `ebx`, `ecx` and `edx` after the instruction. */
function writeQuery(code: Encoder, { arguments: [leaf, results] }: CallingConvention, query: readonly number[]): void {
  code.scalar('mov64', R10, results);
  code.scalar('mov64', R11, RBX);
  code.scalar('mov', RAX, leaf);
  code.scalar('movImmediate', 0, RCX, 0);
  code.put(...query);
  for (const [index, register] of [RAX, RBX, RCX, RDX].entries()) {
    code.scalar('movStore', register, { base: R10, displacement: 4 * index });
  }
  code.scalar('mov64', RBX, R11);
}

/** The code of the three functions, and the offset of each in it. */
export function assembleEntries(convention: CallingConvention) {
  const code = new Encoder(false);
  function add(write: () => void): number {
    code.align();
    const offset = code.here;
    write();
    code.put(...BARE_OPCODES.ret);
    return offset;
  }
  const offsets = {
    entry: add(() => writeEntry(code, convention)),
    cpuid: add(() => writeQuery(code, convention, BARE_OPCODES.cpuid)),
    xgetbv: add(() => writeQuery(code, convention, BARE_OPCODES.xgetbv)),
  };
  return { offsets, bytes: code.finish() };
}
