// The instructions that the kernels use, grouped and named as in the specification.
// A plain number stands for a constant, in every lane where a vector is wanted.
import { compute, doWhile, emit, type F64, type I32, type Int, mutable, type V128 } from './builder.js';
import { unsigned } from './encoding.js';

export type Vector = V128 | number;

const simd = (opcode: number, ...immediates: number[]): number[] => [0xfd, ...unsigned(opcode), ...immediates];
const threads = (opcode: number, ...immediates: number[]): number[] => [0xfe, opcode, ...immediates];
/** The alignment, as a power of two, and the offset of a memory access. */
const at = (offset: number): number[] => [2, ...unsigned(offset)];
const constant = (lanes: ArrayBufferView): V128 => compute('v128', simd(12, ...new Uint8Array(lanes.buffer)));

function vectorInstructions(splat: (value: number) => V128) {
  const vector = (value: Vector): V128 => (typeof value === 'number' ? splat(value) : value);
  return {
    vector,
    unary: (opcode: number) => (x: V128) => compute('v128', simd(opcode), x),
    binary: (opcode: number) => (a: Vector, b: Vector) => compute('v128', simd(opcode), vector(a), vector(b)),
  };
}

const floats = vectorInstructions((value) => constant(new Float32Array(4).fill(value)));
const doubles = vectorInstructions((value) => constant(new Float64Array(2).fill(value)));
const ints = vectorInstructions((value) => constant(new Int32Array(4).fill(value)));
const shift = (opcode: number) => (x: V128, bits: number) => compute('v128', simd(opcode), x, bits);
const scalar = (opcode: number) => (a: Int, b: Int) => compute('i32', [opcode], a, b);

export const i32 = {
  load: (address: Int, offset = 0): I32 => compute('i32', [0x28, ...at(offset)], address),
  store: (address: Int, value: Int): void => emit([0x36, ...at(0)], address, value),
  select: (condition: I32, ifTrue: Int, ifFalse: Int): I32 => compute('i32', [0x1b], ifTrue, ifFalse, condition),
  eq: scalar(0x46),
  ne: scalar(0x47),
  ltU: scalar(0x49),
  geU: scalar(0x4f),
  add: scalar(0x6a),
  sub: scalar(0x6b),
  mul: scalar(0x6c),
  divU: scalar(0x6e),
  remU: scalar(0x70),
  and: scalar(0x71),
  or: scalar(0x72),
  shl: scalar(0x74),
  shrU: scalar(0x76),
};

export const v128 = {
  load: (address: I32, offset = 0): V128 => compute('v128', simd(0, ...at(offset)), address),
  load32Splat: (address: I32, offset = 0): V128 => compute('v128', simd(9, ...at(offset)), address),
  load32Lane: (address: I32, offset: number, into: V128, lane: number): V128 =>
    compute('v128', simd(86, ...at(offset), lane), address, into),
  store: (address: I32, offset: number, value: V128): void => emit(simd(11, ...at(offset)), address, value),
  store32Lane: (address: I32, offset: number, value: V128, lane: number): void =>
    emit(simd(90, ...at(offset), lane), address, value),
  store64Lane: (address: I32, offset: number, value: V128, lane: number): void =>
    emit(simd(91, ...at(offset), lane), address, value),
  /** Picks 32-bit lanes: 0 to 3 are `a`'s, and 4 to 7 are `b`'s. */
  shuffle: (a: V128, b: V128, lanes: readonly number[]): V128 =>
    compute('v128', simd(13, ...lanes.flatMap((lane) => [0, 1, 2, 3].map((byte) => 4 * lane + byte))), a, b),
  select: (mask: V128, ifSet: V128, ifClear: V128): V128 => compute('v128', simd(82), ifSet, ifClear, mask),
  not: ints.unary(77),
  and: ints.binary(78),
  andNot: ints.binary(79),
  or: ints.binary(80),
  xor: ints.binary(81),
};

