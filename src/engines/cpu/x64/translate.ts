// The x86-64 back end. Its code works directly on the WebAssembly memory: it adds the same 32-bit addresses to the
// memory's base address in `r15`. `rax`, `rdx` and the last vector register are temporaries within one op.
import type { FunctionCode, Local, Operand, PortableOp, WideOp } from '../ir/code.js';
import { QUAD } from '../target.js';
import {
  type Address,
  Encoder,
  GENERAL_REGISTERS,
  R15,
  RAX,
  RDX,
  type RegisterOrMemory,
  RSP,
  type VectorOptions,
} from './encoder.js';
import { parameterAddress, slotAddress } from './entry.js';
import { BARE_OPCODES, type VectorMnemonic } from './opcodes.js';
import { allocateRegisters, type Location } from './registers.js';
import { type ExpandedOp, type Selected, selectInstructions } from './select.js';

const MEMORY_START = R15;
const RESERVED: readonly number[] = [RAX, RDX, RSP, MEMORY_START];
const SCALAR_REGISTERS = GENERAL_REGISTERS.filter((register) => !RESERVED.includes(register));
const MASK_REGISTER = 1;

/** The state of one function's translation, with helpers that locate and load operands. */
class Translation {
  readonly lanes: number;
  readonly spareVector: number;
  /** The loops and conditions that are open: where each starts, and the jumps to its end. */
  readonly blocks: { readonly start: number; readonly exits: (() => void)[] }[] = [];
  readonly #locations: ReadonlyMap<Local, Location>;

  constructor(
    readonly code: Encoder,
    { target }: FunctionCode,
    instructions: readonly Selected[],
  ) {
    this.lanes = target.lanes;
    this.spareVector = target.registers;
    const vector = Array.from({ length: target.registers }, (_, register) => register);
    this.#locations = allocateRegisters(instructions, { i32: SCALAR_REGISTERS, vector });
  }

  translate(instruction: Selected): void {
    const { op, result } = instruction;
    const location = result && this.locate(result);
    const spare = result?.type === 'vector' ? this.spareVector : RAX;
    const destination = typeof location === 'number' ? location : spare;
    RULES[op as keyof typeof RULES](this, instruction, destination);
    if (location === undefined || location === destination) return;
    if (result!.type === 'vector') this.vector('vmovupsStore', destination, 0, location);
    else this.code.scalar('movStore', destination, location);
  }

  /** Encodes a vector instruction at the function's width, unless the options give another. */
  vector(name: VectorMnemonic, reg: number, source: number, rm: RegisterOrMemory, options?: Partial<VectorOptions>) {
    this.code.vector(name, reg, source, rm, { lanes: this.lanes, ...options });
  }

  locate(operand: Operand): RegisterOrMemory {
    if (typeof operand === 'number') return this.code.constant([operand | 0]);
    if (operand.words) return this.code.constant(operand.words);
    const location = this.#locations.get(operand)!;
    return 'register' in location ? location.register : slotAddress(location.slot);
  }

  moveTo(register: number, operand: Operand): number {
    const from = this.locate(operand);
    if (from === register) return register;
    if (typeof operand === 'number' || operand.type === 'i32') this.code.scalar('mov', register, from);
    else if (operand.words?.every((word) => word === 0)) this.vector('vxorps', register, register, register);
    else this.vector('vmovups', register, 0, from);
    return register;
  }

  /** The operand's register. If it has none, it is loaded into `spare`. */
  inRegister(operand: Operand, spare = this.spareVector): number {
    const from = this.locate(operand);
    return typeof from === 'number' ? from : this.moveTo(spare, operand);
  }

  addressOf(address: Operand, displacement: number): Address {
    return { base: MEMORY_START, index: this.inRegister(address, RDX), displacement };
  }

  /** `destination = first (name) second`, on the instruction's last two operands. */
  binary(name: VectorMnemonic, destination: number, { operands, load }: Selected, immediate?: number): void {
    const last = operands.at(-1)!;
    const second = load ? this.addressOf(last, load.immediates[0]!) : this.locate(last);
    const broadcasts = load?.op === 'simd.loadSplat';
    this.vector(name, destination, this.inRegister(operands.at(-2)!), second, { immediate, broadcasts });
  }

  compare({ operands: [a, b = 0] }: Selected): void {
    this.code.scalar('cmp', this.inRegister(a!, RAX), this.locate(b));
  }
}

/**
 * A rule leaves its result in the register `destination`. That register may hold an operand, so the rule must read
 * every operand before writing it.
 */
type Rule = (to: Translation, instruction: Selected, destination: number) => void;

