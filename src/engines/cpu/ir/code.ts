// A function as a list of instructions: what the builder records, and what the two back ends translate.
import type { Target } from '../target.js';

export type ValueType = 'i32' | 'f64' | 'vector';

/** A value in a function. It is identified by the object itself. */
export interface Local<Type extends ValueType = ValueType> {
  readonly type: Type;
  /** Set if the value is a constant vector. The 32-bit words repeat until they fill it. */
  readonly words?: readonly number[];
}

/** A number is a constant i32. */
export type Operand = Local | number;

type Each<Group extends string, Names extends string> = `${Group}.${Names}`;

/** The ops that both back ends translate. `instructions.ts` gives the operands and the meaning of each. */
export type PortableOp =
  | ('parameter' | 'copy' | 'if' | 'else' | 'endIf' | 'loop' | 'breakUnless' | 'repeatIf')
  | Each<'i32', 'load' | 'ne' | 'add' | 'mul' | 'divU' | 'remU'>
  | Each<'simd', 'load' | 'loadSplat' | 'loadLane' | 'store' | 'storeLane' | 'shuffle'>
  | Each<'simd', 'select' | 'not' | 'and' | 'andNot' | 'or' | 'xor'>
  | Each<'ints', 'splat' | 'eq' | 'ne' | 'lt' | 'le' | 'abs' | 'neg' | 'shl' | 'shrS' | 'shrU'>
  | Each<'ints', 'add' | 'sub' | 'mul' | 'min' | 'max' | 'fromFloats'>
  | Each<'floats', 'eq' | 'ne' | 'lt' | 'le' | 'ceil' | 'floor' | 'nearest' | 'abs' | 'neg' | 'sqrt'>
  | Each<'floats', 'add' | 'sub' | 'mul' | 'div' | 'pmin' | 'pmax' | 'addProduct' | 'fromInts'>;

/** The ops that WebAssembly lacks: prefetching, and access to the 128-bit quads of a wider vector. */
export type WideOp = Each<'simd', 'quad' | 'withQuad' | 'prefetch'>;

/** The ops of the driver, of the threads and of a few rare kernels, which always run as WebAssembly. */
export type WasmOnlyOp =
  | ('return' | 'callIndirect' | 'ints.fromDoubles' | 'floats.fromDoubles')
  | Each<'i32', 'store' | 'select' | 'eq' | 'geU' | 'sub' | 'and' | 'or' | 'shl' | 'shrU'>
  | Each<'doubles', 'splat' | 'lane' | 'withLane' | 'fromFloats' | 'fromInts'>
  | Each<'doubles', 'floor' | 'nearest' | 'sub' | 'mul' | 'div'>
  | Each<'atomic', 'load' | 'store' | 'sub' | 'compareExchange' | 'wait' | 'fence' | 'notify'>
  | Each<'host', 'pow' | 'remainder' | 'rejectId' | 'hostCall' | 'machineCode' | 'microseconds'>;

export type Op = PortableOp | WideOp | WasmOnlyOp;

export interface Instruction {
  readonly op: Op;
  /** Only `copy` and `addProduct` write to a local that already has a value. */
  readonly result: Local | undefined;
  readonly operands: readonly Operand[];
  /** Numbers that are part of the instruction, such as an offset or a lane. */
  readonly immediates: readonly number[];
}

/** Every function takes four i32 parameters and returns nothing, so one table can hold them all. */
export interface FunctionCode {
  readonly target: Target;
  readonly instructions: readonly Instruction[];
}

export const PARAMETER_COUNT = 4;
