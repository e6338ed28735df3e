// Prints a graph as text, for tests and for debugging an engine.

import { roundToDigits } from '../runtime/numbers.js';
import { formatType } from '../runtime/value.js';
import { type Node, prune } from './graph.js';

const MOST_ELEMENTS_SHOWN = 4;

function formatAttrs(node: Node): string[] {
  if (node.op === 'constant') {
    const { data } = node.attrs;
    const shown = Array.from(data.subarray(0, MOST_ELEMENTS_SHOWN), (element) => `${roundToDigits(element, 7)}`);
    return data.length > shown.length ? [...shown, '…'] : shown;
  }
  return Object.entries(node.attrs)
    .filter(([key, value]) => key !== 'shape' && key !== 'dtype' && value !== false)
    .map(([key, value]) => (value === true ? key : `${key}=${JSON.stringify(value)}`));
}

/** Prints the nodes that `outputs` need, one per line: `%2: float32[8, 1] = matMul %0 %1 transposeB`. */
export function printGraph(outputs: readonly Node[]): string {
  const nodes = prune(outputs);
  const labels = new Map(nodes.map((node, index) => [node, `%${index}`]));
  const label = (node: Node): string => labels.get(node)!;
  const lines = nodes.map((node) => {
    const definition = [node.op, ...node.inputs.map(label), ...formatAttrs(node)].join(' ');
    return `${label(node)}: ${formatType(node)} = ${definition}`;
  });
  return [...lines, `return ${outputs.map(label).join(' ')}`].join('\n');
}
