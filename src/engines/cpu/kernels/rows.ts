// Kernels that access a table's rows by id. Their tensors are contiguous, and `checkIds` must run before any kernel
// that indexes a table. Each kernel's comment starts with its tensors, in order.
import { currentTarget, type I32, type Int, loopWhile, mutable, when } from '../ir/builder.js';
import { floats, forRange, host, i32, simd } from '../ir/instructions.js';
import { QUAD, TARGETS, type Target, targetFor } from '../target.js';
import { type Addition, accumulate, type Cursor, cursorAt, ELEMENT_BYTES, load, store, vectorsOf } from './cursor.js';
import { FUNCTIONS } from './elementwise.js';
import type { Kernel } from './kernel.js';
import { shiftedTile, walk } from './loop-nest.js';

/** `count` rows of `width` elements. */
export interface Rows {
  readonly count: number;
  readonly width: number;
}

// A row of a large table is likely to miss every cache.
const CYCLES_TO_FIND_ROW = 40;
// 2³² over the golden ratio: Knuth's multiplicative hash.
const HASH_MULTIPLIER = 0x9e3779b1;
const NO_ROW = -1;
const VECTORS_IN_TRIP = 8;

const rowAt = (base: I32, row: I32, width: number): I32 => i32.add(base, i32.mul(row, width * ELEMENT_BYTES));
const getInt = (list: I32, index: I32): I32 => i32.load(rowAt(list, index, 1));
const setInt = (list: I32, index: I32, value: Int): void => i32.store(rowAt(list, index, 1), value);

/** The target and the cost of a kernel that moves each of the rows. */
function movingRows(widest: Target, { count, width }: Rows): Pick<Kernel, 'target' | 'cycles'> {
  const target = targetFor(widest, { runLength: width, wasmCycles: (count * width * 2) / QUAD });
  return { target, cycles: count * (CYCLES_TO_FIND_ROW + (width * 2) / target.lanes) };
}

/** Visits each vector of several rows that are `width` long, with a cursor in each. */
function forEachVector(rows: readonly I32[], width: number, visit: (cursors: Cursor[], count: number) => void): void {
  const whole = { cursors: rows.map((row) => cursorAt(row, [1])), shape: [width] };
  walk(whole, [{ axis: 0, step: VECTORS_IN_TRIP * currentTarget().lanes }], (part) => {
    for (const { start, count } of vectorsOf(part.shape[0]!)) visit([...shiftedTile(part, 0, start).cursors], count);
  });
}

/** Copies a row, or adds it to the destination if `add` is given. */
function moveRow(from: I32, to: I32, width: number, add?: Addition): void {
  forEachVector([from, to], width, ([source, target], count) => {
    const value = load(source!, 0, count);
    if (add) accumulate(target!, 0, count, value, add);
    else store(target!, 0, count, value);
  });
}

/** Adds a row by Kahan summation. `errors` holds the rounding errors of the earlier additions to `sums`. */
function addCompensated(from: I32, errors: I32, sums: I32, width: number): void {
  forEachVector([from, errors, sums], width, (cursors, count) => {
    const [value, lastError, sum] = cursors.map((cursor) => load(cursor, 0, count));
    const corrected = floats.sub(value!, lastError!);
    const total = floats.add(sum!, corrected);
    const error = floats.sub(floats.sub(total, sum!), corrected);
    // An infinite sum has no error to carry, and must not become NaN.
    store(cursors[1]!, 0, count, simd.and(error, floats.lt(floats.abs(error), Infinity)));
    store(cursors[2]!, 0, count, total);
  });
}

/** `(ids)`. Throws if an id is outside the table. */
export function checkIdsKernel(count: number, rowCount: number): Kernel {
  return {
    name: 'checkIds',
    spec: { count, rowCount },
    target: TARGETS.wasm,
    units: 1,
    cycles: count,
    emit([ids]) {
      forRange(0, count, (index) => {
        const id = getInt(ids!, index);
        when(i32.geU(id, rowCount), () => host.rejectId(id, rowCount));
      });
    },
  };
}

/** `(table, ids, result)`. Copies the row of each id. */
export function gatherKernel(widest: Target, spec: Rows): Kernel {
  const { count, width } = spec;
  return {
    name: 'gather',
    spec,
    units: count,
    ...movingRows(widest, spec),
    emit([table, ids, result], { begin, end }) {
      forRange(begin, end, (row) => {
        moveRow(rowAt(table!, getInt(ids!, row), width), rowAt(result!, row, width), width);
      });
    },
  };
}

/**
 * `(ids, rows, table)`. Stores each row at its id, or adds it there. Ids may repeat, so one thread does all the rows.
 */
export function scatterKernel(widest: Target, rows: Rows, addition?: 'add' | 'addInt'): Kernel {
  const { count, width } = rows;
  return {
    name: 'scatter',
    spec: { count, width, addition },
    units: 1,
    ...movingRows(widest, rows),
    emit([ids, source, table]) {
      forRange(0, count, (row) => {
        const target = rowAt(table!, getInt(ids!, row), width);
        moveRow(rowAt(source!, row, width), target, width, addition && FUNCTIONS[addition]);
      });
    },
  };
}

/**
 * `(ids, rows, errorIds, errors, table)`. Adds each row to the table at its id, and keeps the rounding error in the row
 * of `errors` that `errorIds` names.
 */
export function compensatedScatterKernel(widest: Target, rows: Rows): Kernel {
  const { count, width } = rows;
  return {
    name: 'compensatedScatter',
    spec: rows,
    units: 1,
    ...movingRows(widest, rows),
    emit([ids, source, errorIds, errors, table]) {
      forRange(0, count, (row) => {
        const [error, sum] = [rowAt(errors!, getInt(errorIds!, row), width), rowAt(table!, getInt(ids!, row), width)];
        addCompensated(rowAt(source!, row, width), error, sum, width);
      });
    },
  };
}

/** The size of a hash table that is at most half full with `count` ids. */
export function slotCountFor(count: number): number {
  return 2 ** Math.ceil(Math.log2(2 * count));
}

/**
 * `(ids, slots, result)`. Finds the index at which each id first occurs. `slots` is a hash table of these indices, with
 * linear probing.
 */
export function firstIndicesKernel(count: number): Kernel {
  const slotCount = slotCountFor(count);
  return {
    name: 'firstIndices',
    spec: { count },
    target: TARGETS.wasm,
    units: 1,
    cycles: 10 * count,
    emit([ids, slots, result]) {
      forRange(0, slotCount, (slot) => setInt(slots!, slot, NO_ROW));
      forRange(0, count, (index) => {
        const id = getInt(ids!, index);
        const slot = mutable(i32.shrU(i32.mul(id, HASH_MULTIPLIER), 32 - Math.log2(slotCount)));
        const first = mutable(0);
        const holdsAnotherId = () => {
          const held = getInt(slots!, slot);
          first.set(i32.select(i32.eq(held, NO_ROW), index, held));
          return i32.ne(getInt(ids!, first), id);
        };
        loopWhile(holdsAnotherId, () => slot.set(i32.and(i32.add(slot, 1), slotCount - 1)));
        setInt(slots!, slot, first);
        setInt(result!, index, first);
      });
    },
  };
}
