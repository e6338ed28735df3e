// The shape and dtype that each op yields. The rules also check operands, so engines can trust any graph,
// one read from an export included.
import { InvalidArgumentError } from '../runtime/errors.js';
import { type DType, formatType, type Shape, sameShape, sizeOf, type TensorType } from '../runtime/value.js';
import {
  BINARY_OPS,
  type BinaryOp,
  COMPARISON_OPS,
  type OpAttrs,
  type OpName,
  tableOf,
  UNARY_OPS,
  type UnaryOp,
} from './ops.js';
import { broadcastShapes, windowedShape } from './shapes.js';

/** Returns `false` for operands or attributes that the op does not accept. */
type TypeRule<Attrs> = (attrs: Attrs, ...operands: TensorType[]) => TensorType | false;

const typed = (dtype: DType, shape: Shape | false): TensorType | false => shape && { shape, dtype };
const allOf = (dtype: DType, ...operands: TensorType[]): boolean => operands.every((each) => each.dtype === dtype);
const isAxisOf = ({ shape }: TensorType, axis: number): boolean => shape[axis] !== undefined;
const isIds = ({ shape, dtype }: TensorType): boolean => dtype === 'int32' && shape.length === 1;
const areRowsFor = (ids: TensorType, rows: TensorType): boolean => isIds(ids) && rows.shape[0] === ids.shape[0];
const matches = (expected: Shape | false, { shape }: TensorType): boolean => expected && sameShape(expected, shape);

const without = (shape: Shape, axes: readonly number[]): Shape => shape.filter((_, axis) => !axes.includes(axis));

const unary =
  (op: UnaryOp): TypeRule<unknown> =>
  (_, x) => {
    const takesIntegers = op === 'neg' || op === 'abs' || op === 'sign';
    return (x.dtype === 'float32' || (takesIntegers && x.dtype === 'int32')) && x;
  };

const binary =
  (op: BinaryOp): TypeRule<unknown> =>
  (_, a, b) => {
    const isDefined = allOf('float32', a, b) || (op !== 'pow' && allOf('int32', a, b));
    return isDefined && typed(a.dtype, broadcastShapes(a.shape, b.shape));
  };

const comparison: TypeRule<unknown> = (_, a, b) =>
  a.dtype === b.dtype && typed('bool', broadcastShapes(a.shape, b.shape));

const logical: TypeRule<unknown> = (_, a, b) => allOf('bool', a, b) && typed('bool', broadcastShapes(a.shape, b.shape));

function convolved(window: OpAttrs['conv'], x: Shape, filter: Shape, isDepthwise: boolean): Shape | false {
  const [height = 0, width = 0, channels = 0, last = 0] = filter;
  const fits = filter.length === 4 && x[3] === channels;
  return fits && windowedShape(x, [height, width], window, isDepthwise ? channels * last : last);
}

const pooled = (window: OpAttrs['maxPool'], x: Shape): Shape | false => windowedShape(x, window.size, window, x[3]!);

const convolution =
  (isDepthwise: boolean): TypeRule<OpAttrs['conv']> =>
  (window, x, filter) =>
    allOf('float32', x, filter) && typed('float32', convolved(window, x.shape, filter.shape, isDepthwise));

const convolutionInputGrad =
  (isDepthwise: boolean): TypeRule<OpAttrs['convInputGrad']> =>
  (window, dy, filter) =>
    allOf('float32', dy, filter) &&
    matches(convolved(window, window.shape, filter.shape, isDepthwise), dy) &&
    typed('float32', window.shape);

const convolutionFilterGrad =
  (isDepthwise: boolean): TypeRule<OpAttrs['convFilterGrad']> =>
  (window, x, dy) =>
    allOf('float32', x, dy) &&
    matches(convolved(window, x.shape, window.shape, isDepthwise), dy) &&
    typed('float32', window.shape);

const pooling: TypeRule<OpAttrs['maxPool']> = (window, x) =>
  allOf('float32', x) && typed('float32', pooled(window, x.shape));

