// A convolution's two gradients, where `dy` is a list of pixels for each channel and is zero at all the others.
// `places` says where in the images each pixel's window starts. A run is a row of that window, with all its channels.
//
//     for each group of pixels, and each few vectors of a few runs       (shared between threads)
//       for each block of pixels, and each channel of dy                 (its tile of the filter stays in registers)
//         for each pixel in the block
//           filter[channel, runs] += dy × images[place + runs]           for the filter's gradient, or
//           images[place + runs] += dy × filter[channel, runs]           for the input's
import { mutable, type V128 } from '../assembler/builder.js';
import { f32x4 } from '../assembler/instructions.js';
import { accumulate, type Cursor, displaced, LANES, loadSplat, loadVector, vectorCount } from './cursor.js';
import { type Site, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, SharedLoops, shiftedTile, type Tile, walk } from './loop-nest.js';

// The axes of the layout, and its tensors in order. The target is the filter or the images, and is added to.
const [GROUP, PIXEL, CHANNEL, TAP_ROW, RUN] = [0, 1, 2, 3, 4];
const [DY, PLACES, SOURCE, TARGET] = [0, 1, 2, 3];

// What the windows of so many pixels cover, for one tile, stays in the first-level cache while the channels go by.
const BLOCK_PIXELS = 32;
// V8 moves loads that no store holds back to the top of a loop, so a tile of sums has only half of the registers.
const TILE_VECTORS = { sums: 6, weights: 12 };

/** The vectors of a tile, row by row. */
function sitesIn(tile: Tile): Site[] {
  return Array.from({ length: tile.shape[TAP_ROW]! }, (_, row) => sitesOf(shiftedTile(tile, TAP_ROW, row), RUN)).flat();
}

/** `visit` gets the pixel's `dy`, and the tile's vectors in its window of the tensor `images`. */
function forEachPixel(tile: Tile, images: number, visit: (dy: V128, window: Site[]) => void): void {
  walk(tile, [{ axis: PIXEL, step: 1 }], ({ cursors, shape }) => {
    const window: Cursor[] = [displaced(cursors[images]!, cursors[PLACES]!)];
    visit(loadSplat(cursors[DY]!), sitesIn({ cursors: window, shape }));
  });
}

function addToFilter(tile: Tile): void {
  const sites = sitesIn(tile);
  const sums = sites.map(() => mutable(f32x4.of(0)));
  forEachPixel(tile, SOURCE, (dy, window) => {
    for (const [vector, sum] of sums.entries()) {
      sum.set(f32x4.add(sum, f32x4.mul(dy, loadVector(window[vector]!.cursors[0]!))));
    }
  });
  for (const [vector, { cursors, count }] of sites.entries()) accumulate(cursors[TARGET]!, RUN, count, sums[vector]!);
}

function addToImages(tile: Tile): void {
  const weights = sitesIn(tile).map(({ cursors }) => loadVector(cursors[SOURCE]!));
  forEachPixel(tile, TARGET, (dy, window) => {
    for (const [vector, { cursors, count }] of window.entries()) {
      accumulate(cursors[0]!, RUN, count, f32x4.mul(dy, weights[vector]!));
    }
  });
}

/** Each group has a target of its own: an image, or a partial sum of the filter. */
export function sparseConvKernel(layout: Layout, target: 'filter' | 'images'): Kernel {
  const most = target === 'filter' ? TILE_VECTORS.sums : TILE_VECTORS.weights;
  const vectors = Math.min(Math.ceil(layout.shape[RUN]! / LANES), most);
  const tiles = [
    { axis: GROUP, step: 1 },
    { axis: TAP_ROW, step: Math.floor(most / vectors) },
    { axis: RUN, step: vectors * LANES },
  ];
  const blocks = [
    { axis: PIXEL, step: BLOCK_PIXELS },
    { axis: CHANNEL, step: 1 },
  ];
  // The windows in one image overlap.
  const loops = new SharedLoops(layout, [...tiles, ...blocks], target === 'filter' ? tiles.length : 1);
  return {
    name: 'sparseConv',
    spec: { layout, target },
    units: loops.units,
    cycles: vectorCount(layout.shape),
    emit: (addresses, share) => loops.walk(addresses, share, target === 'filter' ? addToFilter : addToImages),
  };
}
