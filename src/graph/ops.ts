// The primitives of the IR and their attributes. Exports store these, so an op's meaning never changes once released.
// Every rule table is keyed by `OpName`: a new op does not compile until each table has it.
import type { Json } from '../runtime/saved-state.js';
import type { DType, Shape, TensorData } from '../runtime/value.js';

/** One operand, the same shape out. `round` goes to even. `neg`, `abs` and `sign` also take int32; the rest float32. */
export const UNARY_OPS = [
  'neg',
  'abs',
  'sign',
  'floor',
  'ceil',
  'round',
  'sqrt',
  'exp',
  'expm1',
  'log',
  'log1p',
  'tanh',
  'sigmoid',
  'erf',
  'sin',
  'cos',
] as const;

/**
 * Two float32 or two int32 operands, broadcast as in NumPy. `max` and `min` give NaN if either operand is NaN.
 * `mod` takes the divisor's sign. On int32, `div` rounds down, dividing by 0 gives 0, and `pow` is not defined.
 */
export const BINARY_OPS = ['add', 'sub', 'mul', 'div', 'mod', 'pow', 'max', 'min'] as const;

/** Two operands of one dtype, broadcast; gives bool. False if either is NaN. */
export const COMPARISON_OPS = ['equal', 'less', 'lessEqual'] as const;

export type UnaryOp = (typeof UNARY_OPS)[number];
export type BinaryOp = (typeof BINARY_OPS)[number];
export type ComparisonOp = (typeof COMPARISON_OPS)[number];
export type Reduction = 'sum' | 'prod' | 'max' | 'min';

type Pair = readonly [number, number];
type None = Record<never, never>;

/** How a window moves over the height and width of `[batch, height, width, channels]`. */
export interface Window {
  readonly strides: Pair;
  readonly dilations: Pair;
  /** `[[top, bottom], [left, right]]`. */
  readonly padding: readonly [Pair, Pair];
}

/** A pooling window. Padding takes no part in a maximum, and is not counted in an average. */
export interface PoolWindow extends Window {
  readonly size: Pair;
}

/** Each op's attributes. The comment gives its operands. */
export interface OpAttrs extends Record<UnaryOp | BinaryOp | ComparisonOp, None> {
  /** Filled for each run. */
  input: { readonly name: string; readonly shape: Shape; readonly dtype: DType };
  constant: { readonly shape: Shape; readonly dtype: DType; readonly data: TensorData };
  /** The variable as it was before the run, whatever the run assigns. */
  variable: { readonly name: string; readonly shape: Shape; readonly dtype: DType };
  /** `(key: int32[2])`. Uniform float32 in [0, 1), exactly as `random.ts` defines it. */
  random: { readonly site: number; readonly shape: Shape };

  /** `(x)`. To int32 rounds towards 0; to bool is `x != 0`. */
  cast: { readonly dtype: DType };
  /** `(x: bool)`. */
  not: None;
  /** `(a: bool, b: bool)`, broadcast. */
  and: None;
  /** `(a: bool, b: bool)`, broadcast. */
  or: None;
  /** `(condition: bool, ifTrue, ifFalse)`, all broadcast. */
  select: None;

  /** `(x)`, float32 or int32. Drops `axes`, which ascend. `max` and `min` propagate NaN. */
  reduce: { readonly kind: Reduction; readonly axes: readonly number[] };
  /** `(x)`. The int32 index of the first largest element. A NaN is never larger than a number. */
  argMax: { readonly axis: number };

  /** `(x)`. */
  reshape: { readonly shape: Shape };
  /** `(x)`. Axis `i` of the result is axis `permutation[i]` of `x`. */
  transpose: { readonly permutation: readonly number[] };
  /** `(x)`, as in NumPy. */
  broadcast: { readonly shape: Shape };
  /** `(x)`. Along each axis, `shape[i]` elements from `begin[i]`, `strides[i]` apart. A stride may be negative. */
  slice: { readonly begin: readonly number[]; readonly strides: readonly number[]; readonly shape: Shape };
  /** `(x)`. Adds `[before, after]` zeros on each axis. */
  pad: { readonly padding: readonly Pair[] };
  /** `(...parts)`. */
  concat: { readonly axis: number };

  /** `(table, ids: int32[n])`. The table's rows. An id outside it is an error that names the id, here and below. */
  gather: None;
  /** `(ids: int32[n], rows)`. A table of zeros with each row added at its id, in order: the gradient of `gather`. */
  scatterAdd: { readonly rowCount: number };
  /** `(ids: int32[n], rows)`. Each row replaced by the sum, in order, of all the rows that have its id. */
  sumDuplicates: None;

  /** `(a, b)`, float32: two matrices, or two stacks of as many matrices. */
  matMul: { readonly transposeA: boolean; readonly transposeB: boolean };
  /** `(x, filter: [height, width, in, out])`. */
  conv: Window;
  /** `(dy, filter)`. `shape` is that of `x`. It is also the transposed convolution. */
  convInputGrad: Window & { readonly shape: Shape };
  /** `(x, dy)`. `shape` is the filter's. */
  convFilterGrad: Window & { readonly shape: Shape };
  /** `(x, filter: [height, width, in, multiplier])`. */
  depthwiseConv: Window;
  /** `(dy, filter)`. `shape` is that of `x`. */
  depthwiseConvInputGrad: Window & { readonly shape: Shape };
  /** `(x, dy)`. `shape` is the filter's. */
  depthwiseConvFilterGrad: Window & { readonly shape: Shape };
  /** `(x)`. Propagates NaN. */
  maxPool: PoolWindow;
  /** `(x, dy)`. Each window's gradient goes to its first largest element. */
  maxPoolGrad: PoolWindow;
  /** `(x)`. */
  avgPool: PoolWindow;
  /** `(dy)`. `shape` is that of `x`. */
  avgPoolGrad: PoolWindow & { readonly shape: Shape };

  /** `(value)`. Stores it in the variable as the run ends, and yields it. */
  assign: { readonly name: string };
  /** `(ids: int32[n], rows)`. Stores those rows alone, and yields them. Repeated ids carry equal rows. */
  assignRows: { readonly name: string };
  /** `(value, ...others)`. Yields `value`, and makes the others run too. */
  after: None;

  /** `(x)`. The sum of `x` over a cluster's replicas; `x` itself in a lone process. */
  allReduce: None;
  /** `(...operands)`. Result number `output` of a TF.js kernel that has no lowering. */
  hostCall: {
    readonly kernel: string;
    /** The kernel's name for each operand. */
    readonly operands: readonly string[];
    readonly options: Json;
    readonly output: number;
    readonly shape: Shape;
    readonly dtype: DType;
  };
}

export type OpName = keyof OpAttrs;

const ELEMENTWISE_OPS: readonly OpName[] = [
  ...UNARY_OPS,
  ...BINARY_OPS,
  ...COMPARISON_OPS,
  'cast',
  'not',
  'and',
  'or',
  'select',
];

/** Whether each element of the result comes from the operands' elements at the same position, after broadcasting. */
export const isElementwise = (op: OpName): boolean => ELEMENTWISE_OPS.includes(op);

/** The entries of a rule table for a family of ops. */
export function tableOf<Op extends OpName, Rule>(ops: readonly Op[], ruleFor: (op: Op) => Rule): Record<Op, Rule> {
  return Object.fromEntries(ops.map((op) => [op, ruleFor(op)])) as Record<Op, Rule>;
}
