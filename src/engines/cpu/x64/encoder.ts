// Encodes x86-64 instructions in three formats: legacy with a REX prefix, VEX for AVX2, and EVEX for AVX-512.
// They are defined in volume 2, chapter 2 of Intel's Software Developer's Manual.
import { QUAD } from '../target.js';
import { SCALAR_OPCODES, type ScalarMnemonic, VECTOR_OPCODES, type VectorMnemonic } from './opcodes.js';

/** The general-purpose registers, by their numbers. */
export const GENERAL_REGISTERS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] as const;
export const [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15] = GENERAL_REGISTERS;

/** `[base + index + displacement]`. */
export interface Address {
  readonly base: number;
  readonly index?: number;
  readonly displacement: number;
}

/** One of the constants that follow the code. */
interface PoolEntry {
  readonly constant: number;
}

/** The "r/m" operand of an instruction: a register's number, or memory. */
export type RegisterOrMemory = number | Address | PoolEntry;

export interface VectorOptions {
  /** The width of the instruction's registers, in 32-bit lanes. */
  readonly lanes: number;
  readonly immediate?: number | undefined;
  /** The mask register that selects the lanes to write. EVEX only. */
  readonly mask?: number;
  /** The memory operand is one element, which fills every lane. EVEX only. */
  readonly broadcasts?: boolean;
}

const CONDITIONS = { always: [0xe9], equal: [0x0f, 0x84], notEqual: [0x0f, 0x85] } as const;

type Condition = keyof typeof CONDITIONS;

const WORD_BYTES = 4;
// Each constant fills a cache line, which is also the widest vector.
const LINE_BYTES = 64;
const BREAKPOINT = 0xcc;
// The "mod" field of the ModR/M byte, and the values of its "r/m" field that do not name a base register.
const [SHORT_DISPLACEMENT, LONG_DISPLACEMENT, REGISTER] = [0x40, 0x80, 0xc0];
const [SIB_FOLLOWS, RELATIVE_TO_NEXT_INSTRUCTION] = [4, 5];
const NO_INDEX = RSP;

const bit = (register: number, index: number): number => (register >> index) & 1;

/** The prefix's R, X and B, which extend the register numbers of the ModR/M and SIB bytes beyond three bits. */
function extensionBits(reg: number, rm: RegisterOrMemory): number {
  const r = bit(reg, 3) << 2;
  if (typeof rm === 'number') return r | (bit(rm, 4) << 1) | bit(rm, 3);
  return 'constant' in rm ? r : r | (bit(rm.index ?? 0, 3) << 1) | bit(rm.base, 3);
}

export class Encoder {
  readonly #bytes: number[] = [];
  readonly #pool = new Map<string, PoolEntry & { readonly words: readonly number[] }>();
  /**
   * For each use of a constant: the offset of its displacement, and the end of the instruction, to which that is
   * relative.
   */
  readonly #poolUses: { readonly at: number; readonly from: number; readonly constant: number }[] = [];

  constructor(readonly usesEvex: boolean) {}

  /** The offset of the next byte. */
  get here(): number {
    return this.#bytes.length;
  }

  put(...bytes: readonly number[]): void {
    for (const byte of bytes) this.#bytes.push(byte & 0xff);
  }

  /** Pads to the start of a cache line, with bytes that trap if they are run. */
  align(): void {
    while (this.here % LINE_BYTES !== 0) this.put(BREAKPOINT);
  }

