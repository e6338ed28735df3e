// Follows one NaN or infinity back through a step, to the node that made it from finite operands. It follows one
// element at a time, so it never strays to a non-finite value that was absorbed on the way, such as an attention mask's.
import type { Node } from '../graph/graph.js';
import { isElementwise } from '../graph/ops.js';
import { stridesOf } from '../graph/shapes.js';
import type { Shape, TensorData } from '../runtime/value.js';
import type { StepValues } from './step-values.js';

/** One element of a node's value. */
export interface Element {
  readonly node: Node;
  readonly index: number;
  readonly value: number;
}

/** 0 for a finite number. -Infinity ranks lowest of the rest, because masks hold it on purpose. */
function severity(value: number): number {
  if (Number.isFinite(value)) return 0;
  if (Number.isNaN(value)) return 3;
  return value > 0 ? 2 : 1;
}

function worstIn(node: Node, data: TensorData): Element {
  let index = 0;
  for (let at = 0; at < data.length; at++) {
    if (!Number.isFinite(data[at]) && severity(data[at]!) > severity(data[index]!)) index = at;
  }
  return { node, index, value: data[index] ?? 0 };
}

/** The index in an operand of shape `from` that broadcasting takes to `index` in `to`. */
function indexBeforeBroadcast(index: number, to: Shape, from: Shape): number {
  const [outer, inner] = [stridesOf(to).slice(to.length - from.length), stridesOf(from)];
  return from.reduce((sum, length, axis) => sum + (Math.floor(index / outer[axis]!) % length) * inner[axis]!, 0);
}

/** The elements that `element` was computed from. Where an op mixes many, the worst of each operand stands for them. */
async function sourcesOf({ node, index }: Element, values: StepValues): Promise<Element[]> {
  const sourceIn = async (operand: Node): Promise<Element> => {
    const data = await values.of(operand);
    const isBroadcast = isElementwise(node.op) || node.op === 'broadcast';
    if (!isBroadcast && node.op !== 'reshape') return worstIn(operand, data);
    const at = isBroadcast ? indexBeforeBroadcast(index, node.shape, operand.shape) : index;
    return { node: operand, index: at, value: data[at]! };
  };
  if (node.op === 'select') {
    const [condition, ifTrue, ifFalse] = node.inputs;
    return [await sourceIn((await sourceIn(condition!)).value ? ifTrue! : ifFalse!)];
  }
  const sources: Element[] = [];
  for (const operand of node.inputs) if (operand.dtype === 'float32') sources.push(await sourceIn(operand));
  return sources;
}

/**
 * An elementwise op may have overflowed in one element and been given a non-finite operand in another. Returns such an
 * operand's element, if its result is as bad as `element`.
 */
async function otherSourcesOf({ node, value }: Element, values: StepValues): Promise<Element[]> {
  if (!isElementwise(node.op) || node.op === 'select') return [];
  const results = await values.of(node);
  const sources: Element[] = [];
  for (const operand of node.inputs.filter(({ dtype }) => dtype === 'float32')) {
    const data = await values.of(operand);
    const sourceOf = (index: number): number => indexBeforeBroadcast(index, node.shape, operand.shape);
    const index = results.findIndex(
      (result, at) => severity(result) >= severity(value) && !Number.isFinite(data[sourceOf(at)]),
    );
    if (index >= 0) sources.push({ node: operand, index: sourceOf(index), value: data[sourceOf(index)]! });
  }
  return sources;
}

/** The elements from a non-finite one among `roots` back to its origin, which is last. Empty if the roots are finite. */
export async function findOrigin(roots: readonly Node[], values: StepValues): Promise<Element[]> {
  let candidates: Element[] = [];
  for (const root of roots.toSorted((a, b) => b.id - a.id)) candidates.push(worstIn(root, await values.of(root)));
  const path: Element[] = [];
  for (;;) {
    const [worst] = candidates.sort((a, b) => severity(b.value) - severity(a.value));
    if (!worst || Number.isFinite(worst.value)) return path;
    path.push(worst);
    candidates = await sourcesOf(worst, values);
    if (candidates.every(({ value }) => Number.isFinite(value))) candidates = await otherSourcesOf(worst, values);
  }
}
