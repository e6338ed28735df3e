// Reductions and running totals.
import type * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import type { Reduction } from '../../graph/ops.js';
import { sizeOf } from '../../runtime/value.js';
import { parseAxes, parseAxis } from './axes.js';
import type { Emitter } from './emitter.js';
import { type Lowering, type Lowerings, numeric } from './lowering.js';

function reduce(emit: Emitter, kind: Reduction, x: Node, { axis, keepDims }: tf.SumAttrs): Node {
  return emit.reduce(kind, numeric(emit, x), parseAxes(axis, x.shape), keepDims);
}

/** A scan that doubles its reach on each pass (Hillis and Steele, 1986), so a long axis takes few nodes. */
const cumulative =
  (op: 'add' | 'mul', neutral: number): Lowering =>
  (emit, { x }, attrs: tf.CumsumAttrs) => {
    const axis = parseAxis(attrs.axis, x.shape);
    const length = x.shape[axis]!;
    const delayed = (values: Node, by: number): Node => {
      const filler = emit.fill(neutral, x.shape.with(axis, by), values.dtype);
      const kept = emit.sliceAxis(values, axis, attrs.reverse ? by : 0, length - by);
      return emit.concat(attrs.reverse ? [kept, filler] : [filler, kept], axis);
    };
    let totals = numeric(emit, x);
    if (attrs.exclusive && length > 0) totals = delayed(totals, 1);
    for (let reach = 1; reach < length; reach *= 2) totals = emit.binary(op, totals, delayed(totals, reach));
    return totals;
  };

export const REDUCTIONS: Lowerings = {
  Sum: (emit, { x }, attrs: tf.SumAttrs) => reduce(emit, 'sum', x, attrs),
  Prod: (emit, { x }, attrs: tf.ProdAttrs) => reduce(emit, 'prod', x, attrs),
  Mean: (emit, { x }, attrs: tf.MeanAttrs) => {
    const count = sizeOf(parseAxes(attrs.axis, x.shape).map((axis) => x.shape[axis]!));
    return emit.div(reduce(emit, 'sum', emit.cast(x, 'float32'), attrs), count);
  },
  Max: (emit, { x }, { reductionIndices, keepDims }: tf.MaxAttrs) =>
    emit.cast(reduce(emit, 'max', x, { axis: reductionIndices, keepDims }), x.dtype),
  Min: (emit, { x }, attrs: tf.MinAttrs) => emit.cast(reduce(emit, 'min', x, attrs), x.dtype),
  Any: (emit, { x }, attrs: tf.AnyAttrs) => emit.less(0, reduce(emit, 'max', x, attrs)),
  All: (emit, { x }, attrs: tf.AllAttrs) => emit.less(0, reduce(emit, 'min', x, attrs)),
  ArgMax: (emit, { x }, { axis }: tf.ArgMaxAttrs) =>
    emit.graph.add('argMax', [numeric(emit, x)], { axis: parseAxis(axis, x.shape) }),
  ArgMin: (emit, { x }, { axis }: tf.ArgMinAttrs) =>
    emit.graph.add('argMax', [emit.unary('neg', numeric(emit, x))], { axis: parseAxis(axis, x.shape) }),
  Cumsum: cumulative('add', 0),
  Cumprod: cumulative('mul', 1),
};