const typeRules: { [Op in OpName]: TypeRule<OpAttrs[Op]> } = {
  input: (type) => type,
  variable: (type) => type,
  constant: (type) => type.data.length === sizeOf(type.shape) && type,
  random: ({ shape }, key) => isIds(key) && key.shape[0] === 2 && typed('float32', shape),

  ...tableOf(UNARY_OPS, unary),
  ...tableOf(BINARY_OPS, binary),
  ...tableOf(COMPARISON_OPS, () => comparison),
  cast: ({ dtype }, x) => typed(dtype, x.shape),
  not: (_, x) => allOf('bool', x) && x,
  and: logical,
  or: logical,
  select: (_, condition, a, b) =>
    allOf('bool', condition) &&
    a.dtype === b.dtype &&
    typed(a.dtype, broadcastShapes(condition.shape, a.shape, b.shape)),

  reduce: ({ axes }, x) =>
    x.dtype !== 'bool' &&
    axes.every((axis, index) => isAxisOf(x, axis) && axis > (axes[index - 1] ?? -1)) &&
    typed(x.dtype, without(x.shape, axes)),
  argMax: ({ axis }, x) => isAxisOf(x, axis) && typed('int32', without(x.shape, [axis])),

  reshape: ({ shape }, x) => sizeOf(shape) === sizeOf(x.shape) && typed(x.dtype, shape),
  transpose: ({ permutation }, x) =>
    permutation.length === x.shape.length &&
    x.shape.every((_, axis) => permutation.includes(axis)) && {
      dtype: x.dtype,
      shape: permutation.map((axis) => x.shape[axis]!),
    },
  broadcast: ({ shape }, x) => {
    const type = { shape, dtype: x.dtype };
    return matches(broadcastShapes(x.shape, shape), type) && type;
  },
  slice: ({ begin, strides, shape }, x) =>
    [begin, strides, shape].every(({ length }) => length === x.shape.length) &&
    x.shape.every((length, axis) => {
      const ends = [begin[axis]!, begin[axis]! + (shape[axis]! - 1) * strides[axis]!];
      return shape[axis] === 0 || ends.every((end) => end >= 0 && end < length);
    }) &&
    typed(x.dtype, shape),
  pad: ({ padding }, x) =>
    padding.length === x.shape.length &&
    padding.flat().every((count) => count >= 0) && {
      dtype: x.dtype,
      shape: padding.map(([before, after], axis) => before + x.shape[axis]! + after),
    },
  concat: ({ axis }, first, ...rest) => {
    const others = without(first.shape, [axis]);
    const fits = (part: TensorType) => isAxisOf(part, axis) && sameShape(without(part.shape, [axis]), others);
    if (!allOf(first.dtype, ...rest) || ![first, ...rest].every(fits)) return false;
    const length = rest.reduce((sum, { shape }) => sum + shape[axis]!, first.shape[axis]!);
    return typed(first.dtype, first.shape.with(axis, length));
  },

  gather: (_, table, ids) => isAxisOf(table, 0) && isIds(ids) && typed(table.dtype, table.shape.with(0, ids.shape[0]!)),
  scatterAdd: ({ rowCount }, ids, rows) =>
    areRowsFor(ids, rows) && rows.dtype !== 'bool' && typed(rows.dtype, rows.shape.with(0, rowCount)),
  sumDuplicates: (_, ids, rows) => areRowsFor(ids, rows) && allOf('float32', rows) && rows,

  matMul: ({ transposeA, transposeB }, a, b) => {
    const stack = a.shape.slice(0, -2);
    const [rows, depthA] = transposeA ? a.shape.slice(-2).reverse() : a.shape.slice(-2);
    const [depthB, columns] = transposeB ? b.shape.slice(-2).reverse() : b.shape.slice(-2);
    const areMatrices = [2, 3].includes(a.shape.length) && a.shape.length === b.shape.length;
    const fits = areMatrices && depthA === depthB && sameShape(stack, b.shape.slice(0, -2));
    return fits && allOf('float32', a, b) && typed('float32', [...stack, rows!, columns!]);
  },
  conv: convolution(false),
  convInputGrad: convolutionInputGrad(false),
  convFilterGrad: convolutionFilterGrad(false),
  depthwiseConv: convolution(true),
  depthwiseConvInputGrad: convolutionInputGrad(true),
  depthwiseConvFilterGrad: convolutionFilterGrad(true),
  maxPool: pooling,
  maxPoolGrad: (window, x, dy) => allOf('float32', x, dy) && matches(pooled(window, x.shape), dy) && x,
  avgPool: pooling,
  avgPoolGrad: (window, dy) =>
    allOf('float32', dy) && matches(pooled(window, window.shape), dy) && typed('float32', window.shape),

  assign: (_, value) => value,
  assignRows: (_, ids, rows) => areRowsFor(ids, rows) && rows,
  after: (_, value) => value,

  allReduce: (_, x) => x.dtype !== 'bool' && x,
  hostCall: (type, ...operands) => operands.length === type.operands.length && type,
};

export function isOpName(name: string): name is OpName {
  return Object.hasOwn(typeRules, name);
}

export function inferType<Op extends OpName>(op: Op, operands: readonly TensorType[], attrs: OpAttrs[Op]): TensorType {
  const type = typeRules[op](attrs, ...operands);
  if (type) return type;
  const got = operands.map(formatType).join(', ');
  throw new InvalidArgumentError(`${op} ${op === 'constant' ? '' : JSON.stringify(attrs)} cannot take (${got}).`);
}
