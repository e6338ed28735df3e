// Each primitive of a graph as ONNX operators. The table is keyed by op, so a new primitive needs a rule here.
import { type Node, type NodeOf, prune } from '../../graph/graph.js';
import { type OpName, type PoolWindow, tableOf, type Window } from '../../graph/ops.js';
import { type DType, formatShape, type Shape } from '../../runtime/value.js';
import type { FreeBatchGraph } from '../free-batch.js';
import { type Builder, cannotExpress, type Tensor } from './builder.js';

/** What a rule needs to know beyond its own node. */
export interface Context {
  readonly onnx: Builder;
  readonly graph: FreeBatchGraph;
  /** The tensor for an input or a variable. */
  source(node: NodeOf<'input' | 'variable'>): Tensor;
}

/** The graph has checked the number of operands. */
type Operands = [Tensor, Tensor, Tensor, ...Tensor[]];
type Rule<Op extends OpName> = (context: Context, node: NodeOf<Op>, operands: Operands) => Tensor;

/** Adds the graph's nodes, and returns the tensors of its outputs. */
export function translateGraph(context: Context): Tensor[] {
  const { outputs } = context.graph.graph;
  const tensors = new Map<Node, Tensor>();
  for (const node of prune(outputs)) {
    const operands = node.inputs.map((input) => tensors.get(input)!) as Operands;
    tensors.set(node, (RULES[node.op] as Rule<OpName>)(context, node, operands));
  }
  return outputs.map((node) => tensors.get(node)!);
}

const direct =
  (opType: string): Rule<OpName> =>
  ({ onnx }, _node, operands) =>
    onnx.op(opType, operands);

const refuse: Rule<OpName> = (_context, { op }) => {
  throw cannotExpress(
    `the operation "${op}"`,
    'It belongs to training or to a gradient: keep it out of the predictions.',
  );
};

/** ONNX's comparison and search operators take numbers, not booleans. */
const asNumber = (onnx: Builder, x: Tensor, dtype: DType): Tensor => (dtype === 'bool' ? onnx.cast(x, 'int32') : x);

const ordering =
  (opType: string): Rule<OpName> =>
  ({ onnx }, { inputs }, operands) =>
    onnx.op(
      opType,
      operands.map((x) => asNumber(onnx, x, inputs[0]!.dtype)),
    );

/** ONNX lacks `expm1` and `log1p`. Their plain formulas lose all precision near 0, where a short series has it. */
function withSeriesNearZero(onnx: Builder, x: Tensor, squareCoefficient: number, elsewhere: Tensor): Tensor {
  const square = onnx.op('Mul', [onnx.op('Mul', [x, x]), onnx.scalar('float32', squareCoefficient)]);
  const isNearZero = onnx.op('Less', [onnx.op('Abs', [x]), onnx.scalar('float32', 5e-3)]);
  return onnx.where(isNearZero, onnx.op('Add', [x, square]), elsewhere);
}

/** An integer division by 0 gives 0 here, and would crash an ONNX runtime. */
function withSafeDivisor(onnx: Builder, divisor: Tensor, divide: (divisor: Tensor) => Tensor): Tensor {
  const zero = onnx.scalar('int32', 0);
  const isZero = onnx.op('Equal', [divisor, zero]);
  return onnx.where(isZero, zero, divide(onnx.where(isZero, onnx.scalar('int32', 1), divisor)));
}

/** Whether the remainder of a truncating division is not 0 and has the opposite sign to the divisor. */
function needsFlooring(onnx: Builder, remainder: Tensor, divisor: Tensor, dtype: DType): Tensor {
  const signs = onnx.op('Mul', [onnx.op('Sign', [remainder]), onnx.op('Sign', [divisor])]);
  return onnx.op('Less', [signs, onnx.scalar(dtype, 0)]);
}

/** ONNX counts a negative id from the end. Moving it past the end makes it an error, as it is here. */
function strictIds(onnx: Builder, ids: Tensor, idsNode: Node, rowCount: number): Tensor {
  if (idsNode.op === 'constant') return ids;
  return onnx.where(onnx.op('Less', [ids, onnx.scalar('int32', 0)]), onnx.scalar('int32', rowCount), ids);
}

