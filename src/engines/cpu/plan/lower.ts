// Turns each node of a graph into a view, and the operations that fill it.
import type { Node, NodeOf } from '../../../graph/graph.js';
import {
  BINARY_OPS,
  type BinaryOp,
  COMPARISON_OPS,
  type ComparisonOp,
  type OpName,
  tableOf,
  UNARY_OPS,
  type UnaryOp,
} from '../../../graph/ops.js';
import { siteSalts } from '../../../graph/random.js';
import { InvalidArgumentError } from '../../../runtime/errors.js';
import { type DType, formatType, sameType, sizeOf, type TensorType } from '../../../runtime/value.js';
import { host } from '../ir/instructions.js';
import type { FunctionName } from '../kernels/elementwise.js';
import type { Kernel } from '../kernels/kernel.js';
import { TARGETS } from '../target.js';
import { convInputGrad } from './lower-conv-input-grad.js';
import { isWorthLookingUp, type PoolGradient, pooledFilterGrad, pooledInputGrad } from './lower-pooled-gradients.js';
import { matMul } from './lower-products.js';
import { argMax, reduce } from './lower-reductions.js';
import { checkedIds, gather, scatterAdd, sumDuplicates } from './lower-rows.js';
import * as windowed from './lower-windows.js';
import { floatOf, type Hardware, Operations } from './operations.js';
import { broadcast, indices, narrow, pickAxes, type Region, scratch, type View, viewOf } from './view.js';

/**
 * A run's write to a variable, either whole or to the rows at `ids`. `value` and `ids` are never views of a variable.
 */
export interface Assignment {
  readonly variable: View;
  readonly value: View;
  readonly ids?: View;
}

export interface HostCall {
  readonly node: NodeOf<'hostCall'>;
  readonly operands: readonly View[];
  readonly result: View;
}

export class Lowering extends Operations {
  readonly views = new Map<Node, View>();
  readonly assignments: Assignment[] = [];
  readonly hostCalls: HostCall[] = [];
  readonly #variables = new Map<string, View>();
  readonly #assigned = new Set<string>();
  readonly #typeOf: (variable: string) => TensorType;

  /** `nodes` must be in graph order, and must include all their operands. */
  constructor(nodes: readonly Node[], typeOf: (variable: string) => TensorType, hardware: Hardware) {
    super(hardware);
    this.#typeOf = typeOf;
    for (const node of nodes) {
      this.label = node.op === 'hostCall' ? `hostCall ${node.attrs.kernel}` : node.op;
      this.node = node;
      const rule = rules[node.op] as Rule<OpName>;
      const operands = node.inputs.map((input) => this.views.get(input)!);
      this.views.set(node, this.reshape(rule(this, node, operands as Operands), node.shape));
    }
    this.node = undefined;
  }

