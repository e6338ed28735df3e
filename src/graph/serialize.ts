// The stored form of a graph. Reading one trusts nothing: each node's attributes are checked against a schema, and its
// operands by the same type rules as a traced node's. The enclosing file handles versions and checksums.
import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex, concatBytes } from '@noble/hashes/utils';
import * as v from 'valibot';
import { DataLossError, messageOf } from '../runtime/errors.js';
import type { Json } from '../runtime/saved-state.js';
import { ARRAY_OF, bytesOf, sizeOf, type TensorData } from '../runtime/value.js';
import { Graph, type Node, prune } from './graph.js';
import { BINARY_OPS, COMPARISON_OPS, type OpAttrs, type OpName, tableOf, UNARY_OPS } from './ops.js';
import { isOpName } from './types.js';

/** An op, the indices of its operands among the nodes before it, and its attributes. */
type StoredNode = readonly [op: string, operands: readonly number[], attrs: Json];

/**
 * The nodes that some outputs need. A constant has an `offset` into a {@link ConstantPool}'s bytes in place of its
 * data.
 */
type StoredGraph = { readonly nodes: readonly StoredNode[]; readonly outputs: readonly number[] };

/** The data of the constants of several graphs. Equal ones are stored once. */
export class ConstantPool {
  readonly #parts: Uint8Array[] = [];
  readonly #offsetByDigest = new Map<string, number>();
  #length = 0;

  /** Returns the offset at which `data` is stored. */
  add(data: TensorData): number {
    const bytes = bytesOf(data);
    const digest = bytesToHex(sha256(bytes));
    if (!this.#offsetByDigest.has(digest)) {
      this.#offsetByDigest.set(digest, this.#length);
      this.#parts.push(bytes);
      this.#length += bytes.length;
    }
    return this.#offsetByDigest.get(digest)!;
  }

