// Sends each window's gradient to its first largest element. A NaN counts as largest, as it does going forward.
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { mutable, type V128 } from '../assembler/builder.js';
import { f32x4, v128 } from '../assembler/instructions.js';
import { accumulate, cursorAt, LANES, load, loadSplat, store } from './cursor.js';
import { FUNCTIONS } from './elementwise.js';
import type { Kernel } from './kernel.js';
import { type Layout, SharedLoops, walk } from './loop-nest.js';

const CHANNELS = 5;
const MOST_UNROLLED_TAPS = 9;

const tapsOf = (shape: Shape): number => shape[3]! * shape[4]!;

/**
 * `(x, dy, isInside, dx)`, all over `[batch, row, column, window row, window column, channel]`. `isInside` is false in
 * the padding. Where windows overlap, `dx` starts as zeros and is added to.
 */
export function maxPoolGradKernel({ shape, strides }: Layout, windowsOverlap: boolean): Kernel {
  const isPadded = strides[2]!.some((stride) => stride !== 0);
  const outer = [0, 1, 2].map((axis) => ({ axis, step: 1 }));
  const independent = windowsOverlap ? 1 : outer.length;
  const loops = new SharedLoops(shape, outer.slice(0, independent), [
    ...outer.slice(independent),
    { axis: CHANNELS, step: LANES },
  ]);
  const taps = [3, 4].map((axis) => ({ axis, step: 1, isUnrolled: tapsOf(shape) <= MOST_UNROLLED_TAPS }));

  return {
    name: 'maxPoolGrad',
    spec: { shape, strides, windowsOverlap },
    units: loops.units,
    cycles: sizeOf(shape),
    emit(addresses, share) {
      const corner = addresses.map((address, tensor) => cursorAt(address, strides[tensor]!));
      loops.walk(corner, share, (window) => {
        const count = window.shape[CHANNELS]!;
        const read = (cursors: typeof window.cursors, tensor: number): V128 =>
          load(cursors[tensor]!, strides[tensor]![CHANNELS]!, count);

        const largest = mutable(f32x4.of(-Infinity));
        walk(window, taps, ({ cursors }) => largest.set(FUNCTIONS.max(largest, read(cursors, 0))));

        const unsent = mutable(read(window.cursors, 1));
        walk(window, taps, ({ cursors }) => {
          const x = read(cursors, 0);
          const isLargest = v128.or(f32x4.eq(x, largest), f32x4.ne(x, x));
          const sent = v128.and(unsent, isPadded ? v128.and(isLargest, loadSplat(cursors[2]!)) : isLargest);
          unsent.set(v128.xor(unsent, sent));
          if (windowsOverlap) accumulate(cursors[3]!, 1, count, sent, f32x4.add);
          else store(cursors[3]!, 1, count, sent);
        });
      });
    },
  };
}
