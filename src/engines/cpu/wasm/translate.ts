// The WebAssembly back end. Every value gets a local of its own, which V8's optimizing compiler folds away.
import { bytesOf } from '../../../runtime/value.js';
import { type FunctionCode, type Local, PARAMETER_COUNT, type PortableOp, type WasmOnlyOp } from '../ir/code.js';
import { QUAD } from '../target.js';
import { END, type FunctionBody, HOST_FUNCTIONS, signed, unsigned } from './module.js';

type Bytes = readonly number[];

const [BLOCK, LOOP, IF, ELSE, BRANCH_IF, RETURN, CALL, CALL_INDIRECT] = [2, 3, 4, 5, 0x0d, 0x0f, 0x10, 0x11];
const [LOCAL_GET, LOCAL_SET, I32_CONST, I64_CONST, F64_CONST, I32_IS_ZERO] = [0x20, 0x21, 0x41, 0x42, 0x44, 0x45];
const NO_RESULT = 0x40;
const NO_TIMEOUT = [I64_CONST, ...signed(-1)];

const simd = (opcode: number, ...immediates: number[]): Bytes => [0xfd, ...unsigned(opcode), ...immediates];
const atomic = (opcode: number): Bytes => [0xfe, opcode, ...at(0)];
/** The alignment of a memory access, as a power of two, followed by its offset. */
const at = (offset: number): Bytes => [2, ...unsigned(offset)];
const shift = (opcode: number) => (bits: number) => [I32_CONST, bits, ...simd(opcode)];
const call = (name: keyof typeof HOST_FUNCTIONS): Bytes => [CALL, Object.keys(HOST_FUNCTIONS).indexOf(name)];
const storeLane = (offset: number, lane: number): Bytes => simd(90, ...at(offset), lane);

/** The bytes that follow those which push an instruction's operands. A function takes the instruction's immediates. */
const ENCODINGS: Record<PortableOp | WasmOnlyOp, Bytes | ((...immediates: number[]) => Bytes)> = {
  parameter: (index) => [LOCAL_GET, index],
  copy: [],
  if: [IF, NO_RESULT],
  else: [ELSE],
  endIf: [END],
  // Within a loop, branch 0 repeats it, and branch 1 leaves it.
  loop: [BLOCK, NO_RESULT, LOOP, NO_RESULT],
  breakUnless: [I32_IS_ZERO, BRANCH_IF, 1],
  repeatIf: [BRANCH_IF, 0, END, END],
  return: [RETURN],
  callIndirect: [CALL_INDIRECT, 0, 0],

  'i32.load': (offset) => [0x28, ...at(offset)],
  'i32.store': [0x36, ...at(0)],
  'i32.select': [0x1b],
  'i32.eq': [0x46],
  'i32.ne': [0x47],
  'i32.geU': [0x4f],
  'i32.add': [0x6a],
  'i32.sub': [0x6b],
  'i32.mul': [0x6c],
  'i32.divU': [0x6e],
  'i32.remU': [0x70],
  'i32.and': [0x71],
  'i32.or': [0x72],
  'i32.shl': [0x74],
  'i32.shrU': [0x76],

  'simd.load': (offset) => simd(0, ...at(offset)),
  'simd.loadSplat': (offset) => simd(9, ...at(offset)),
  'simd.loadLane': (offset, lane) => simd(86, ...at(offset), lane),
  'simd.store': (offset, count) => {
    if (count === 1) return storeLane(offset, 0);
    return count === 2 ? simd(91, ...at(offset), 0) : simd(11, ...at(offset));
  },
  'simd.storeLane': storeLane,
  // WebAssembly shuffles bytes, and numbers those of the second operand from 16.
  'simd.shuffle': (...lanes) =>
    simd(13, ...lanes.flatMap((lane, index) => [0, 1, 2, 3].map((byte) => (index < 2 ? 0 : 16) + 4 * lane + byte))),
  'simd.not': simd(77),
  'simd.and': simd(78),
  'simd.andNot': simd(79),
  'simd.or': simd(80),
  'simd.xor': simd(81),
  'simd.select': simd(82),

  'ints.splat': simd(17),
  'ints.eq': simd(55),
  'ints.ne': simd(56),
  'ints.lt': simd(57),
  'ints.le': simd(61),
  'ints.abs': simd(160),
  'ints.neg': simd(161),
  'ints.shl': shift(171),
  'ints.shrS': shift(172),
  'ints.shrU': shift(173),
  'ints.add': simd(174),
  'ints.sub': simd(177),
  'ints.mul': simd(181),
  'ints.min': simd(182),
  'ints.max': simd(184),
  'ints.fromFloats': simd(248),
  'ints.fromDoubles': simd(252),

  'floats.eq': simd(65),
  'floats.ne': simd(66),
  'floats.lt': simd(67),
  'floats.le': simd(69),
  'floats.fromDoubles': simd(94),
  'floats.ceil': simd(103),
  'floats.floor': simd(104),
  'floats.nearest': simd(106),
  'floats.abs': simd(224),
  'floats.neg': simd(225),
  'floats.sqrt': simd(227),
  'floats.add': simd(228),
  'floats.sub': simd(229),
  'floats.mul': simd(230),
  'floats.div': simd(231),
  'floats.pmin': simd(234),
  'floats.pmax': simd(235),
  'floats.addProduct': [...simd(230), ...simd(228)],
  'floats.fromInts': simd(250),

  'doubles.splat': simd(20),
  'doubles.lane': (lane) => simd(33, lane),
  'doubles.withLane': (lane) => simd(34, lane),
  'doubles.fromFloats': simd(95),
  'doubles.floor': simd(117),
  'doubles.nearest': simd(148),
  'doubles.sub': simd(241),
  'doubles.mul': simd(242),
  'doubles.div': simd(243),
  'doubles.fromInts': simd(254),

  'atomic.notify': atomic(0),
  'atomic.wait': [...NO_TIMEOUT, ...atomic(1)],
  'atomic.fence': [0xfe, 3, 0],
  'atomic.load': atomic(0x10),
  'atomic.store': atomic(0x17),
  'atomic.sub': atomic(0x25),
  'atomic.compareExchange': atomic(0x48),

  'host.pow': call('pow'),
  'host.remainder': call('remainder'),
  'host.rejectId': call('rejectId'),
  'host.hostCall': call('hostCall'),
  'host.microseconds': call('microseconds'),
  // A float64 holds the 48 bits of an address exactly.
  'host.machineCode': (address) => [F64_CONST, ...bytesOf(Float64Array.of(address)), ...call('machineCode')],
};

function constantOf(words: readonly number[]): Bytes {
  return simd(12, ...bytesOf(Int32Array.from({ length: QUAD }, (_, lane) => words[lane % words.length]!)));
}

export function translateToWasm({ instructions }: FunctionCode): FunctionBody {
  const indices = new Map<Local, Bytes>();
  const code: number[] = [];
  for (const { op, result, operands, immediates } of instructions) {
    for (const operand of operands) {
      if (typeof operand === 'number') code.push(I32_CONST, ...signed(operand));
      else if (operand.words) code.push(...constantOf(operand.words));
      else code.push(LOCAL_GET, ...indices.get(operand)!);
    }
    const encoding = ENCODINGS[op as keyof typeof ENCODINGS];
    code.push(...(typeof encoding === 'function' ? encoding(...immediates) : encoding));
    if (!result) continue;
    if (!indices.has(result)) indices.set(result, unsigned(PARAMETER_COUNT + indices.size));
    code.push(LOCAL_SET, ...indices.get(result)!);
  }
  return { locals: Array.from(indices.keys(), ({ type }) => type), code };
}
