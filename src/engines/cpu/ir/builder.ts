// Records a function's instructions by running a TypeScript function. Each instruction is a call that takes values and
// returns a value, so TypeScript's own loops and functions serve as macros.
import { TARGETS, type Target } from '../target.js';
import type { FunctionCode, Instruction, Local, Op, Operand, ValueType } from './code.js';

export interface Mutable<Type extends ValueType> extends Local<Type> {
  set(value: Type extends 'i32' ? Int : Local<Type>): void;
}

export type I32 = Local<'i32'>;
export type F64 = Local<'f64'>;
export type Vector = Local<'vector'>;
export type Int = I32 | number;

// Recording is synchronous, so one variable can hold the function being recorded, and no call has to pass it along.
let current: { readonly target: Target; readonly instructions: Instruction[] } = {
  target: TARGETS.wasm,
  instructions: [],
};

/** The target of the function being recorded. */
export const currentTarget = (): Target => current.target;

/** Returns the instructions that `write` emits, without adding them to the function being recorded. */
export function record(target: Target, write: () => void): Instruction[] {
  const outer = current;
  current = { target, instructions: [] };
  try {
    write();
    return current.instructions;
  } finally {
    current = outer;
  }
}

export function buildFunction(target: Target, write: (...parameters: [I32, I32, I32, I32]) => void): FunctionCode {
  const parameter = (index: number) => compute('i32', 'parameter', [], [index]);
  return { target, instructions: record(target, () => write(parameter(0), parameter(1), parameter(2), parameter(3))) };
}

export function append(instruction: Instruction): void {
  current.instructions.push(instruction);
}

const NONE: readonly number[] = [];

/** Records an instruction that has no result, or that writes to an existing local. */
export function emit(op: Op, operands: readonly Operand[] = NONE, immediates = NONE, result?: Local): void {
  append({ op, result, operands, immediates });
}

/** Records an instruction, and returns its result. */
export function compute<Type extends ValueType>(
  type: Type,
  op: Op,
  operands: readonly Operand[],
  immediates = NONE,
): Local<Type> {
  const result = { type };
  emit(op, operands, immediates, result);
  return result;
}

export function mutable(initial: Int): Mutable<'i32'>;
export function mutable<Type extends ValueType>(initial: Local<Type>): Mutable<Type>;
export function mutable(initial: Operand): Mutable<ValueType> {
  const local = {
    type: typeof initial === 'number' ? 'i32' : initial.type,
    set: (value: Operand): void => emit('copy', [value], NONE, local),
  };
  local.set(initial);
  return local;
}

/**
 * Like `items.map(write)`, for calls that record independent instructions without branches. In machine code the calls'
 * instructions are interleaved to hide their latency. WebAssembly needs no interleaving, because V8 schedules it.
 */
export function interleaved<Item, Result>(items: readonly Item[], write: (item: Item) => Result): Result[] {
  if (current.target.name === 'wasm') return items.map(write);
  const results: Result[] = [];
  const strands = items.map((item) => record(current.target, () => results.push(write(item))));
  const longest = Math.max(...strands.map(({ length }) => length));
  for (let index = 0; index < longest; index++) {
    for (const strand of strands) if (index < strand.length) append(strand[index]!);
  }
  return results;
}

export function when(condition: I32, then: () => void, otherwise?: () => void): void {
  emit('if', [condition]);
  then();
  if (otherwise) {
    emit('else');
    otherwise();
  }
  emit('endIf');
}

/** Runs the bodies in turn, repeatedly, until one of them returns 0. */
export function doWhile(...bodies: (() => Int)[]): void {
  emit('loop');
  for (const body of bodies.slice(0, -1)) emit('breakUnless', [body()]);
  emit('repeatIf', [bodies.at(-1)!()]);
}

export function loopWhile(condition: () => I32, body: () => void): void {
  doWhile(condition, () => {
    body();
    return 1;
  });
}

export function leaveFunction(): void {
  emit('return');
}
