// Gathers operations into groups that each become one loop. The pass goes backwards. An operation joins the first group
// that reads its result, if that group reads it element by element. Work only moves later, and never past a reader, so
// the order stays valid without a search for cycles. A cheap operation on a large tensor joins every group that reads
// it, because recomputing it is faster than storing and loading it.
import { type Shape, sameShape, sizeOf } from '../../../runtime/value.js';
import { cyclesOf } from '../kernels/elementwise.js';
import type { MapOperation, Operation, ProductOperation } from './operations.js';
import { distinct, isWhole, type Region, reshaped, type View } from './view.js';

export interface Group {
  /**
   * The operations, in running order. A product can only be first and a reduction only last. A call is always alone.
   */
  readonly members: readonly Operation[];
  /**
   * The loop's shape. Every member's result, and every operand that is read element by element, can be viewed in it.
   */
  readonly shape: Shape;
  /** The results that are needed outside the group. The others never reach memory. */
  readonly stored: ReadonlySet<Region>;
}

/** A group that earlier operations may still join. */
interface OpenGroup extends Group {
  /** The index of its last member in the list of operations, which decides when it runs. */
  readonly position: number;
  readonly members: Operation[];
  shape: Shape;
  readonly stored: Set<Region>;
  /** The regions that the group reads from memory. */
  readonly loaded: Set<Region>;
}

interface Read {
  readonly group: OpenGroup;
  /** Whether the group reads the whole region, one element for each element of the loop. */
  readonly isElementwise: boolean;
}

// Past these limits, addresses and values no longer fit in registers, and fusing gains nothing.
const MOST_MEMBERS = 48;
const MOST_TENSORS = 16;
const MOST_CYCLES = 200;
const MOST_SIBLINGS = 4;
// The code that follows a product is repeated for each vector of its tile, so it must be short.
const MOST_CYCLES_AFTER_PRODUCT = 4;
// A result that fits the first-level cache is cheap to store. A larger one costs a few cycles per vector to store and
// load.
const LEAST_RECOMPUTED_ELEMENTS = 2 ** 14;
const MOST_RECOMPUTED_CYCLES = 4;

const viewsOf = ({ operands, result }: Operation): View[] => [...operands, result];
const fit = (views: readonly View[], shape: Shape): boolean => views.every((view) => reshaped(view, shape));
const isPlainMap = (operation: Operation): operation is MapOperation =>
  operation.kind === 'map' && !operation.accumulates;

const cyclesIn = ({ members }: Group): number =>
  members.reduce((sum, member) => sum + (member.kind === 'map' ? cyclesOf(member.name) : 0), 0);

function hasRoomFor(group: OpenGroup, operation: MapOperation | ProductOperation): boolean {
  const { members, loaded, stored } = group;
  if (members[0]!.kind === 'product' || members.length >= MOST_MEMBERS) return false;
  if (operation.kind === 'product') return cyclesIn(group) <= MOST_CYCLES_AFTER_PRODUCT;
  const added = operation.operands.filter(({ region }) => region.kind !== 'literal' && !loaded.has(region));
  // One is subtracted because the group would stop loading the operation's result.
  const tensors = loaded.size + stored.size + added.length - 1;
  return tensors <= MOST_TENSORS && cyclesIn(group) + cyclesOf(operation.name) <= MOST_CYCLES;
}

/** A shape in which the group and the operation can be one loop: the group's own, or else the operation's. */
function jointShape({ shape, members }: Group, { kind, operands, result }: Operation): Shape | undefined {
  if (kind === 'map' && fit(operands, shape)) return shape;
  return members.every(isPlainMap) && fit(members.flatMap(viewsOf), result.shape) ? result.shape : undefined;
}

/**
 * Whether the operation is cheap and has at most one large operand, so that a loop which recomputes it loads no more
 * than it would for the stored result.
 */
function isWorthRecomputing(operation: Operation): boolean {
  const size = sizeOf(operation.result.shape);
  if (!isPlainMap(operation) || size < LEAST_RECOMPUTED_ELEMENTS) return false;
  const large = operation.operands.filter((operand) => sizeOf(distinct(operand).shape) === size);
  return cyclesOf(operation.name) <= MOST_RECOMPUTED_CYCLES && large.length <= 1 && large.every(isWhole);
}