  toBytes(): Uint8Array {
    return concatBytes(...this.#parts);
  }
}

export function serializeGraph(outputs: readonly Node[], constants: ConstantPool): StoredGraph {
  const nodes = prune(outputs);
  const indices = new Map(nodes.map((node, index) => [node, index]));
  const indexOf = (node: Node): number => indices.get(node)!;
  const attrsOf = (node: Node): Json =>
    node.op === 'constant'
      ? { shape: node.shape, dtype: node.dtype, offset: constants.add(node.attrs.data) }
      : (node.attrs as Json);
  return {
    nodes: nodes.map((node) => [node.op, node.inputs.map(indexOf), attrsOf(node)]),
    outputs: outputs.map(indexOf),
  };
}

/** Engines index with 32 bits. */
export const MOST_ELEMENTS = 2 ** 31;

const integer = v.pipe(v.number(), v.integer(), v.gtValue(-MOST_ELEMENTS), v.ltValue(MOST_ELEMENTS));
const count = v.pipe(integer, v.minValue(0));
const counts = v.array(count);
const countPair = v.strictTuple([count, count]);
const positive = v.pipe(integer, v.minValue(1));
const positivePair = v.strictTuple([positive, positive]);
const json = v.custom<Json>((value) => value !== undefined);
const name = v.string();
const dtype = v.picklist(['float32', 'int32', 'bool']);
const shape = counts;
const window = { strides: positivePair, dilations: positivePair, padding: v.strictTuple([countPair, countPair]) };
const poolWindow = { ...window, size: positivePair };

interface Form<Attrs> {
  readonly operands: number | 'oneOrMore' | 'any';
  readonly attrs: v.GenericSchema<unknown, Attrs>;
}

const form = <Entries extends v.ObjectEntries>(operands: Form<unknown>['operands'], entries: Entries) => ({
  operands,
  attrs: v.object(entries),
});

const bare = (operands: number): Form<Record<never, never>> => form(operands, {});

const storedConstant = v.object({ shape, dtype, offset: count });

const forms: { [Op in Exclude<OpName, 'constant'>]: Form<OpAttrs[Op]> } = {
  input: form(0, { name, shape, dtype }),
  variable: form(0, { name, shape, dtype }),
  random: form(1, { site: count, shape }),

  ...tableOf([...UNARY_OPS, 'not', 'allReduce'], () => bare(1)),
  ...tableOf([...BINARY_OPS, ...COMPARISON_OPS, 'and', 'or', 'gather', 'sumDuplicates'], () => bare(2)),
  select: bare(3),
  cast: form(1, { dtype }),
  reduce: form(1, { kind: v.picklist(['sum', 'prod', 'max', 'min']), axes: counts }),
  argMax: form(1, { axis: count }),

  reshape: form(1, { shape }),
  transpose: form(1, { permutation: counts }),
  broadcast: form(1, { shape }),
  slice: form(1, { begin: v.array(integer), strides: v.array(integer), shape }),
  pad: form(1, { padding: v.array(countPair) }),
  concat: form('oneOrMore', { axis: count }),
  scatterAdd: form(2, { rowCount: count }),

  matMul: form(2, { transposeA: v.boolean(), transposeB: v.boolean() }),
  conv: form(2, window),
  convInputGrad: form(2, { ...window, shape }),
  convFilterGrad: form(2, { ...window, shape }),
  depthwiseConv: form(2, window),
  depthwiseConvInputGrad: form(2, { ...window, shape }),
  depthwiseConvFilterGrad: form(2, { ...window, shape }),
  maxPool: form(1, poolWindow),
  maxPoolGrad: form(2, poolWindow),
  avgPool: form(1, poolWindow),
  avgPoolGrad: form(1, { ...poolWindow, shape }),

  assign: form(1, { name }),
  assignRows: form(2, { name }),
  after: form('oneOrMore', {}),
  hostCall: form('any', { kernel: name, operands: v.array(name), options: json, output: count, shape, dtype }),
};

const storedGraph = v.object({ nodes: v.array(v.strictTuple([name, counts, json])), outputs: counts });

function readConstant(graph: Graph, attrs: Json, constants: Uint8Array): Node {
  const { shape, dtype, offset } = v.parse(storedConstant, attrs);
  const end = offset + sizeOf(shape) * ARRAY_OF[dtype].BYTES_PER_ELEMENT;
  if (end > constants.length) throw new RangeError('a constant lies outside the stored data');
  const { buffer } = new Uint8Array(constants.subarray(offset, end));
  const data = new ARRAY_OF[dtype](buffer);
  if (dtype === 'bool' && data.some((element) => element > 1)) throw new RangeError('a boolean is neither 0 nor 1');
  return graph.constant({ shape, dtype, data });
}

/** Refuses a node for which an engine's offsets would overflow. The type rules do not bound sizes. */
function checkLimits(node: Node): void {
  // An empty tensor's other axes count too, because its strides are their products.
  if (sizeOf(node.shape.filter((length) => length > 0)) > MOST_ELEMENTS)
    throw new RangeError(`${node.op} yields more elements than an engine can hold`);
  if (!('dilations' in node.attrs)) return;
  const { padding, dilations, strides } = node.attrs;
  const margin = (axis: 0 | 1): number =>
    padding[axis][0] + padding[axis][1] + Math.max(dilations[axis], strides[axis]);
  for (const { shape } of [node, node.inputs[0]!]) {
    const padded = shape.map((length, axis) =>
      axis === 1 || axis === 2 ? length + margin((axis - 1) as 0 | 1) : length,
    );
    if (sizeOf(padded) > MOST_ELEMENTS) throw new RangeError(`the window of ${node.op} reaches too far`);
  }
}

function readOperation(graph: Graph, op: Exclude<OpName, 'constant'>, operands: Node[], attrs: Json): Node {
  const expected = forms[op].operands;
  const fits = expected === 'any' || (expected === 'oneOrMore' ? operands.length > 0 : operands.length === expected);
  if (!fits) throw new RangeError(`${op} cannot take ${operands.length} operands`);
  const node = graph.add<OpName>(op, operands, v.parse(forms[op].attrs, attrs));
  checkLimits(node);
  return node;
}

/** Builds a new graph and returns its outputs. Throws `DataLossError` if `stored` is invalid. */
export function deserializeGraph(stored: unknown, constants: Uint8Array): Node[] {
  const graph = new Graph();
  const nodes: Node[] = [];
  const nodeAt = (index: number): Node => {
    if (index >= nodes.length) throw new RangeError(`node ${index} is used before it is defined`);
    return nodes[index]!;
  };
  try {
    const parsed = v.parse(storedGraph, stored);
    for (const [op, operands, attrs] of parsed.nodes) {
      if (!isOpName(op)) throw new RangeError(`there is no op "${op}"`);
      nodes.push(
        op === 'constant'
          ? readConstant(graph, attrs, constants)
          : readOperation(graph, op, operands.map(nodeAt), attrs),
      );
    }
    return parsed.outputs.map(nodeAt);
  } catch (cause) {
    throw new DataLossError(`The stored graph is not valid at node ${nodes.length}: ${messageOf(cause)}`, { cause });
  }
}