export const i32x4 = {
  of: ints.vector,
  ofLanes: (lanes: readonly number[]): V128 => constant(Int32Array.from(lanes)),
  splat: (value: Int): V128 => compute('v128', simd(17), value),
  eq: ints.binary(55),
  ne: ints.binary(56),
  lt: ints.binary(57),
  le: ints.binary(61),
  abs: ints.unary(160),
  neg: ints.unary(161),
  shl: shift(171),
  shrS: shift(172),
  shrU: shift(173),
  add: ints.binary(174),
  sub: ints.binary(177),
  mul: ints.binary(181),
  min: ints.binary(182),
  max: ints.binary(184),
  truncF32x4: ints.unary(248),
  truncF64x2: ints.unary(252),
};

export const f32x4 = {
  of: floats.vector,
  eq: floats.binary(65),
  ne: floats.binary(66),
  lt: floats.binary(67),
  le: floats.binary(69),
  demoteF64x2: floats.unary(94),
  ceil: floats.unary(103),
  floor: floats.unary(104),
  nearest: floats.unary(106),
  abs: floats.unary(224),
  neg: floats.unary(225),
  sqrt: floats.unary(227),
  add: floats.binary(228),
  sub: floats.binary(229),
  mul: floats.binary(230),
  div: floats.binary(231),
  /** `b < a ? b : a`: one machine instruction, which keeps a NaN in `a` only. */
  pmin: floats.binary(234),
  /** `a < b ? b : a`, likewise. */
  pmax: floats.binary(235),
  convertI32x4: floats.unary(250),
};

export const f64x2 = {
  splat: (value: F64): V128 => compute('v128', simd(20), value),
  extractLane: (x: V128, lane: number): F64 => compute('f64', simd(33, lane), x),
  replaceLane: (x: V128, lane: number, value: F64): V128 => compute('v128', simd(34, lane), x, value),
  promoteLowF32x4: doubles.unary(95),
  floor: doubles.unary(117),
  nearest: doubles.unary(148),
  sub: doubles.binary(241),
  mul: doubles.binary(242),
  div: doubles.binary(243),
  convertLowI32x4: doubles.unary(254),
};

const I64_FOR_EVER = [0x42, 0x7f];

/** On 32-bit words. Those that change a word give its earlier value. */
export const atomic = {
  load: (address: Int): I32 => compute('i32', threads(0x10, ...at(0)), address),
  store: (address: Int, value: Int): void => emit(threads(0x17, ...at(0)), address, value),
  sub: (address: Int, value: Int): I32 => compute('i32', threads(0x25, ...at(0)), address, value),
  compareExchange: (address: Int, expected: Int, value: Int): I32 =>
    compute('i32', threads(0x48, ...at(0)), address, expected, value),
  wait: (address: Int, expected: Int): I32 =>
    compute('i32', [...I64_FOR_EVER, ...threads(1, ...at(0))], address, expected),
  fence: (): void => emit(threads(3, 0)),
  notifyAll: (address: Int): I32 => compute('i32', threads(0, ...at(0)), address, -1),
};

/** What every module imports, beside its memory. */
export const HOST_FUNCTIONS = {
  pow: { params: ['f64', 'f64'], result: 'f64' },
  remainder: { params: ['f64', 'f64'], result: 'f64' },
  rejectId: { params: ['i32', 'i32'] },
  hostCall: { params: ['i32'] },
} as const;

const call = (name: keyof typeof HOST_FUNCTIONS): number[] => [0x10, Object.keys(HOST_FUNCTIONS).indexOf(name)];

export const host = {
  pow: (base: F64, exponent: F64): F64 => compute('f64', call('pow'), base, exponent),
  remainder: (a: F64, b: F64): F64 => compute('f64', call('remainder'), a, b),
  /** Throws. */
  rejectId: (id: I32, rowCount: number): void => emit(call('rejectId'), id, rowCount),
  hostCall: (number: number): void => emit(call('hostCall'), number),
};

export function callIndirect(place: I32, first: Int, second: Int, third: Int): void {
  emit([0x11, 0, 0], first, second, third, place);
}

/** The range must not be empty. */
export function forRange(begin: Int, end: Int, body: (index: I32) => void): void {
  const index = mutable(begin);
  doWhile(() => {
    body(index);
    index.set(i32.add(index, 1));
    return i32.ne(index, end);
  });
}