  /** A constant vector, in which `words` repeat. */
  constant(words: readonly number[]): PoolEntry {
    const key = words.join();
    if (!this.#pool.has(key)) this.#pool.set(key, { constant: this.#pool.size, words });
    return this.#pool.get(key)!;
  }

  /**
   * Encodes an instruction on 32-bit operands, or on 64-bit ones if the mnemonic ends in 64. `reg` is ignored if an
   * opcode extension takes its field.
   */
  scalar(mnemonic: ScalarMnemonic, reg: number, rm: RegisterOrMemory, immediate?: number): void {
    const { opcode, extension = reg, isWide = false } = SCALAR_OPCODES[mnemonic];
    const rex = (Number(isWide) << 3) | extensionBits(extension, rm);
    if (rex !== 0) this.put(0x40 | rex);
    this.put(...opcode);
    this.#operands(extension, rm, 1, immediate === undefined ? 0 : WORD_BYTES);
    if (immediate !== undefined) this.#word(immediate);
  }

  /** `reg`, `source` and `rm` are the operands in the fields "reg", "vvvv" and "r/m". Pass 0 for an unused one. */
  vector(mnemonic: VectorMnemonic, reg: number, source: number, rm: RegisterOrMemory, options: VectorOptions): void {
    const { map, prefix, opcode, extension = reg, memoryBytes, isVexOnly } = VECTOR_OPCODES[mnemonic];
    const { lanes, immediate, mask = 0, broadcasts = false } = options;
    // Both formats store the bits of register numbers inverted.
    const first = ((~extensionBits(extension, rm) & 7) << 5) | map;
    const second = ((~source & 15) << 3) | prefix;
    const length = Math.log2(lanes / QUAD);
    let displacementUnit = 1;
    if (this.usesEvex && !isVexOnly) {
      const third = (length << 5) | (Number(broadcasts) << 4) | (bit(~source, 4) << 3) | mask;
      this.put(0x62, first | (bit(~extension, 4) << 4), second | 4, third, opcode);
      displacementUnit = broadcasts ? WORD_BYTES : (memoryBytes ?? lanes * WORD_BYTES);
    } else this.put(0xc4, first, second | (length << 2), opcode);
    this.#operands(extension, rm, displacementUnit, immediate === undefined ? 0 : 1);
    if (immediate !== undefined) this.put(immediate);
  }

  /** `mov register, value` with all 64 bits. */
  loadAddress(register: number, value: bigint): void {
    this.put(0x48 | bit(register, 3), 0xb8 | (register & 7), ...new Uint8Array(BigUint64Array.of(value).buffer));
  }

  /** Returns a function that sets the jump's destination, which by default is the next instruction to be written. */
  jump(condition: Condition): (destination?: number) => void {
    this.put(...CONDITIONS[condition]);
    this.#word(0);
    const from = this.here;
    return (destination = this.here) => this.#word(destination - from, from - WORD_BYTES);
  }

  /** The code, followed by its constants. It runs at any address that starts a cache line. */
  finish(): Uint8Array {
    this.align();
    const start = this.here;
    for (const { words } of this.#pool.values()) {
      for (let lane = 0; lane < LINE_BYTES / WORD_BYTES; lane++) this.#word(words[lane % words.length]!);
    }
    for (const { at, from, constant } of this.#poolUses) this.#word(start + constant * LINE_BYTES - from, at);
    return Uint8Array.from(this.#bytes);
  }

  #word(value: number, at = this.here): void {
    for (let byte = 0; byte < WORD_BYTES; byte++) this.#bytes[at + byte] = (value >> (8 * byte)) & 0xff;
  }

  /** The ModR/M byte and what follows it. EVEX counts a one-byte displacement in units of the operand's size. */
  #operands(reg: number, rm: RegisterOrMemory, displacementUnit: number, immediateBytes: number): void {
    const regField = (reg & 7) << 3;
    if (typeof rm === 'number') {
      this.put(REGISTER | regField | (rm & 7));
    } else if ('constant' in rm) {
      this.put(regField | RELATIVE_TO_NEXT_INSTRUCTION);
      this.#poolUses.push({ at: this.here, from: this.here + WORD_BYTES + immediateBytes, constant: rm.constant });
      this.#word(0);
    } else {
      const units = rm.displacement / displacementUnit;
      const isShort = Number.isInteger(units) && units >= -128 && units < 128;
      const sib = (((rm.index ?? NO_INDEX) & 7) << 3) | (rm.base & 7);
      this.put((isShort ? SHORT_DISPLACEMENT : LONG_DISPLACEMENT) | regField | SIB_FOLLOWS, sib);
      if (isShort) this.put(units);
      else this.#word(rm.displacement);
    }
  }
}