  /**
   * A view of the variable, which must be of `type`. A graph's type rules cannot know the engine's variables, and
   * machine code checks no bounds, so this is where a graph from a file is checked against them.
   */
  variable(name: string, type: TensorType): View {
    const held = this.#typeOf(name);
    if (!sameType(held, type)) {
      throw new InvalidArgumentError(
        `The variable "${name}" is ${formatType(held)}, but the graph takes it for ${formatType(type)}.`,
      );
    }
    const { shape } = type;
    if (!this.#variables.has(name))
      this.#variables.set(name, viewOf({ kind: 'variable', name, size: sizeOf(shape) }, shape));
    return this.#variables.get(name)!;
  }

  /** The variable that the node assigns, whole or by rows. */
  assignedVariable({ op, attrs: { name }, shape, dtype }: NodeOf<'assign'> | NodeOf<'assignRows'>): View {
    const rowCount = this.#typeOf(name).shape[0] ?? 0;
    const variable = this.variable(name, { shape: op === 'assign' ? shape : shape.with(0, rowCount), dtype });
    if (this.#assigned.has(name)) throw new InvalidArgumentError(`The graph assigns the variable "${name}" twice.`);
    this.#assigned.add(name);
    return variable;
  }
}

/** The graph's type rules have already checked the number of operands. */
type Operands = [View, View, View, ...View[]];
/** Returns the node's elements, in any shape. */
type Rule<Op extends OpName> = (ops: Lowering, node: NodeOf<Op>, operands: Operands) => View;

const CASTS = {
  float32: { float32: undefined, int32: 'float32ToInt32', bool: 'float32ToBool' },
  int32: { float32: 'int32ToFloat32', int32: undefined, bool: 'int32ToBool' },
  bool: { float32: 'boolToFloat32', int32: 'boolToInt32', bool: undefined },
} as const;

function cast(ops: Operations, x: View, from: DType, to: DType): View {
  const name = CASTS[from][to];
  return name ? ops.map(name, x) : x;
}

/** A bool is stored as a mask of 0 or -1, so it must become 0 or 1 before it is compared by size. */
const ordered = (ops: Operations, x: View, dtype: DType): View => (dtype === 'bool' ? cast(ops, x, dtype, 'int32') : x);
const isZero = ({ region }: View): boolean => region.kind === 'literal' && region.bits === 0;
const isNumber = ({ region }: View): boolean => region.kind === 'literal' && !Number.isNaN(floatOf(region.bits));

const arithmetic: Rule<UnaryOp | BinaryOp | ComparisonOp> = (ops, { op, inputs }, operands) => {
  const { dtype } = inputs[0]!;
  if (dtype === 'float32') return ops.map(op, ...operands);
  return ops.map(`${op}Int` as FunctionName, ...operands.map((operand) => ordered(ops, operand, dtype)));
};

/** A constant bound that is not NaN, as in a relu, needs no test for NaN. */
const bounded =
  (name: 'atLeast' | 'atMost'): Rule<'max' | 'min'> =>
  (ops, node, operands) => {
    const [a, b] = operands;
    if (node.dtype !== 'float32' || !operands.some(isNumber)) return arithmetic(ops, node, operands);
    return isNumber(b) ? ops.map(name, a, b) : ops.map(name, b, a);
  };

const isDecayedVariable = ({ op, inputs }: Node): boolean =>
  op === 'mul' &&
  inputs.some((input) => input.op === 'variable') &&
  inputs.some((input) => input.op === 'constant' && input.shape.length === 0);

/**
 * The moving average of a dead unit's gradient decays into the subnormal numbers and stays there, and processors are
 * many times slower on those. TensorFlow has the processor flush them to zero. WebAssembly has no such mode, so a
 * moving average is flushed explicitly.
 */
const addition: Rule<'add'> = (ops, node, operands) => {
  const sum = arithmetic(ops, node, operands);
  return node.dtype === 'float32' && node.inputs.some(isDecayedVariable) ? ops.map('flushSubnormal', sum) : sum;
};

/** The max pool gradient that gives a convolution's `dy`, if there is one and the sparse kernel is faster for it. */
function asSparse({ views }: Lowering, window: windowed.Gradient, dy: Node): PoolGradient | undefined {
  if (dy.op !== 'maxPoolGrad') return undefined;
  const gradient = { pool: dy.attrs, x: views.get(dy.inputs[0]!)!, dy: views.get(dy.inputs[1]!)! };
  return isWorthLookingUp(window, gradient) ? gradient : undefined;
}

const hostCallKernel = (call: number): Kernel => ({
  name: 'hostCall',
  spec: call,
  target: TARGETS.wasm,
  units: 1,
  cycles: 0,
  emit: () => host.hostCall(call),
});

const rules: { [Op in OpName]: Rule<Op> } = {
  input: (_, { shape }) => viewOf({ kind: 'input', size: sizeOf(shape) }, shape),
  variable: (ops, { attrs }) => ops.variable(attrs.name, attrs),
  constant(ops, { attrs: { shape, dtype, data } }) {
    if (data.every((element) => Object.is(element, data[0]))) return broadcast(ops.literal(data[0] ?? 0, dtype), shape);
    const region: Region = { kind: 'constant', size: data.length, dtype, data };
    return viewOf(region, shape);
  },
  random(ops, { attrs: { site, shape } }, [key]) {
    const salted = siteSalts(site).map((salt, word) =>
      ops.map('xor', narrow(key, 0, word, 1), ops.literal(salt, 'int32')),
    );
    return ops.map('uniform', indices(shape), ...salted);
  },

  ...tableOf([...UNARY_OPS, ...BINARY_OPS, ...COMPARISON_OPS], () => arithmetic),
  add: addition,
  max: bounded('atLeast'),
  min: bounded('atMost'),
  cast: (ops, { inputs, dtype }, [x]) => cast(ops, x, inputs[0]!.dtype, dtype),
  not: (ops, _, [x]) => ops.map('not', x),
  and: (ops, _, [a, b]) => ops.map('and', a, b),
  or: (ops, _, [a, b]) => ops.map('or', a, b),
  select(ops, { shape }, [condition, a, b]) {
    if (isZero(b)) return broadcast(ops.map('keepIf', condition, a), shape);
    return isZero(a) ? broadcast(ops.map('keepUnless', condition, b), shape) : ops.map('select', condition, a, b);
  },

  reduce: (ops, { attrs, dtype }, [x]) => reduce(ops, x, attrs.axes, attrs.kind, dtype),
  argMax: (ops, { attrs, inputs: [input] }, [x]) =>
    argMax(ops, ordered(ops, x, input!.dtype), attrs.axis, input!.dtype),

  reshape: (_, __, [x]) => x,
  transpose: (_, { attrs }, [x]) => pickAxes(x, attrs.permutation),
  broadcast: (_, { shape }, [x]) => broadcast(x, shape),
  slice: (_, { attrs: { begin, strides, shape } }, [x]) => ({
    region: x.region,
    offset: begin.reduce((offset, start, axis) => offset + start * x.strides[axis]!, x.offset),
    shape,
    strides: strides.map((stride, axis) => stride * x.strides[axis]!),
  }),
  pad: (ops, { attrs }, [x]) => windowed.pad(ops, x, attrs.padding),
  concat(ops, { attrs: { axis }, shape }, parts) {
    // Each copy fuses with whatever computes its part, so that loop writes straight into the result.
    const result = scratch(shape);
    let start = 0;
    for (const part of parts) {
      ops.copyInto(narrow(result, axis, start, part.shape[axis]!), part);
      start += part.shape[axis]!;
    }
    return result;
  },

  gather: (ops, _, [table, ids]) => gather(ops, table, checkedIds(ops, ids, table.shape[0]!)),
  scatterAdd: (ops, { attrs: { rowCount }, dtype }, [ids, rows]) =>
    scatterAdd(ops, checkedIds(ops, ids, rowCount), rows, rowCount, dtype),
  sumDuplicates: (ops, _, [ids, rows]) => sumDuplicates(ops, ids, rows),

  matMul: (ops, { attrs }, [a, b]) => matMul(ops, attrs, a, b),
  conv: (ops, { attrs }, [x, filter]) => windowed.conv(ops, attrs, x, filter),
  convInputGrad(ops, { attrs, inputs }, [dy, filter]) {
    const sparse = asSparse(ops, attrs, inputs[0]!);
    return sparse ? pooledInputGrad(ops, attrs, sparse, filter) : convInputGrad(ops, attrs, dy, filter);
  },
  convFilterGrad(ops, { attrs, inputs }, [x, dy]) {
    const sparse = asSparse(ops, attrs, inputs[1]!);
    return sparse ? pooledFilterGrad(ops, attrs, x, sparse) : windowed.convFilterGrad(ops, attrs, x, dy);
  },
  depthwiseConv: (ops, { attrs }, [x, filter]) => windowed.depthwiseConv(ops, attrs, x, filter),
  depthwiseConvInputGrad: (ops, { attrs }, [dy, filter]) => windowed.depthwiseConvInputGrad(ops, attrs, dy, filter),
  depthwiseConvFilterGrad: (ops, { attrs }, [x, dy]) => windowed.depthwiseConvFilterGrad(ops, attrs, x, dy),
  maxPool: (ops, { attrs }, [x]) => windowed.maxPool(ops, attrs, x),
  maxPoolGrad: (ops, { attrs }, [x, dy]) => windowed.maxPoolGrad(ops, attrs, x, dy),
  avgPool: (ops, { attrs }, [x]) => windowed.avgPool(ops, attrs, x),
  avgPoolGrad: (ops, { attrs }, [dy]) => windowed.avgPoolGrad(ops, attrs, dy),

  assign(ops, node, [value]) {
    ops.assignments.push({ variable: ops.assignedVariable(node), value: ops.snapshot(value) });
    return value;
  },
  assignRows(ops, node, [ids, rows]) {
    const variable = ops.assignedVariable(node);
    const checked = checkedIds(ops, ids, variable.shape[0]!);
    ops.assignments.push({ variable, value: ops.snapshot(rows), ids: ops.snapshot(checked) });
    return rows;
  },
  after: (_, __, [value]) => value,

  allReduce: (_, __, [x]) => x,
  hostCall(ops, node, given) {
    const call = { operands: given.map((operand) => ops.contiguous(operand)), result: scratch(node.shape) };
    const kernel = hostCallKernel(ops.hostCalls.push({ node, ...call }) - 1);
    return ops.add({ kind: 'call', kernel, ...call, mayThrow: true });
  },
};
