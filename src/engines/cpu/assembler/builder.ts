// Writes a WebAssembly function by running a TypeScript one. Each instruction is a call that takes values and gives
// a value, so there is no operand stack to keep in mind, and TypeScript's own loops and functions are the macros.
import { END, type FunctionBody, signed, unsigned, type ValueType } from './encoding.js';

/** A value in the function being written. Each has a local of its own; the optimizing compiler folds them away. */
export interface Local<Type extends ValueType = ValueType> {
  readonly type: Type;
  readonly index: number;
}

export interface Mutable<Type extends ValueType> extends Local<Type> {
  set(value: Type extends 'i32' ? Int : Local<Type>): void;
}

export type I32 = Local<'i32'>;
export type F64 = Local<'f64'>;
export type V128 = Local<'v128'>;
export type Int = I32 | number;

const PARAMETER_COUNT = 3;
const OPCODES = { block: 0x02, loop: 0x03, if: 0x04, else: 0x05, brIf: 0x0d, return: 0x0f } as const;
const LOCAL_GET = 0x20;
const LOCAL_SET = 0x21;
const I32_CONST = 0x41;
const I32_IS_ZERO = 0x45;
const NO_RESULT = 0x40;

// Writing a function is synchronous and never nests, so one place holds the function being written.
let locals: ValueType[] = [];
let code: number[] = [];

export function buildFunction(write: (first: I32, second: I32, third: I32) => void): FunctionBody {
  locals = [];
  code = [];
  write({ type: 'i32', index: 0 }, { type: 'i32', index: 1 }, { type: 'i32', index: 2 });
  return { locals, code };
}

/** Writes one instruction that gives nothing. A number among the operands is an i32. */
export function emit(instruction: readonly number[], ...operands: (Local | number)[]): void {
  for (const operand of operands) {
    if (typeof operand === 'number') code.push(I32_CONST, ...signed(operand));
    else code.push(LOCAL_GET, ...unsigned(operand.index));
  }
  code.push(...instruction);
}

/** Writes one instruction, and gives its result. */
export function compute<Type extends ValueType>(
  type: Type,
  instruction: readonly number[],
  ...operands: (Local | number)[]
): Local<Type> {
  const index = PARAMETER_COUNT + locals.push(type) - 1;
  emit(instruction, ...operands);
  code.push(LOCAL_SET, ...unsigned(index));
  return { type, index };
}

export function mutable(initial: Int): Mutable<'i32'>;
export function mutable<Type extends ValueType>(initial: Local<Type>): Mutable<Type>;
export function mutable(initial: Local | number): Mutable<ValueType> {
  const local = compute(typeof initial === 'number' ? 'i32' : initial.type, [], initial);
  return { ...local, set: (value) => emit([LOCAL_SET, ...unsigned(local.index)], value) };
}

export function when(condition: I32, then: () => void, otherwise?: () => void): void {
  emit([OPCODES.if, NO_RESULT], condition);
  then();
  if (otherwise) {
    emit([OPCODES.else]);
    otherwise();
  }
  emit([END]);
}

/** Runs the bodies in turn, round and round, until one of them gives 0. Branch 0 repeats the loop, and 1 leaves it. */
export function doWhile(...bodies: (() => Int)[]): void {
  emit([OPCODES.block, NO_RESULT, OPCODES.loop, NO_RESULT]);
  for (const body of bodies.slice(0, -1)) emit([I32_IS_ZERO, OPCODES.brIf, 1], body());
  emit([OPCODES.brIf, 0, END, END], bodies.at(-1)!());
}

export function loopWhile(condition: () => I32, body: () => void): void {
  doWhile(condition, () => {
    body();
    return 1;
  });
}

export function leaveFunction(): void {
  emit([OPCODES.return]);
}
