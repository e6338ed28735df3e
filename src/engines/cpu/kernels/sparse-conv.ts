// The two gradients of a convolution whose `dy` is sparse: each channel has a list of pixels, and is zero elsewhere.
// `starts` holds the offset in the images of each pixel's window. A run is one row of a window, with all its channels.
//
//     for each group of pixels, and each few vectors of a few runs       (shared between threads)
//       for each block of pixels, and each channel of dy                 (its tile of the filter stays in registers)
//         for each pixel in the block
//           filter[channel, runs] += dy × images[start + runs]           for the filter's gradient, or
//           images[start + runs] += dy × filter[channel, runs]           for the input's
import { mutable, type Vector } from '../ir/builder.js';
import { floats } from '../ir/instructions.js';
import { QUAD, TARGETS, type Target, targetFor } from '../target.js';
import { accumulate, type Cursor, displaced, loadSplat, loadVector, vectorCount } from './cursor.js';
import { type Site, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, SharedLoops, shiftedTile, type Tile, walk } from './loop-nest.js';

// The axes of the layout, and its tensors in order. The kernel adds to the result, which is the filter or the images.
const [GROUP, PIXEL, CHANNEL, TAP_ROW, RUN] = [0, 1, 2, 3, 4];
const [DY, STARTS, SOURCE, RESULT] = [0, 1, 2, 3];

// For one tile, the windows of this many pixels stay in the first-level cache during the loop over the channels.
const BLOCK_PIXELS = 32;
// V8 moves loads to the top of a loop unless a store is in the way, which leaves only half of the registers for the
// sums.
const SUMS_IN_TILE = { avx512: 12, avx2: 12, wasm: 6 };
// An image's windows overlap, so the tile size decides the order of its sums, and must be the same on every target.
const WEIGHT_QUADS_IN_TILE = 12;

/** The vectors of a tile, row by row. */
function sitesIn(tile: Tile): Site[] {
  return Array.from({ length: tile.shape[TAP_ROW]! }, (_, row) => sitesOf(shiftedTile(tile, TAP_ROW, row), RUN)).flat();
}

/**
 * Calls `visit` with each pixel's `dy`, and with the tile's vectors in the pixel's window of tensor number `images`.
 */
function forEachPixel(tile: Tile, images: number, visit: (dy: Vector, window: Site[]) => void): void {
  walk(tile, [{ axis: PIXEL, step: 1 }], ({ cursors, shape }) => {
    const window: Cursor[] = [displaced(cursors[images]!, cursors[STARTS]!)];
    visit(loadSplat(cursors[DY]!), sitesIn({ cursors: window, shape }));
  });
}

function addToFilter(tile: Tile): void {
  const sites = sitesIn(tile);
  const sums = sites.map(() => mutable(floats.of(0)));
  forEachPixel(tile, SOURCE, (dy, window) => {
    for (const [vector, sum] of sums.entries()) {
      floats.addProduct(sum, dy, loadVector(window[vector]!.cursors[0]!));
    }
  });
  for (const [vector, { cursors, count }] of sites.entries()) accumulate(cursors[RESULT]!, RUN, count, sums[vector]!);
}

function addToImages(tile: Tile): void {
  const weights = sitesIn(tile).map(({ cursors }) => loadVector(cursors[SOURCE]!));
  forEachPixel(tile, RESULT, (dy, window) => {
    for (const [vector, { cursors, count }] of window.entries()) {
      accumulate(cursors[0]!, RUN, count, floats.mul(dy, weights[vector]!));
    }
  });
}

/** Each group has its own result: an image, or a partial sum of the filter. */
export function sparseConvKernel(widest: Target, layout: Layout, result: 'filter' | 'images'): Kernel {
  const runLength = layout.shape[RUN]!;
  const target = targetFor(widest, { runLength, wasmCycles: vectorCount(layout.shape, TARGETS.wasm) });
  const [most, lanes] = result === 'filter' ? [SUMS_IN_TILE[target.name], target.lanes] : [WEIGHT_QUADS_IN_TILE, QUAD];
  const vectors = Math.min(Math.ceil(runLength / lanes), most);
  const tiles = [
    { axis: GROUP, step: 1 },
    { axis: TAP_ROW, step: Math.floor(most / vectors) },
    { axis: RUN, step: vectors * lanes },
  ];
  const blocks = [
    { axis: PIXEL, step: BLOCK_PIXELS },
    { axis: CHANNEL, step: 1 },
  ];
  const loops = new SharedLoops(layout, [...tiles, ...blocks], result === 'filter' ? tiles.length : 1);
  return {
    name: 'sparseConv',
    spec: { layout, result },
    target,
    units: loops.units,
    cycles: vectorCount(layout.shape, target),
    emit: (addresses, share) => loops.walk(addresses, share, result === 'filter' ? addToFilter : addToImages),
  };
}
