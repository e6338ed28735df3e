// Lowers the ops that access rows by id.
import { type DType, sizeOf } from '../../../runtime/value.js';
import {
  checkIdsKernel,
  compensatedScatterKernel,
  firstIndicesKernel,
  gatherKernel,
  type Rows,
  scatterKernel,
  slotCountFor,
} from '../kernels/rows.js';
import type { Operations } from './operations.js';
import { scratch, type View } from './view.js';

// Every row may have the same id. With more additions than this, the rounding errors could exceed 0.01% of the sum.
const MOST_PLAIN_ADDITIONS = 2048;

export const rowsOf = ({ shape: [count, ...row] }: View): Rows => ({ count: count!, width: sizeOf(row) });

/** Returns the ids in contiguous form, and adds a check that throws before their use if one is outside the table. */
export function checkedIds(ops: Operations, ids: View, rowCount: number): View {
  return ops.once(`check ${rowCount}`, ids, () => {
    const operands = [ops.contiguous(ids)];
    const kernel = checkIdsKernel(ids.shape[0]!, rowCount);
    if (ids.shape[0]! > 0) ops.add({ kind: 'call', kernel, operands, result: scratch([0]), mayThrow: true });
    return operands[0]!;
  });
}

/** The ids must be contiguous and already checked. The same holds for `scatterAdd`. */
export function gather(ops: Operations, table: View, ids: View): View {
  const result = scratch(table.shape.with(0, ids.shape[0]!));
  return ops.add({
    kind: 'call',
    kernel: gatherKernel(ops.target, rowsOf(result)),
    operands: [ops.contiguous(table), ids],
    result,
  });
}

/** For each of the contiguous ids, the index at which it first occurs. */
function firstIndices(ops: Operations, ids: View): View {
  const count = ids.shape[0]!;
  return ops.once('first indices', ids, () => {
    const operands = [ids, scratch([slotCountFor(count)])];
    return ops.add({ kind: 'call', kernel: firstIndicesKernel(count), operands, result: scratch([count]) });
  });
}

export function scatterAdd(ops: Operations, ids: View, given: View, rowCount: number, dtype: DType): View {
  const count = ids.shape[0]!;
  const result = ops.zeros(given.shape.with(0, rowCount));
  if (count === 0) return result;
  const rows = ops.contiguous(given);
  if (dtype !== 'float32' || count <= MOST_PLAIN_ADDITIONS) {
    const kernel = scatterKernel(ops.target, rowsOf(rows), dtype === 'float32' ? 'add' : 'addInt');
    return ops.add({ kind: 'call', kernel, operands: [ids, rows], result });
  }
  // A large table needs error terms only for the rows that the ids name.
  const errorIds = rowCount <= count ? ids : firstIndices(ops, ids);
  const errors = ops.zeros(rows.shape.with(0, Math.min(rowCount, count)));
  const kernel = compensatedScatterKernel(ops.target, rowsOf(rows));
  return ops.add({ kind: 'call', kernel, operands: [ids, rows, errorIds, errors], result });
}

/** Sums each id's rows at the index of its first occurrence, and gathers that sum for every occurrence. */
export function sumDuplicates(ops: Operations, ids: View, rows: View): View {
  const count = ids.shape[0]!;
  if (count <= 1) return rows;
  const firsts = firstIndices(ops, ops.contiguous(ids));
  return gather(ops, scatterAdd(ops, firsts, rows, count, 'float32'), firsts);
}
