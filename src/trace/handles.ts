// Handles: the objects of a traced function by which a hook or a caller asks for a value.
import * as tf from '@tensorflow/tfjs';
import { type Rule, rule } from '../runtime/options.js';
import { type Handle, UpdateOp } from './trace.js';

/** An output holds far fewer, but a hook among the outputs may lead to anything. */
const MOST_OBJECTS_SEARCHED = 20_000;

export function isVariable(value: unknown): value is tf.Variable | tf.LayerVariable {
  return value instanceof tf.Variable || value instanceof tf.LayerVariable;
}

export function isHandle(value: unknown): value is Handle {
  return value instanceof UpdateOp || value instanceof tf.Tensor || value instanceof tf.LayerVariable;
}

export const isTensor: Rule = rule('a tensor', (value) => value instanceof tf.Tensor);

/** Every handle in what a function returned, by path, the shortest paths first. */
export function findHandles(outputs: unknown): Map<string, Handle> {
  const handles = new Map<string, Handle>();
  const seen = new Set<unknown>();
  const queue: [path: string, value: unknown][] = [['', outputs]];
  for (const [path, value] of queue) {
    if (isHandle(value)) handles.set(path, value);
    if (!mayHoldHandles(value) || seen.has(value) || seen.size >= MOST_OBJECTS_SEARCHED) continue;
    seen.add(value);
    for (const [key, held] of entriesOf(value)) queue.push([`${path}[${JSON.stringify(key)}]`, held]);
  }
  return handles;
}

function mayHoldHandles(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if (Array.isArray(value)) return typeof value[0] !== 'number';
  return !(value instanceof tf.Tensor || value instanceof tf.LayerVariable || value instanceof tf.layers.Layer);
}

function entriesOf(holder: object): [string, unknown][] {
  if (holder instanceof Map) return [...holder].filter(([key]) => typeof key === 'string');
  // By descriptor, so that no getter runs.
  return Object.keys(holder).map((key) => [key, Object.getOwnPropertyDescriptor(holder, key)!.value]);
}
