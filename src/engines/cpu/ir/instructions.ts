// The instructions that kernels are written in. Each means the same as WebAssembly's instruction of that name, on
// vectors of the target's width. A number in place of a vector stands for that constant in every lane.
import { compute, doWhile, emit, type F64, type I32, type Int, type Mutable, mutable, type Vector } from './builder.js';
import type { Op } from './code.js';

export type VectorLike = Vector | number;

const constant = (words: readonly number[]): Vector => ({ type: 'vector', words });

/** `Lanes` is the typed array that converts a constant to its bits. */
function instructionsOn(Lanes: Float32ArrayConstructor | Float64ArrayConstructor | Int32ArrayConstructor) {
  const lane = new Lanes(1);
  const words = new Int32Array(lane.buffer);
  function of(value: VectorLike): Vector {
    if (typeof value !== 'number') return value;
    lane[0] = value;
    return constant(Array.from(words));
  }
  return {
    of,
    unary: (op: Op) => (x: Vector) => compute('vector', op, [x]),
    binary: (op: Op) => (a: VectorLike, b: VectorLike) => compute('vector', op, [of(a), of(b)]),
  };
}

const onFloats = instructionsOn(Float32Array);
const onDoubles = instructionsOn(Float64Array);
const onInts = instructionsOn(Int32Array);
const shift = (op: Op) => (x: Vector, bits: number) => compute('vector', op, [x], [bits]);
const scalar = (op: Op) => (a: Int, b: Int) => compute('i32', op, [a, b]);

export const i32 = {
  load: (address: Int, offset = 0): I32 => compute('i32', 'i32.load', [address], [offset]),
  store: (address: Int, value: Int): void => emit('i32.store', [address, value]),
  select: (condition: I32, ifTrue: Int, ifFalse: Int): I32 =>
    compute('i32', 'i32.select', [ifTrue, ifFalse, condition]),
  eq: scalar('i32.eq'),
  ne: scalar('i32.ne'),
  geU: scalar('i32.geU'),
  add: scalar('i32.add'),
  sub: scalar('i32.sub'),
  mul: scalar('i32.mul'),
  divU: scalar('i32.divU'),
  remU: scalar('i32.remU'),
  and: scalar('i32.and'),
  or: scalar('i32.or'),
  shl: scalar('i32.shl'),
  shrU: scalar('i32.shrU'),
};

/** Instructions on vectors with 32-bit lanes of any type. An offset is in bytes, from 0 up to 2³¹. */
export const simd = {
  /** Loads `count` lanes: one quad, or the whole vector. */
  load: (address: I32, offset: number, count: number): Vector =>
    compute('vector', 'simd.load', [address], [offset, count]),
  loadSplat: (address: I32, offset: number): Vector => compute('vector', 'simd.loadSplat', [address], [offset]),
  /** The first quad of `into`, with one lane replaced. */
  loadLane: (address: I32, offset: number, into: Vector, lane: number): Vector =>
    compute('vector', 'simd.loadLane', [address, into], [offset, lane]),
  /** Stores the first `count` lanes. Only AVX-512 takes a count that is not a power of two. */
  store: (address: I32, offset: number, value: Vector, count: number): void =>
    emit('simd.store', [address, value], [offset, count]),
  /** Stores one lane of the first quad. */
  storeLane: (address: I32, offset: number, value: Vector, lane: number): void =>
    emit('simd.storeLane', [address, value], [offset, lane]),
  /** Fetches a cache line ahead of its use. The address need not be valid. Machine code only. */
  prefetch: (address: I32, offset: number): void => emit('simd.prefetch', [address], [offset]),
  /** A vector whose first quad is quad number `index` of `x`. */
  quad: (x: Vector, index: number): Vector => (index === 0 ? x : compute('vector', 'simd.quad', [x], [index])),
  /** `x`, with quad number `index` replaced by the first quad of `quad`. */
  withQuad: (x: Vector, quad: Vector, index: number): Vector => compute('vector', 'simd.withQuad', [x, quad], [index]),
  /** Within each quad, picks two lanes of `a` and then two of `b`. */
  shuffle: (a: Vector, b: Vector, lanes: readonly [number, number, number, number]): Vector =>
    compute('vector', 'simd.shuffle', [a, b], lanes),
  select: (mask: Vector, ifSet: Vector, ifClear: Vector): Vector =>
    compute('vector', 'simd.select', [ifSet, ifClear, mask]),
  not: onInts.unary('simd.not'),
  and: onInts.binary('simd.and'),
  andNot: onInts.binary('simd.andNot'),
  or: onInts.binary('simd.or'),
  xor: onInts.binary('simd.xor'),
};

