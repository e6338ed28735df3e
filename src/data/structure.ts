// An element of a dataset is a structure: objects, and lists of whole tensors, with columns at the leaves.
import type { Tensor } from '@tensorflow/tfjs';
import type { Value } from '../runtime/value.js';
import { castCells, isColumn, isList, isTensor, type TextValue, toCells } from './columns.js';

/** A leaf with its path: `features/age`. */
export interface Leaf {
  readonly path: string;
  readonly value: unknown;
}

/** True for a container of named or numbered parts, and false for a single column. */
export function isBranch(value: unknown): value is Readonly<Record<string, unknown>> {
  if (typeof value !== 'object' || value === null || isColumn(value) || isTensor(value)) return false;
  if (Array.isArray(value)) return isColumn(value[0]) || isTensor(value[0]);
  return !isList(value) && !(value instanceof Date);
}

export const joinPath = (prefix: string, key: string): string => (prefix === '' ? key : `${prefix}/${key}`);

/** How a message refers to a leaf. */
export const labelOf = (path: string): string => (path === '' ? 'The data' : `The column "${path}"`);

/** The same structure with each leaf replaced. A part that is `undefined` is left out. */
function mapLeaves(structure: unknown, replace: (leaf: unknown, path: string) => unknown, path = ''): unknown {
  if (!isBranch(structure)) return replace(structure, path);
  const parts = Object.entries(structure)
    .filter(([, part]) => part !== undefined)
    .map(([key, part]) => [key, mapLeaves(part, replace, joinPath(path, key))] as const);
  return Array.isArray(structure) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
}

export function leavesOf(structure: unknown): Leaf[] {
  const leaves: Leaf[] = [];
  mapLeaves(structure, (value, path) => leaves.push({ path, value }));
  return leaves;
}

/** Compiles a function that quickly builds structures of the same form as this one. */
export function structureMaker<Argument>(
  structure: unknown,
  leafMaker: (path: string) => (argument: Argument) => unknown,
  path = '',
): (argument: Argument) => unknown {
  if (!isBranch(structure)) return leafMaker(path);
  const keys = Object.keys(structure).filter((key) => structure[key] !== undefined);
  const makers = keys.map((key) => structureMaker(structure[key], leafMaker, joinPath(path, key)));
  if (Array.isArray(structure)) return (argument) => makers.map((make) => make(argument));
  const blank = Object.fromEntries<unknown>(keys.map((key) => [key, null]));
  return (argument) => {
    const made = { ...blank };
    for (let index = 0; index < keys.length; index++) made[keys[index]!] = makers[index]!(argument);
    return made;
  };
}

/** `Element`, with a `Value` in place of each tensor. */
export type WithoutTensors<Element> = Element extends Tensor
  ? Value
  : Element extends Value | TextValue | ArrayBufferView | Date
    ? Element
    : { [Key in keyof Element]: WithoutTensors<Element[Key]> };

function holdsTensor(value: unknown): boolean {
  return isBranch(value) ? Object.values(value).some(holdsTensor) : isTensor(value);
}

/** Reads the tensors of an element, so that they can be disposed. */
export function withoutTensors<Element>(element: Element): WithoutTensors<Element> {
  const read = (leaf: unknown, path: string) =>
    isTensor(leaf) ? castCells(toCells(leaf, labelOf(path)), labelOf(path)) : leaf;
  return (holdsTensor(element) ? mapLeaves(element, read) : element) as WithoutTensors<Element>;
}