const unary =
  (name: VectorMnemonic, immediate?: number): Rule =>
  (to, { operands: [x] }, destination) =>
    to.vector(name, destination, 0, to.locate(x!), { immediate });

const binary =
  (name: VectorMnemonic): Rule =>
  (to, instruction, destination) =>
    to.binary(name, destination, instruction);

const swapped =
  (rule: Rule): Rule =>
  (to, instruction, destination) =>
    rule(to, { ...instruction, operands: instruction.operands.toReversed() }, destination);

const shift =
  (name: VectorMnemonic): Rule =>
  (to, { operands: [x], immediates: [bits] }, destination) =>
    to.vector(name, 0, destination, to.inRegister(x!), { immediate: bits });

/** AVX-512 compares into a mask register, whose bits are then spread over the lanes. */
const comparison =
  (name: VectorMnemonic, predicate?: number): Rule =>
  (to, instruction, destination) => {
    to.binary(name, to.code.usesEvex ? MASK_REGISTER : destination, instruction, predicate);
    if (to.code.usesEvex) to.vector('vpmovm2d', destination, 0, MASK_REGISTER);
  };

const division =
  (resultRegister: number): Rule =>
  (to, { operands: [a, b] }, destination) => {
    to.moveTo(RAX, a!);
    to.moveTo(RDX, 0);
    to.code.scalar('div', 0, to.locate(b!));
    to.code.scalar('mov', destination, resultRegister);
  };

/** `add` and `imul` are commutative, and overwrite their first operand. */
const arithmetic =
  (name: 'add' | 'imul'): Rule =>
  (to, { operands }, destination) => {
    const isInPlace = typeof operands[1] === 'object' && to.locate(operands[1]) === destination;
    const [a, b] = isInPlace ? operands.toReversed() : operands;
    to.moveTo(destination, a!);
    if (name === 'add' && typeof b === 'number') to.code.scalar('addImmediate', 0, destination, b);
    else to.code.scalar(name, destination, to.locate(b!));
  };

function store(to: Translation, { operands: [address, value], immediates }: Selected): void {
  const [offset, count] = immediates as [number, number];
  const [target, register] = [to.addressOf(address!, offset), to.inRegister(value!)];
  if (count <= 2) to.vector(count === 1 ? 'vmovssStore' : 'vmovlpsStore', register, 0, target, { lanes: QUAD });
  else if (Number.isInteger(Math.log2(count))) to.vector('vmovupsStore', register, 0, target, { lanes: count });
  else {
    to.vector('kmovw', MASK_REGISTER, 0, to.locate(2 ** count - 1), { lanes: QUAD });
    to.vector('vmovupsStore', register, 0, target, { mask: MASK_REGISTER });
  }
}

function leaveUnless(to: Translation, instruction: Selected): void {
  to.compare(instruction);
  to.blocks.at(-1)!.exits.push(to.code.jump('equal'));
}

const openBlock = (to: Translation): void => void to.blocks.push({ start: to.code.here, exits: [] });

function closeBlock(to: Translation): void {
  for (const patchJump of to.blocks.pop()!.exits) patchJump();
}

// The immediates of `vcmpps`. Only "not equal" is true of a NaN.
const [EQUAL, LESS, LESS_OR_EQUAL, NOT_EQUAL] = [0, 1, 2, 4];
// The immediates of `vroundps`.
const [TO_NEAREST, DOWN, UP] = [8, 9, 10];