class Fuser {
  /** The groups in reverse running order. */
  readonly groups: OpenGroup[] = [];
  readonly #wanted: ReadonlySet<Region>;
  readonly #writerCounts = new Map<Region, number>();
  /** The reads by the operations that are already in groups. */
  readonly #reads = new Map<Region, Read[]>();

  constructor(operations: readonly Operation[], wanted: ReadonlySet<Region>) {
    this.#wanted = wanted;
    for (const {
      result: { region },
    } of operations)
      this.#writerCounts.set(region, (this.#writerCounts.get(region) ?? 0) + 1);
  }

  /** Puts the operation into its groups, or drops it if nothing needs it. All later operations must have been added. */
  add(operation: Operation, position: number): void {
    const { region } = operation.result;
    const mustRun = operation.kind === 'call' && operation.mayThrow;
    if (!mustRun && !this.#reads.has(region) && !this.#wanted.has(region)) return;
    const groups = this.#joinReaders(operation) ?? [this.#joinSibling(operation) ?? this.#open(operation, position)];
    for (const group of groups) this.#noteReads(operation, group);
  }

  /**
   * Adds the operation to every group that reads its result, or else to the first, which stores the result for the
   * others.
   */
  #joinReaders(operation: Operation): OpenGroup[] | undefined {
    const { region } = operation.result;
    const reads = this.#reads.get(region);
    const isSoleWriter = this.#writerCounts.get(region) === 1 && isWhole(operation.result);
    if (!reads || !isSoleWriter || operation.kind === 'call' || operation.kind === 'reduce') return undefined;

    const shapeWith = (group: OpenGroup) =>
      reads.every((read) => read.group !== group || read.isElementwise) &&
      hasRoomFor(group, operation) &&
      jointShape(group, operation);
    const readers = [...new Set(reads.map(({ group }) => group))].sort((a, b) => a.position - b.position);
    const isWanted = this.#wanted.has(region);
    const joinsAll = !isWanted && isWorthRecomputing(operation) && readers.every(shapeWith);
    const joined = joinsAll ? readers : readers.slice(0, 1);
    for (const group of joined) {
      const shape = shapeWith(group);
      if (!shape) return undefined;
      group.shape = shape;
      group.members.unshift(operation);
      group.loaded.delete(region);
      if (isWanted || joined.length < readers.length) group.stored.add(region);
    }
    return joined;
  }

  /** The parts of a concatenation tend to share their operands, and then one loop is better than several. */
  #joinSibling(operation: Operation): OpenGroup | undefined {
    const { region, shape } = operation.result;
    const isPart = (each: Operation) =>
      isPlainMap(each) && each.result.region === region && sameShape(each.result.shape, shape);
    const next = this.groups.at(-1);
    if (!next || next.members.length >= MOST_SIBLINGS || ![operation, ...next.members].every(isPart)) return undefined;
    next.members.unshift(operation);
    return next;
  }

  #open(operation: Operation, position: number): OpenGroup {
    const { region, shape } = operation.result;
    const group = { position, shape, members: [operation], stored: new Set([region]), loaded: new Set<Region>() };
    this.groups.push(group);
    return group;
  }

  #noteReads({ kind, operands }: Operation, group: OpenGroup): void {
    const isLoop = kind === 'map' || kind === 'reduce';
    for (const operand of operands) {
      const { region } = operand;
      if (region.kind === 'literal') continue;
      group.loaded.add(region);
      if (!this.#reads.has(region)) this.#reads.set(region, []);
      this.#reads.get(region)!.push({ group, isElementwise: isLoop && isWhole(operand) });
    }
  }
}

/** Groups the operations, and drops those that no region in `wanted` depends on. */
export function fuse(operations: readonly Operation[], wanted: ReadonlySet<Region>): Group[] {
  const fuser = new Fuser(operations, wanted);
  for (let position = operations.length - 1; position >= 0; position--) fuser.add(operations[position]!, position);
  return fuser.groups.reverse();
}