export const ints = {
  of: onInts.of,
  ofLanes: constant,
  splat: (value: Int): Vector => compute('vector', 'ints.splat', [value]),
  eq: onInts.binary('ints.eq'),
  ne: onInts.binary('ints.ne'),
  lt: onInts.binary('ints.lt'),
  le: onInts.binary('ints.le'),
  abs: onInts.unary('ints.abs'),
  neg: onInts.unary('ints.neg'),
  shl: shift('ints.shl'),
  shrS: shift('ints.shrS'),
  shrU: shift('ints.shrU'),
  add: onInts.binary('ints.add'),
  sub: onInts.binary('ints.sub'),
  mul: onInts.binary('ints.mul'),
  min: onInts.binary('ints.min'),
  max: onInts.binary('ints.max'),
  /** `fromFloats` and `fromDoubles` round towards 0, saturate, and turn NaN into 0. */
  fromFloats: onInts.unary('ints.fromFloats'),
  fromDoubles: onInts.unary('ints.fromDoubles'),
};

export const floats = {
  of: onFloats.of,
  eq: onFloats.binary('floats.eq'),
  ne: onFloats.binary('floats.ne'),
  lt: onFloats.binary('floats.lt'),
  le: onFloats.binary('floats.le'),
  ceil: onFloats.unary('floats.ceil'),
  floor: onFloats.unary('floats.floor'),
  nearest: onFloats.unary('floats.nearest'),
  abs: onFloats.unary('floats.abs'),
  neg: onFloats.unary('floats.neg'),
  sqrt: onFloats.unary('floats.sqrt'),
  add: onFloats.binary('floats.add'),
  sub: onFloats.binary('floats.sub'),
  mul: onFloats.binary('floats.mul'),
  div: onFloats.binary('floats.div'),
  /** `b < a ? b : a`. This is one machine instruction, which propagates a NaN from `a` only. */
  pmin: onFloats.binary('floats.pmin'),
  /** `a < b ? b : a`, which also propagates a NaN from `a` only. */
  pmax: onFloats.binary('floats.pmax'),
  /** `sum += a × b`. The product is rounded before it is added, because WebAssembly cannot fuse the two. */
  addProduct: (sum: Mutable<'vector'>, a: Vector, b: Vector): void => emit('floats.addProduct', [sum, a, b], [], sum),
  fromInts: onFloats.unary('floats.fromInts'),
  fromDoubles: onFloats.unary('floats.fromDoubles'),
};

/** Instructions on two float64 lanes, which convert from and to the first two 32-bit lanes. WebAssembly only. */
export const doubles = {
  splat: (value: F64): Vector => compute('vector', 'doubles.splat', [value]),
  lane: (x: Vector, lane: number): F64 => compute('f64', 'doubles.lane', [x], [lane]),
  withLane: (x: Vector, lane: number, value: F64): Vector => compute('vector', 'doubles.withLane', [x, value], [lane]),
  floor: onDoubles.unary('doubles.floor'),
  nearest: onDoubles.unary('doubles.nearest'),
  sub: onDoubles.binary('doubles.sub'),
  mul: onDoubles.binary('doubles.mul'),
  div: onDoubles.binary('doubles.div'),
  fromFloats: onDoubles.unary('doubles.fromFloats'),
  fromInts: onDoubles.unary('doubles.fromInts'),
};

/**
 * Atomic instructions on 32-bit words. `sub` and `compareExchange` return the word's earlier value. WebAssembly only.
 */
export const atomic = {
  load: (address: Int): I32 => compute('i32', 'atomic.load', [address]),
  store: (address: Int, value: Int): void => emit('atomic.store', [address, value]),
  sub: (address: Int, value: Int): I32 => compute('i32', 'atomic.sub', [address, value]),
  compareExchange: (address: Int, expected: Int, value: Int): I32 =>
    compute('i32', 'atomic.compareExchange', [address, expected, value]),
  wait: (address: Int, expected: Int): I32 => compute('i32', 'atomic.wait', [address, expected]),
  fence: (): void => emit('atomic.fence'),
  notifyAll: (address: Int): I32 => compute('i32', 'atomic.notify', [address, -1]),
};

/** Calls into JavaScript. WebAssembly only. */
export const host = {
  pow: (base: F64, exponent: F64): F64 => compute('f64', 'host.pow', [base, exponent]),
  remainder: (a: F64, b: F64): F64 => compute('f64', 'host.remainder', [a, b]),
  /** Throws the error for an id outside a table. */
  rejectId: (id: I32, rowCount: number): void => emit('host.rejectId', [id, rowCount]),
  hostCall: (number: number): void => emit('host.hostCall', [number]),
  /** The current time, which wraps around at 32 bits. */
  microseconds: (): I32 => compute('i32', 'host.microseconds', []),
  /** Calls the machine code at an address in the process's own address space. */
  machineCode: (address: number, parameters: readonly I32[]): void => emit('host.machineCode', parameters, [address]),
};

/** Calls the function at `index` in the module's table. WebAssembly only. */
export function callIndirect(index: I32, ...parameters: [Int, Int, Int, Int]): void {
  emit('callIndirect', [...parameters, index]);
}

/** Loops from `begin` up to `end`. The range must not be empty. */
export function forRange(begin: Int, end: Int, body: (index: I32) => void): void {
  const index = mutable(begin);
  doWhile(() => {
    body(index);
    index.set(i32.add(index, 1));
    return i32.ne(index, end);
  });
}
