// What a fused loop does for each element, as data: it can be compared, so that equal loops share their code.
import type { V128 } from '../assembler/builder.js';
import { i32x4 } from '../assembler/instructions.js';
import { accumulate, type Cursor, ELEMENT_BYTES, LANES, load, store, vectorsOf } from './cursor.js';
import { cyclesOf, FUNCTIONS, type FunctionName } from './elementwise.js';
import { shiftedTile, type Tile } from './loop-nest.js';

/** A tensor is named by its place among the kernel's tensors, and a term by its place among the terms. */
export type Term =
  | { readonly kind: 'load'; readonly tensor: number }
  /** The place of the element in a tensor that starts at address 0 and is never read. */
  | { readonly kind: 'index'; readonly tensor: number }
  | { readonly kind: 'literal'; readonly bits: number }
  /** What a matrix product has just summed. */
  | { readonly kind: 'product' }
  | { readonly kind: 'apply'; readonly name: FunctionName; readonly terms: readonly number[] };

export interface Store {
  readonly term: number;
  readonly tensor: number;
  /** Adds to a float32 tensor, in which places may repeat along any axis but the first. */
  readonly accumulates: boolean;
}

export interface Formula {
  readonly terms: readonly Term[];
  readonly stores: readonly Store[];
}

export function apply(name: FunctionName, ...operands: V128[]): V128 {
  const compute: (...operands: V128[]) => V128 = FUNCTIONS[name];
  return compute(...operands);
}

function indicesAt({ address, offset, strides }: Cursor, axis: number): V128 {
  const ahead = Array.from({ length: LANES }, (_, lane) => offset + lane * strides[axis]!);
  return i32x4.add(i32x4.shrU(i32x4.splat(address), Math.log2(ELEMENT_BYTES)), i32x4.ofLanes(ahead));
}

/** One vector's worth of a loop: `count` elements from each cursor. */
export interface Site {
  readonly cursors: readonly Cursor[];
  readonly count: number;
  /** The value of a `product` term. */
  readonly product?: V128;
}

/** The vectors of a tile, along `axis`. */
export function sitesOf(tile: Tile, axis: number): Site[] {
  return vectorsOf(tile.shape[axis]!).map(({ start, count }) => ({
    cursors: shiftedTile(tile, axis, start).cursors,
    count,
  }));
}

/** `values` are those of the terms before it. */
function termValue(term: Term, values: readonly V128[], { cursors, count, product }: Site, axis: number): V128 {
  switch (term.kind) {
    case 'load':
      return load(cursors[term.tensor]!, axis, count);
    case 'index':
      return indicesAt(cursors[term.tensor]!, axis);
    case 'literal':
      return i32x4.of(term.bits);
    case 'product':
      return product!;
    case 'apply':
      return apply(term.name, ...term.terms.map((place) => values[place]!));
  }
}

/**
 * Computes and stores the formula at each site, and gives its last term at each. All loads come before all stores.
 * So a result may take the place of an operand, and V8 interleaves the sites, which hides their latencies.
 */
export function evaluate({ terms, stores }: Formula, sites: readonly Site[], axis: number): V128[] {
  const computed = sites.map((site) => {
    const values: V128[] = [];
    for (const term of terms) values.push(termValue(term, values, site, axis));
    return { ...site, values };
  });
  for (const { cursors, count, values } of computed) {
    for (const { term, tensor, accumulates } of stores) {
      (accumulates ? accumulate : store)(cursors[tensor]!, axis, count, values[term]!);
    }
  }
  return computed.map(({ values }) => values.at(-1)!);
}

/** Roughly, for one vector. */
export function formulaCycles({ terms, stores }: Formula): number {
  const ofTerm = (term: Term) => (term.kind === 'apply' ? cyclesOf(term.name) : Number(term.kind === 'load'));
  return terms.reduce((sum, term) => sum + ofTerm(term), stores.length);
}

/** Whether different places in the loop may add to one element. Threads can then divide only its first axis. */
export function hasOverlappingStores({ stores }: Formula): boolean {
  return stores.some(({ accumulates }) => accumulates);
}
