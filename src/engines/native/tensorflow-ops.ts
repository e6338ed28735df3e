// The TensorFlow ops that several primitives are made of, with the attributes that each needs.
import type { NodeOf } from '../../graph/graph.js';
import type { OpName, Reduction } from '../../graph/ops.js';
import type { DType, Shape } from '../../runtime/value.js';
import { attr, GraphDef, type Output } from './graph-def.js';

const INT32 = attr.type('int32');
const REDUCTIONS = { sum: 'Sum', prod: 'Prod', max: 'Max', min: 'Min' } as const;

export class TensorFlowOps extends GraphDef {
  hasBranches = false;

  reshape(x: Output, shape: Shape): Output {
    return this.op('Reshape', [x, this.integers(shape)]);
  }

  cast(x: Output, dtype: Output['dtype']): Output {
    return this.add('Cast', [x], { dtype, attrs: { SrcT: attr.type(x.dtype), DstT: attr.type(dtype) } });
  }

  compare(type: 'Equal' | 'Less' | 'LessEqual', a: Output, b: Output): Output {
    const operands = [a, b].map((x) => (x.dtype === 'bool' ? this.cast(x, 'int32') : x));
    return { ...this.op(type, operands), dtype: 'bool' };
  }

  isNaN(x: Output): Output {
    return { ...this.op('IsNan', [x]), dtype: 'bool' };
  }

  /**
   * Sends `x` down one of two branches, and only the branch that `condition` selects runs. `merge` joins them again.
   */
  fork(condition: Output, x: Output): { ifFalse: Output; ifTrue: Output } {
    this.hasBranches = true;
    const ifFalse = this.op('Switch', [x, condition]);
    return { ifFalse, ifTrue: { ...ifFalse, index: 1 } };
  }

  merge(a: Output, b: Output): Output {
    return this.op('Merge', [a, b], { N: 2 });
  }

  select(condition: Output, ifTrue: Output, ifFalse: Output): Output {
    return this.op('SelectV2', [condition, ifTrue, ifFalse], {}, ifTrue.dtype);
  }

  reduce(kind: Reduction, x: Output, axes: readonly number[], keepDims = false): Output {
    return this.op(REDUCTIONS[kind], [x, this.integers(axes)], { keep_dims: keepDims });
  }

  /** Ignores NaNs. */
  argMax(x: Output, axis: number): Output {
    const dtype = x.dtype as DType;
    const lowest = this.scalar(Number.NEGATIVE_INFINITY, 'float32');
    const numbers = dtype === 'float32' ? this.select(this.compare('Equal', x, x), x, lowest) : x;
    const largest = this.reduce('max', dtype === 'bool' ? this.cast(x, 'int32') : numbers, [axis], true);
    const isLargest = this.cast(this.compare('Equal', x, largest), 'int32');
    return this.op('ArgMax', [isLargest, this.scalar(axis)], { output_type: INT32 });
  }

  slice(x: Output, begin: readonly number[], shape: Shape): Output {
    return this.op('Slice', [x, this.integers(begin), this.integers(shape)], { Index: INT32 });
  }

  concat(parts: readonly Output[], axis: number): Output {
    return parts.length === 1 ? parts[0]! : this.op('ConcatV2', [...parts, this.scalar(axis)], { N: parts.length });
  }

  range(length: number): Output {
    return this.add('Range', [this.scalar(0), this.scalar(length), this.scalar(1)]);
  }

  gather(table: Output, ids: Output): Output {
    const attrs = { Tparams: attr.type(table.dtype), Tindices: INT32, Taxis: INT32 };
    return this.add('GatherV2', [table, ids, this.scalar(0)], { attrs });
  }

  /** Unlike `UnsortedSegmentSum`, it refuses a negative id. */
  scatterAdd(ids: Output, rows: Output, shape: Shape): Output {
    return this.op(
      'ScatterNd',
      [this.reshape(ids, [-1, 1]), rows, this.integers(shape)],
      { Tindices: INT32 },
      rows.dtype,
    );
  }

  /** Replaces each row by the sum of the rows that have the same id. `count` is the number of rows. */
  sumDuplicates(ids: Output, rows: Output, count: number): Output {
    const groups = { ...this.op('Unique', [ids]), index: 1 };
    return this.gather(this.op('UnsortedSegmentSum', [rows, groups, this.scalar(count)], { Tindices: INT32 }), groups);
  }

  matMul(a: Output, b: Output, transposeA = false, transposeB = false): Output {
    return this.op('MatMul', [a, b], { transpose_a: transposeA, transpose_b: transposeB });
  }
}

/** Builds one primitive from TensorFlow's ops. */
export type Translation<Op extends OpName> = (ops: TensorFlowOps, node: NodeOf<Op>, ...operands: Output[]) => Output;

type PureOp = Exclude<OpName, 'input' | 'variable' | 'assign' | 'assignRows' | 'allReduce'>;

export type Translations = { readonly [Op in PureOp]: Translation<Op> };
