// A formula describes what a fused loop computes for each element. It is plain data, so that equal loops can be
// recognised and share their code.
import type { Shape } from '../../../runtime/value.js';
import { currentTarget, interleaved, type Vector } from '../ir/builder.js';
import { ints } from '../ir/instructions.js';
import { TARGETS, type Target, targetFor } from '../target.js';
import { accumulate, type Cursor, ELEMENT_BYTES, load, store, vectorCount, vectorsOf } from './cursor.js';
import { cyclesOf, FUNCTIONS, type FunctionName, needsWasm } from './elementwise.js';
import { shiftedTile, type Tile } from './loop-nest.js';

/** A tensor is named by its index among the kernel's tensors, and a term by its index among the terms. */
export type Term =
  | { readonly kind: 'load'; readonly tensor: number }
  /** Each element's own index. The tensor starts at address 0 and is never read, so the address gives the index. */
  | { readonly kind: 'index'; readonly tensor: number }
  | { readonly kind: 'literal'; readonly bits: number }
  /** The sum that a matrix product has just computed. */
  | { readonly kind: 'product' }
  | { readonly kind: 'apply'; readonly name: FunctionName; readonly terms: readonly number[] };

export interface Store {
  readonly term: number;
  readonly tensor: number;
  /** Whether the store adds to a float32 tensor, whose elements may repeat along any axis but the first. */
  readonly accumulates: boolean;
}

export interface Formula {
  readonly terms: readonly Term[];
  readonly stores: readonly Store[];
}

export function apply(name: FunctionName, ...operands: Vector[]): Vector {
  const compute: (...operands: Vector[]) => Vector = FUNCTIONS[name];
  return compute(...operands);
}

function indicesAt({ address, offset, strides }: Cursor, axis: number): Vector {
  const ahead = Array.from({ length: currentTarget().lanes }, (_, lane) => offset + lane * strides[axis]!);
  return ints.add(ints.shrU(ints.splat(address), Math.log2(ELEMENT_BYTES)), ints.ofLanes(ahead));
}

/** The position of one vector in a loop: `count` elements from each cursor. */
export interface Site {
  readonly cursors: readonly Cursor[];
  readonly count: number;
  /** The value of a `product` term. */
  readonly product?: Vector;
  /** The values of the tensors that have been loaded already. */
  readonly loaded?: ReadonlyMap<number, Vector>;
}

/** The vectors of a tile, along `axis`. */
export function sitesOf(tile: Tile, axis: number): Site[] {
  return vectorsOf(tile.shape[axis]!).map(({ start, count }) => ({
    cursors: shiftedTile(tile, axis, start).cursors,
    count,
  }));
}

/** `values` holds the values of the earlier terms. */
function termValue(term: Term, values: readonly Vector[], site: Site, axis: number): Vector {
  const { cursors, count, product, loaded } = site;
  switch (term.kind) {
    case 'load':
      return loaded?.get(term.tensor) ?? load(cursors[term.tensor]!, axis, count);
    case 'index':
      return indicesAt(cursors[term.tensor]!, axis);
    case 'literal':
      return ints.of(term.bits);
    case 'product':
      return product!;
    case 'apply':
      return apply(term.name, ...term.terms.map((index) => values[index]!));
  }
}

/**
 * Computes and stores the formula at each site, and returns the last term's value at each. All loads come before all
 * stores, so a result may overwrite an operand, and the sites can be interleaved to hide their latency.
 */
export function evaluate({ terms, stores }: Formula, sites: readonly Site[], axis: number): Vector[] {
  const computed = interleaved(sites, (site) => {
    const values: Vector[] = [];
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

/** The approximate cost for one vector. */
export function formulaCycles({ terms, stores }: Formula): number {
  const ofTerm = (term: Term) => (term.kind === 'apply' ? cyclesOf(term.name) : Number(term.kind === 'load'));
  return terms.reduce((sum, term) => sum + ofTerm(term), stores.length);
}

// Handling several vectors per iteration spreads the loop's overhead and hides latency, as long as there are enough
// registers.
const REGISTERS_FOR_EACH_LOAD = 1.75;
const MOST_CYCLES_IN_TRIP = 160;

/** The number of vectors that a loop over the formula should handle in each iteration. */
export function vectorsInTrip({ registers }: Target, formula: Formula): number {
  const loads = formula.terms.filter(({ kind }) => kind === 'load').length;
  const fits = (count: number) =>
    count * loads * REGISTERS_FOR_EACH_LOAD <= registers && count * formulaCycles(formula) <= MOST_CYCLES_IN_TRIP;
  return [4, 2].find(fits) ?? 1;
}

/** The target for a loop that evaluates the formula over `shape`. */
export function targetForFormula(widest: Target, shape: Shape, formula: Formula): Target {
  if (formula.terms.some((term) => term.kind === 'apply' && needsWasm(term.name))) return TARGETS.wasm;
  const wasmCycles = vectorCount(shape, TARGETS.wasm) * formulaCycles(formula);
  return targetFor(widest, { runLength: shape.at(-1)!, wasmCycles });
}

/** Whether different positions in the loop may add to one element. Threads can then divide only its first axis. */
export function hasOverlappingStores({ stores }: Formula): boolean {
  return stores.some(({ accumulates }) => accumulates);
}
