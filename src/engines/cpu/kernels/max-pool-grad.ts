// Sends each window's gradient to its first largest element. A NaN counts as largest, as in the forward pass.
//
//     for each window                                                    (shared between threads)
//       for each vector of channels
//         largest = the maximum of x over the taps
//         unsent = dy
//         for each tap
//           dx = unsent where x is the largest, and 0 elsewhere
//           unsent -= dx
import { sizeOf } from '../../../runtime/value.js';
import { mutable } from '../ir/builder.js';
import { floats, simd } from '../ir/instructions.js';
import { QUAD, type Target, targetFor } from '../target.js';
import { accumulate, load, loadSplat, store } from './cursor.js';
import { FUNCTIONS } from './elementwise.js';
import type { Kernel } from './kernel.js';
import { type Layout, SharedLoops, type Tile, walk } from './loop-nest.js';
import { BATCH, CHANNEL, COLUMN, ROW, TAP_COLUMN, TAP_ROW } from './window-axes.js';

// The tensors, in order. `isInside` is false in the padding.
const [X, DY, IS_INSIDE, DX] = [0, 1, 2, 3];

const MOST_UNROLLED_TAPS = 9;

/** If the windows overlap, `dx` must start as zeros, and the kernel adds to it. */
export function maxPoolGradKernel(widest: Target, layout: Layout, windowsOverlap: boolean): Kernel {
  const { shape, strides } = layout;
  const target = targetFor(widest, { runLength: shape[CHANNEL]!, wasmCycles: sizeOf(shape) });
  const isPadded = strides[IS_INSIDE]!.some((stride) => stride !== 0);
  const isUnrolled = shape[TAP_ROW]! * shape[TAP_COLUMN]! <= MOST_UNROLLED_TAPS;
  const windows = [BATCH, ROW, COLUMN].map((axis) => ({ axis, step: 1 }));
  const channels = { axis: CHANNEL, step: target.lanes };
  const taps = [TAP_ROW, TAP_COLUMN].map((axis) => ({ axis, step: 1, isUnrolled }));
  const loops = new SharedLoops(layout, [...windows, channels], windowsOverlap ? 1 : windows.length);

  function send(window: Tile): void {
    const count = window.shape[CHANNEL]!;
    const read = ({ cursors }: Tile, tensor: number) => load(cursors[tensor]!, CHANNEL, count);

    const largest = mutable(floats.of(-Infinity));
    walk(window, taps, (tap) => largest.set(FUNCTIONS.max(largest, read(tap, X))));

    const unsent = mutable(read(window, DY));
    walk(window, taps, (tap) => {
      const x = read(tap, X);
      const isLargest = simd.or(floats.eq(x, largest), floats.ne(x, x));
      const receives = isPadded ? simd.and(isLargest, loadSplat(tap.cursors[IS_INSIDE]!)) : isLargest;
      const sent = simd.and(unsent, receives);
      unsent.set(simd.xor(unsent, sent));
      (windowsOverlap ? accumulate : store)(tap.cursors[DX]!, CHANNEL, count, sent);
    });
  }

  return {
    name: 'maxPoolGrad',
    spec: { layout, windowsOverlap },
    target,
    units: loops.units,
    cycles: (sizeOf(shape) * QUAD) / target.lanes,
    emit: (addresses, share) => loops.walk(addresses, share, send),
  };
}