/**
 * 1 at the largest numbers along `axis`. Our `argMax` skips NaN, which `topk` relies on, and ONNX's leaves it
 * undefined.
 */
function markLargest(onnx: Builder, x: Tensor, axis: number): Tensor {
  const numbers = onnx.where(onnx.op('IsNaN', [x]), onnx.scalar('float32', Number.NEGATIVE_INFINITY), x);
  return onnx.cast(onnx.op('Equal', [x, onnx.op('ReduceMax', [numbers], { axes: [axis] })]), 'int32');
}

const TO_CHANNELS_FIRST = [0, 3, 1, 2];
const TO_CHANNELS_LAST = [0, 2, 3, 1];

/** ONNX's windows work on `[batch, channels, height, width]`. Runtimes cancel the transposes between neighbours. */
function channelsFirst(onnx: Builder, x: Tensor, apply: (x: Tensor) => Tensor): Tensor {
  return onnx.transpose(apply(onnx.transpose(x, TO_CHANNELS_FIRST)), TO_CHANNELS_LAST);
}

const padsOf = (padding: readonly (readonly [number, number])[]): number[] => [
  ...padding.map(([before]) => before),
  ...padding.map(([, after]) => after),
];

/** A filter as `[out, in / groups, height, width]`. A depthwise convolution has a group for each input channel. */
function filterOf(onnx: Builder, filter: Tensor, [height, width, channels]: Shape, isDepthwise: boolean) {
  const grouped = isDepthwise ? onnx.reshape(filter, [height!, width!, 1, -1]) : filter;
  return { weights: onnx.transpose(grouped, [3, 2, 0, 1]), group: isDepthwise ? channels! : 1 };
}

const convolution: Rule<'conv' | 'depthwiseConv'> = ({ onnx }, { op, attrs, inputs }, [x, filter]) => {
  const { weights, group } = filterOf(onnx, filter, inputs[1]!.shape, op === 'depthwiseConv');
  const { strides, dilations, padding } = attrs;
  return channelsFirst(onnx, x, (images) =>
    onnx.op('Conv', [images, weights], { strides, dilations, pads: padsOf(padding), group }),
  );
};

const transposedConvolution: Rule<'convInputGrad' | 'depthwiseConvInputGrad'> = ({ onnx }, node, [dy, filter]) => {
  const [dyShape, filterShape] = node.inputs.map(({ shape }) => shape) as [Shape, Shape];
  const { weights, group } = filterOf(onnx, filter, filterShape, node.op === 'depthwiseConvInputGrad');
  const { strides, dilations, padding }: Window = node.attrs;
  // How far the windows reach past the end of the result. If they fall short, the rest is zeros.
  const overhangs = ([0, 1] as const).map((axis) => {
    const reach = (dyShape[axis + 1]! - 1) * strides[axis] + (filterShape[axis]! - 1) * dilations[axis] + 1;
    return reach - padding[axis][0] - node.shape[axis + 1]!;
  });
  const pads = [padding[0][0], padding[1][0], ...overhangs.map((overhang) => Math.max(overhang, 0))];
  const output_padding = overhangs.map((overhang) => Math.max(-overhang, 0));
  return channelsFirst(onnx, dy, (images) =>
    onnx.op('ConvTranspose', [images, weights], { strides, dilations, pads, output_padding, group }),
  );
};

const pooling: Rule<'maxPool' | 'avgPool'> = ({ onnx }, { op, attrs }, [x]) => {
  const { size, strides, dilations, padding }: PoolWindow = attrs;
  const window = { kernel_shape: size, strides, pads: padsOf(padding) };
  if (op === 'maxPool')
    return channelsFirst(onnx, x, (images) => onnx.op('MaxPool', [images], { ...window, dilations }));
  if (dilations.some((dilation) => dilation > 1)) {
    throw cannotExpress(`an average pool with the dilations ${formatShape(dilations)}`, 'Use a depthwise convolution.');
  }
  return channelsFirst(onnx, x, (images) => onnx.op('AveragePool', [images], window));
};

const REDUCTIONS = { prod: 'ReduceProd', max: 'ReduceMax', min: 'ReduceMin' } as const;

/** A negative end counts from the back in ONNX. This one is clamped to just before the first element. */
const BEFORE_THE_START = -(2 ** 40);