const RULES: Record<Exclude<PortableOp | WideOp, ExpandedOp>, Rule> = {
  parameter: (to, { immediates: [index] }, destination) => to.code.scalar('mov', destination, parameterAddress(index!)),
  copy: (to, { operands: [value] }, destination) => to.moveTo(destination, value!),
  if(to, instruction) {
    openBlock(to);
    leaveUnless(to, instruction);
  },
  else(to) {
    const toEnd = to.code.jump('always');
    closeBlock(to);
    to.blocks.push({ start: to.code.here, exits: [toEnd] });
  },
  endIf: closeBlock,
  loop: openBlock,
  breakUnless: leaveUnless,
  repeatIf(to, instruction) {
    to.compare(instruction);
    to.code.jump('notEqual')(to.blocks.at(-1)!.start);
    closeBlock(to);
  },

  'i32.load': (to, { operands: [address], immediates: [offset] }, destination) =>
    to.code.scalar('mov', destination, to.addressOf(address!, offset!)),
  'i32.ne'(to, instruction, destination) {
    to.compare(instruction);
    to.code.scalar('setne', 0, RAX);
    to.code.scalar('movzxByte', destination, RAX);
  },
  'i32.add': arithmetic('add'),
  'i32.mul': arithmetic('imul'),
  'i32.divU': division(RAX),
  'i32.remU': division(RDX),

  'simd.load': (to, { operands: [address], immediates: [offset, count] }, destination) =>
    to.vector('vmovups', destination, 0, to.addressOf(address!, offset!), { lanes: count! }),
  'simd.loadSplat': (to, { operands: [address], immediates: [offset] }, destination) =>
    to.vector('vbroadcastss', destination, 0, to.addressOf(address!, offset!)),
  'simd.loadLane'(to, { operands: [address, into], immediates: [offset, lane] }, destination) {
    const from = to.addressOf(address!, offset!);
    to.vector('vinsertps', destination, to.inRegister(into!), from, { lanes: QUAD, immediate: lane! << 4 });
  },
  'simd.store': store,
  'simd.storeLane': (to, { operands: [address, value], immediates: [offset, lane] }) =>
    to.vector('vextractps', to.inRegister(value!), 0, to.addressOf(address!, offset!), {
      lanes: QUAD,
      immediate: lane,
    }),
  'simd.prefetch': (to, { operands: [address], immediates: [offset] }) =>
    to.code.scalar('prefetcht0', 0, to.addressOf(address!, offset!)),
  'simd.quad': (to, { operands: [x], immediates: [index] }, destination) =>
    to.vector('vextractf128', to.inRegister(x!), 0, destination, { immediate: index }),
  'simd.withQuad': (to, instruction, destination) =>
    to.binary('vinsertf128', destination, instruction, instruction.immediates[0]),
  'simd.shuffle'(to, instruction, destination) {
    const twoBitsEach = instruction.immediates.reduce((bits, lane, index) => bits | (lane << (2 * index)), 0);
    to.binary('vshufps', destination, instruction, twoBitsEach);
  },
  'simd.and': binary('vandps'),
  'simd.andNot': swapped(binary('vandnps')),
  'simd.or': binary('vorps'),
  'simd.xor': binary('vxorps'),

  'ints.splat'(to, { operands: [value] }, destination) {
    to.vector('vmovd', destination, 0, to.locate(value!), { lanes: QUAD });
    to.vector('vbroadcastss', destination, 0, destination);
  },
  'ints.eq': comparison('vpcmpeqd'),
  'ints.lt': swapped(comparison('vpcmpgtd')),
  'ints.abs': unary('vpabsd'),
  'ints.shl': shift('vpslld'),
  'ints.shrS': shift('vpsrad'),
  'ints.shrU': shift('vpsrld'),
  'ints.add': binary('vpaddd'),
  'ints.sub': binary('vpsubd'),
  'ints.mul': binary('vpmulld'),
  'ints.min': binary('vpminsd'),
  'ints.max': binary('vpmaxsd'),
  'ints.fromFloats': unary('vcvttps2dq'),

  'floats.eq': comparison('vcmpps', EQUAL),
  'floats.ne': comparison('vcmpps', NOT_EQUAL),
  'floats.lt': comparison('vcmpps', LESS),
  'floats.le': comparison('vcmpps', LESS_OR_EQUAL),
  'floats.ceil': unary('vroundps', UP),
  'floats.floor': unary('vroundps', DOWN),
  'floats.nearest': unary('vroundps', TO_NEAREST),
  'floats.sqrt': unary('vsqrtps'),
  'floats.add': binary('vaddps'),
  'floats.sub': binary('vsubps'),
  'floats.mul': binary('vmulps'),
  'floats.div': binary('vdivps'),
  // x86-64's min and max give their second operand if either is NaN, whereas WebAssembly's give their first.
  'floats.pmin': swapped(binary('vminps')),
  'floats.pmax': swapped(binary('vmaxps')),
  'floats.addProduct'(to, instruction, destination) {
    to.binary('vmulps', to.spareVector, instruction);
    to.vector('vaddps', destination, to.spareVector, to.locate(instruction.operands[0]!));
  },
  'floats.fromInts': unary('vcvtdq2ps'),
};

/** Translates functions that share one instruction set. Returns their code, and the offset of each function in it. */
export function translateToX64(functions: readonly FunctionCode[], memoryAddress: bigint) {
  const code = new Encoder(functions.some(({ target }) => target.name === 'avx512'));
  const offsets = functions.map((each) => {
    code.align();
    const offset = code.here;
    const instructions = selectInstructions(each);
    const translation = new Translation(code, each, instructions);
    code.loadAddress(MEMORY_START, memoryAddress);
    for (const instruction of instructions) translation.translate(instruction);
    code.put(...BARE_OPCODES.ret);
    return offset;
  });
  return { offsets, bytes: code.finish() };
}
