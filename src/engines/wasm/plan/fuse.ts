// Gathers operations into groups that each become one loop. Going backwards, an operation joins the first group that
// reads its result, if that group reads it element by element. Work only ever moves later, and never past a reader,
// so the order stays valid without any search for cycles.
import { type Shape, sameShape } from '../../../runtime/value.js';
import { cyclesOf } from '../kernels/elementwise.js';
import type { MapOperation, Operation, ProductOperation } from './operations.js';
import { isWhole, type Region, reshaped, type View } from './view.js';

export interface Group {
  /** In the order in which they run. A product can only be first, and a reduction only last. A call is alone. */
  readonly members: readonly Operation[];
  /** The members' results can all be seen in this shape, and so can the operands that they read element by element. */
  readonly shape: Shape;
  /** The results that are needed outside the group. The others never reach memory. */
  readonly stored: ReadonlySet<Region>;
}

interface OpenGroup extends Group {
  readonly position: number;
  readonly members: Operation[];
  shape: Shape;
  readonly stored: Set<Region>;
  /** What it reads from memory. */
  readonly loaded: Set<Region>;
}

interface Read {
  readonly group: OpenGroup;
  readonly isElementwise: boolean;
}

// Past these, addresses and values no longer fit in registers, and a loop gains nothing by being one.
const MOST_MEMBERS = 48;
const MOST_TENSORS = 16;
const MOST_CYCLES = 200;
const MOST_SIBLINGS = 4;
// A product repeats what follows it for each vector of its tile, so that must be short.
const MOST_CYCLES_AFTER_PRODUCT = 4;

const viewsOf = ({ operands, result }: Operation): View[] => [...operands, result];
const fit = (views: readonly View[], shape: Shape): boolean => views.every((view) => reshaped(view, shape));
const isPlainMap = (operation: Operation): operation is MapOperation =>
  operation.kind === 'map' && !operation.accumulates;

/** The shape of `group` with `operation` in it, if the two can be one loop. */
function jointShape(group: OpenGroup, operation: MapOperation | ProductOperation): Shape | undefined {
  const { members, loaded, stored } = group;
  if (members[0]!.kind === 'product' || members.length >= MOST_MEMBERS) return undefined;
  const cycles = members.reduce((sum, member) => sum + (member.kind === 'map' ? cyclesOf(member.name) : 0), 0);
  if (operation.kind === 'map') {
    if (cycles + cyclesOf(operation.name) > MOST_CYCLES) return undefined;
    const added = operation.operands.filter(({ region }) => region.kind !== 'literal' && !loaded.has(region));
    if (loaded.size + stored.size + added.length - 1 > MOST_TENSORS) return undefined;
    if (fit(operation.operands, group.shape)) return group.shape;
  }
  if (!members.every(isPlainMap) || !fit(members.flatMap(viewsOf), operation.result.shape)) return undefined;
  return operation.kind === 'map' || cycles <= MOST_CYCLES_AFTER_PRODUCT ? operation.result.shape : undefined;
}

/** Also drops the operations that lead to none of `wanted`. */
export function fuse(operations: readonly Operation[], wanted: ReadonlySet<Region>): Group[] {
  const writerCounts = new Map<Region, number>();
  for (const { result } of operations) writerCounts.set(result.region, (writerCounts.get(result.region) ?? 0) + 1);
  const reads = new Map<Region, Read[]>();
  const groups: OpenGroup[] = [];

  function join(operation: Operation, itsReads: readonly Read[]): OpenGroup | undefined {
    const { region } = operation.result;
    if (operation.kind === 'call' || operation.kind === 'reduce' || itsReads.length === 0) return undefined;
    if (writerCounts.get(region)! > 1 || !isWhole(operation.result)) return undefined;
    const { group } = itsReads.reduce((first, read) => (read.group.position < first.group.position ? read : first));
    if (itsReads.some((read) => read.group === group && !read.isElementwise)) return undefined;
    const shape = jointShape(group, operation);
    if (!shape) return undefined;
    group.shape = shape;
    group.members.unshift(operation);
    group.loaded.delete(region);
    if (wanted.has(region) || itsReads.some((read) => read.group !== group)) group.stored.add(region);
    return group;
  }

  /** The parts of a concatenation tend to share their operands, and then one loop is better than several. */
  function joinSibling(operation: Operation): OpenGroup | undefined {
    const next = groups.at(-1);
    const isSibling = (member: Operation) =>
      isPlainMap(member) &&
      member.result.region === operation.result.region &&
      sameShape(member.result.shape, operation.result.shape);
    if (!next || !isPlainMap(operation) || next.members.length >= MOST_SIBLINGS || !next.members.every(isSibling))
      return undefined;
    next.members.unshift(operation);
    return next;
  }

  for (let position = operations.length - 1; position >= 0; position--) {
    const operation = operations[position]!;
    const { region, shape } = operation.result;
    const itsReads = reads.get(region) ?? [];
    if (itsReads.length === 0 && !wanted.has(region) && !(operation.kind === 'call' && operation.mayThrow)) continue;

    let group = join(operation, itsReads) ?? joinSibling(operation);
    if (!group) {
      group = { position, shape, members: [operation], stored: new Set([region]), loaded: new Set() };
      groups.push(group);
    }
    const isLoop = operation.kind === 'map' || operation.kind === 'reduce';
    for (const operand of operation.operands) {
      if (operand.region.kind === 'literal') continue;
      group.loaded.add(operand.region);
      if (!reads.has(operand.region)) reads.set(operand.region, []);
      reads.get(operand.region)!.push({ group, isElementwise: isLoop && isWhole(operand) });
    }
  }
  return groups.reverse();
}
