// The ops that take ids.
import { type DType, sizeOf } from '../../../runtime/value.js';
import {
  checkIdsKernel,
  firstPlacesKernel,
  gatherKernel,
  type Rows,
  scatterKernel,
  slotCountFor,
} from '../kernels/rows.js';
import type { Operations } from './operations.js';
import { scratch, type View } from './view.js';

export const rowsOf = ({ shape: [count, ...row] }: View): Rows => ({ count: count!, width: sizeOf(row) });

/** The ids, contiguous. The run throws before it uses them if one lies outside the table. */
export function checkedIds(ops: Operations, ids: View, rowCount: number): View {
  return ops.once(`check ${rowCount}`, ids, () => {
    const operands = [ops.contiguous(ids)];
    const kernel = checkIdsKernel(ids.shape[0]!, rowCount);
    if (ids.shape[0]! > 0) ops.add({ kind: 'call', kernel, operands, result: scratch([0]), mayThrow: true });
    return operands[0]!;
  });
}

/** The ids are contiguous, and known to lie in the table. So they are in `scatterAdd`. */
export function gather(ops: Operations, table: View, ids: View): View {
  const result = scratch(table.shape.with(0, ids.shape[0]!));
  return ops.add({
    kind: 'call',
    kernel: gatherKernel(ops.target, rowsOf(result)),
    operands: [ops.contiguous(table), ids],
    result,
  });
}

export function scatterAdd(ops: Operations, ids: View, rows: View, rowCount: number, dtype: DType): View {
  const result = ops.zeros(rows.shape.with(0, rowCount));
  if (ids.shape[0] === 0) return result;
  const kernel = scatterKernel(ops.target, rowsOf(rows), dtype === 'float32' ? 'add' : 'addInt');
  return ops.add({ kind: 'call', kernel, operands: [ids, ops.contiguous(rows)], result });
}

/** Each id's rows are summed where it first occurs, and fetched back from there. */
export function sumDuplicates(ops: Operations, ids: View, rows: View): View {
  const count = ids.shape[0]!;
  if (count <= 1) return rows;
  const operands = [ops.contiguous(ids), scratch([slotCountFor(count)])];
  const firsts = ops.add({ kind: 'call', kernel: firstPlacesKernel(count), operands, result: scratch([count]) });
  return gather(ops, scatterAdd(ops, firsts, rows, count, 'float32'), firsts);
}