const RULES: { [Op in OpName]: Rule<Op> } = {
  input: ({ source }, node) => source(node),
  variable: ({ source }, node) => source(node),
  constant: ({ onnx }, { attrs }) => onnx.weights('constant', attrs),
  random: ({ onnx, graph }, node) =>
    onnx.op('RandomUniformLike', [onnx.op('ConstantOfShape', [onnx.lengths(graph.shapeOf(node))])]),

  neg: direct('Neg'),
  abs: direct('Abs'),
  sign: direct('Sign'),
  floor: direct('Floor'),
  ceil: direct('Ceil'),
  round: direct('Round'),
  sqrt: direct('Sqrt'),
  exp: direct('Exp'),
  expm1: ({ onnx }, _, [x]) =>
    withSeriesNearZero(onnx, x, 1 / 2, onnx.op('Sub', [onnx.op('Exp', [x]), onnx.scalar('float32', 1)])),
  log: direct('Log'),
  log1p: ({ onnx }, _, [x]) =>
    withSeriesNearZero(onnx, x, -1 / 2, onnx.op('Log', [onnx.op('Add', [x, onnx.scalar('float32', 1)])])),
  tanh: direct('Tanh'),
  sigmoid: direct('Sigmoid'),
  erf: direct('Erf'),
  sin: direct('Sin'),
  cos: direct('Cos'),

  add: direct('Add'),
  sub: direct('Sub'),
  mul: direct('Mul'),
  div({ onnx }, { dtype }, [a, b]) {
    if (dtype === 'float32') return onnx.op('Div', [a, b]);
    return withSafeDivisor(onnx, b, (divisor) => {
      const truncated = onnx.op('Div', [a, divisor]);
      const remainder = onnx.op('Sub', [a, onnx.op('Mul', [truncated, divisor])]);
      return onnx.op('Sub', [truncated, onnx.cast(needsFlooring(onnx, remainder, divisor, dtype), 'int32')]);
    });
  },
  mod({ onnx }, { dtype }, [a, b]) {
    if (dtype === 'int32') return withSafeDivisor(onnx, b, (divisor) => onnx.op('Mod', [a, divisor]));
    const remainder = onnx.op('Mod', [a, b], { fmod: 1 });
    return onnx.where(needsFlooring(onnx, remainder, b, dtype), onnx.op('Add', [remainder, b]), remainder);
  },
  pow: direct('Pow'),
  max({ onnx }, { dtype, inputs: [, bound] }, [a, b]) {
    // Runtimes fuse a Relu into the layer before it.
    const isRelu =
      dtype === 'float32' && bound!.op === 'constant' && !bound!.shape.length && bound!.attrs.data[0] === 0;
    return isRelu ? onnx.op('Relu', [a]) : onnx.op('Max', [a, b]);
  },
  min: direct('Min'),
  equal: direct('Equal'),
  less: ordering('Less'),
  lessEqual: ordering('LessOrEqual'),

  cast({ onnx }, { dtype, inputs: [from] }, [x]) {
    if (dtype !== 'bool' || from!.dtype !== 'int32') return onnx.cast(x, dtype);
    // ONNX Runtime would merge a `Cast` with one from float32 before it, and so make 0.5 true.
    return onnx.op('Not', [onnx.op('Equal', [x, onnx.scalar('int32', 0)])]);
  },
  not: direct('Not'),
  and: direct('And'),
  or: direct('Or'),
  select({ onnx }, { dtype }, [condition, a, b]) {
    // ONNX Runtime has no `Where` for booleans.
    const chosen = onnx.where(condition, asNumber(onnx, a, dtype), asNumber(onnx, b, dtype));
    return dtype === 'bool' ? onnx.cast(chosen, 'bool') : chosen;
  },

  reduce({ onnx }, { attrs: { kind, axes } }, [x]) {
    if (axes.length === 0) return x;
    if (kind === 'sum') return onnx.op('ReduceSum', [x, onnx.integers(axes)], { keepdims: 0 });
    return onnx.op(REDUCTIONS[kind], [x], { axes, keepdims: 0 });
  },
  argMax({ onnx }, { attrs: { axis }, inputs }, [x]) {
    const { dtype } = inputs[0]!;
    const candidates = dtype === 'float32' ? markLargest(onnx, x, axis) : asNumber(onnx, x, dtype);
    return onnx.cast(onnx.op('ArgMax', [candidates], { axis, keepdims: 0 }), 'int32');
  },

  reshape({ onnx, graph }, node, [x]) {
    const shape = graph.shapeOf(node);
    const withWildcard = shape.map(({ fixed, perRow }) => (perRow > 0 ? -1 : fixed));
    const isInferable = !withWildcard.includes(0) && withWildcard.indexOf(-1) === withWildcard.lastIndexOf(-1);
    return isInferable ? onnx.reshape(x, withWildcard) : onnx.op('Reshape', [x, onnx.lengths(shape)], { allowzero: 1 });
  },
  transpose: ({ onnx }, { attrs }, [x]) => onnx.transpose(x, attrs.permutation),
  broadcast: ({ onnx, graph }, node, [x]) => onnx.op('Expand', [x, onnx.lengths(graph.shapeOf(node))]),
  slice({ onnx, graph }, node, [x]) {
    const { strides } = node.attrs;
    const [begin, shape] = [graph.beginOf(node), graph.shapeOf(node)];
    const axes = [...shape.keys()].filter(
      (axis) => strides[axis]! < 0 || node.shape[axis] !== node.inputs[0]!.shape[axis],
    );
    const ends = axes.map((axis) => {
      const endOf = (part: 'fixed' | 'perRow'): number => begin[axis]![part] + shape[axis]![part] * strides[axis]!;
      return { fixed: endOf('fixed') < 0 ? BEFORE_THE_START : endOf('fixed'), perRow: endOf('perRow') };
    });
    if (axes.length === 0) return x;
    const starts = onnx.lengths(axes.map((axis) => begin[axis]!));
    const steps = onnx.integers(axes.map((axis) => strides[axis]!));
    return onnx.op('Slice', [x, starts, onnx.lengths(ends), onnx.integers(axes), steps]);
  },
  pad: ({ onnx }, { attrs }, [x]) => onnx.op('Pad', [x, onnx.integers(padsOf(attrs.padding))]),
  concat: ({ onnx }, { attrs }, parts) => onnx.op('Concat', parts, { axis: attrs.axis }),

  gather: ({ onnx }, { inputs }, [table, ids]) =>
    onnx.op('Gather', [table, strictIds(onnx, ids, inputs[1]!, inputs[0]!.shape[0]!)]),
  scatterAdd({ onnx, graph }, node, [ids, rows]) {
    const zeros = onnx.op('Expand', [onnx.scalar(node.dtype, 0), onnx.lengths(graph.shapeOf(node))]);
    const strict = strictIds(onnx, ids, node.inputs[0]!, node.attrs.rowCount);
    const column = onnx.reshape(strict, node.shape.map(() => 1).with(0, -1));
    const indices = onnx.op('Expand', [column, onnx.op('Shape', [rows])]);
    return onnx.op('ScatterElements', [zeros, indices, rows], { reduction: 'add' });
  },

  matMul({ onnx }, { attrs, shape }, [a, b]) {
    const transposedIf = (isTransposed: boolean, x: Tensor): Tensor =>
      isTransposed ? onnx.transpose(x, shape.length === 2 ? [1, 0] : [0, 2, 1]) : x;
    return onnx.op('MatMul', [transposedIf(attrs.transposeA, a), transposedIf(attrs.transposeB, b)]);
  },
  conv: convolution,
  depthwiseConv: convolution,
  convInputGrad: transposedConvolution,
  depthwiseConvInputGrad: transposedConvolution,
  maxPool: pooling,
  avgPool: pooling,

  after: (_context, _node, [value]) => value,
  allReduce: (_context, _node, [x]) => x,
  hostCall(_context, { attrs }) {
    throw cannotExpress(`the host call ${attrs.kernel}`, 'Build that step from compiled operations instead.');
  },
  ...tableOf(['convFilterGrad', 'depthwiseConvFilterGrad', 'maxPoolGrad', 'avgPoolGrad'], () => refuse),
  ...tableOf(['sumDuplicates', 'assign', 'assignRows'], () => refuse),
};
