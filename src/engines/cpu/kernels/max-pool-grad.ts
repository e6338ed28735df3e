// Sends each window's gradient to its first largest element. A NaN counts as largest, as it does going forward.
//
//     for each window                                                    (shared between threads)
//       for each vector of channels
//         largest = the maximum of x over the taps
//         unsent = dy
//         for each tap
//           dx = unsent where x is the largest, and 0 elsewhere
//           unsent -= dx
import { sizeOf } from '../../../runtime/value.js';
import { mutable } from '../assembler/builder.js';
import { f32x4, v128 } from '../assembler/instructions.js';
import { accumulate, LANES, load, loadSplat, store } from './cursor.js';
import { FUNCTIONS } from './elementwise.js';
import type { Kernel } from './kernel.js';
import { type Layout, SharedLoops, type Tile, walk } from './loop-nest.js';
import { BATCH, CHANNEL, COLUMN, ROW, TAP_COLUMN, TAP_ROW } from './window-axes.js';

// The tensors, in order. `isInside` is false in the padding.
const [X, DY, IS_INSIDE, DX] = [0, 1, 2, 3];

const MOST_UNROLLED_TAPS = 9;

/** Where windows overlap, `dx` starts as zeros and is added to. */
export function maxPoolGradKernel(layout: Layout, windowsOverlap: boolean): Kernel {
  const { shape, strides } = layout;
  const isPadded = strides[IS_INSIDE]!.some((stride) => stride !== 0);
  const isUnrolled = shape[TAP_ROW]! * shape[TAP_COLUMN]! <= MOST_UNROLLED_TAPS;
  const windows = [BATCH, ROW, COLUMN].map((axis) => ({ axis, step: 1 }));
  const channels = { axis: CHANNEL, step: LANES };
  const taps = [TAP_ROW, TAP_COLUMN].map((axis) => ({ axis, step: 1, isUnrolled }));
  const loops = new SharedLoops(layout, [...windows, channels], windowsOverlap ? 1 : windows.length);

  function send(window: Tile): void {
    const count = window.shape[CHANNEL]!;
    const read = ({ cursors }: Tile, tensor: number) => load(cursors[tensor]!, CHANNEL, count);

    const largest = mutable(f32x4.of(-Infinity));
    walk(window, taps, (tap) => largest.set(FUNCTIONS.max(largest, read(tap, X))));

    const unsent = mutable(read(window, DY));
    walk(window, taps, (tap) => {
      const x = read(tap, X);
      const isLargest = v128.or(f32x4.eq(x, largest), f32x4.ne(x, x));
      const receives = isPadded ? v128.and(isLargest, loadSplat(tap.cursors[IS_INSIDE]!)) : isLargest;
      const sent = v128.and(unsent, receives);
      unsent.set(v128.xor(unsent, sent));
      (windowsOverlap ? accumulate : store)(tap.cursors[DX]!, CHANNEL, count, sent);
    });
  }

  return {
    name: 'maxPoolGrad',
    spec: { layout, windowsOverlap },
    units: loops.units,
    cycles: sizeOf(shape),
    emit: (addresses, share) => loops.walk(addresses, share, send),
  };
}
