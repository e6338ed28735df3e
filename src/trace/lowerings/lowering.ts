import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import type { DType } from '../../runtime/value.js';
import type { Emitter } from './emitter.js';

type OperandName =
  | 'x'
  | 'y'
  | 'a'
  | 'b'
  | 'dy'
  | 'input'
  | 'value'
  | 'logits'
  | 'alpha'
  | 'condition'
  | 't'
  | 'e'
  | 'filter'
  | 'mean'
  | 'variance'
  | 'params'
  | 'indices'
  | 'updates'
  | 'segmentIds'
  | 'tensor'
  | 'image'
  | 'images';

/** A kernel's inputs by TF.js's names; each kernel has only its own. `Object.values` gives a list of inputs in order. */
export type Operands = Readonly<Record<OperandName, Node>> &
  Readonly<Partial<Record<'bias' | 'preluActivationWeights' | 'scale' | 'offset', Node>>>;

/** One TF.js kernel in primitives. It declares the type of its own attributes. */
export type Lowering = (emit: Emitter, operands: Operands, attrs: never) => Node | Node[];

export type Lowerings = Readonly<Record<string, Lowering>>;

/** The operands in the widest of their dtypes. */
export function promoted<Nodes extends Node[]>(emit: Emitter, ...operands: Nodes): Nodes {
  const dtype = operands.map((operand) => operand.dtype).reduce((a, b) => tf.upcastType(a, b) as DType);
  return operands.map((operand) => emit.cast(operand, dtype)) as Nodes;
}

/** Arithmetic does not accept bool, so this casts it to int32. */
export function numeric(emit: Emitter, x: Node): Node {
  return x.dtype === 'bool' ? emit.cast(x, 'int32') : x;
}
