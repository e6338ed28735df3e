// From one TF.js kernel to nodes of the graph: its lowering if it has one, and otherwise a call back into TF.js.
import type { Graph, Node } from '../../graph/graph.js';
import { TraceError } from '../../runtime/errors.js';
import { filterValues, mapValues } from '../../runtime/records.js';
import type { Json } from '../../runtime/saved-state.js';
import { Value } from '../../runtime/value.js';
import { runKernelOnHost } from '../host-call.js';
import { ACTIVATIONS } from './activations.js';
import { ELEMENTWISE } from './elementwise.js';
import { Emitter } from './emitter.js';
import { INDEXING } from './indexing.js';
import { INVERSE_TRIGONOMETRY } from './inverse-trigonometry.js';
import { LAYOUT } from './layout.js';
import type { Lowerings, Operands } from './lowering.js';
import { PRODUCTS } from './products.js';
import { REDUCTIONS } from './reductions.js';
import { TOP_K } from './top-k.js';
import { WINDOWS } from './windows.js';

export const LOWERINGS: Lowerings = {
  ...ELEMENTWISE,
  ...INVERSE_TRIGONOMETRY,
  ...ACTIVATIONS,
  ...REDUCTIONS,
  ...TOP_K,
  ...LAYOUT,
  ...INDEXING,
  ...PRODUCTS,
  ...WINDOWS,
};

/** Kernels whose results have a shape that their operands' values decide. */
export const VALUE_SHAPED_KERNELS: ReadonlySet<string> = new Set([
  'Unique',
  'NonMaxSuppressionV3',
  'NonMaxSuppressionV4',
  'NonMaxSuppressionV5',
  'RaggedGather',
  'RaggedRange',
  'RaggedTensorToTensor',
  'SparseFillEmptyRows',
  'SparseSegmentMean',
  'SparseSegmentSum',
]);

function callHost(graph: Graph, kernel: string, inputs: Readonly<Record<string, Node>>, options: object): Node[] {
  const nodes = Object.values(inputs);
  const isConstant = nodes.every(({ op }) => op === 'constant');
  if (!isConstant && VALUE_SHAPED_KERNELS.has(kernel)) {
    throw new TraceError(
      `The shape that ${kernel} gives depends on the values that it is given, and a compiled step needs its shapes ` +
        'beforehand. Move this op into the input pipeline, or use a mask of a fixed shape.',
    );
  }
  // One run, on zeros where values are not known yet, shows the types of the results.
  const samples = mapValues(inputs, (node) =>
    node.op === 'constant' ? new Value(node.shape, node.dtype, node.attrs.data) : Value.zeros(node),
  );
  const results = runKernelOnHost(kernel, samples, options);
  if (isConstant) return results.map((result) => graph.constant(result));

  const given = filterValues({ ...options }, (option) => option !== undefined) as Json;
  return results.map(({ shape, dtype }, output) =>
    graph.add('hostCall', nodes, { kernel, operands: Object.keys(inputs), options: given, output, shape, dtype }),
  );
}

/** One node for each of the kernel's results. `inputs` are keyed as TF.js names them, a list by '0', '1', ... */
export function lowerKernel(
  graph: Graph,
  kernel: string,
  inputs: Readonly<Record<string, Node>>,
  attrs: object = {},
): Node[] {
  const lowering = LOWERINGS[kernel];
  if (!lowering) return callHost(graph, kernel, inputs, attrs);
  return [lowering(new Emitter(graph), inputs as Operands, attrs as never)].flat();
}
