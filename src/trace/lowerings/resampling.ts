// Resizing an image is a weighted sum of gathers along its height, and then along its width. The lowerings and the
// gradients both work from the taps here, so they cannot disagree.
import type * as tf from '@tensorflow/tfjs';
import { clamp } from '../../runtime/numbers.js';
import type { Shape } from '../../runtime/value.js';
import { range } from './axes.js';

/** Index `i` of the resized axis gets `weights[i]` times index `sources[i]` of the original. */
export interface Tap {
  readonly sources: readonly number[];
  /** Absent when all are 1. */
  readonly weights?: readonly number[];
}

/** Where the pixels of each resized axis lie on the original one, whose last index is `last`. */
function sampling(images: Shape, { size, alignCorners, halfPixelCenters }: tf.ResizeBilinearAttrs) {
  return size.map((count, axis) => {
    const length = images[axis + 1]!;
    const spacing = alignCorners && count > 1 ? (length - 1) / (count - 1) : length / count;
    return { last: length - 1, centres: range(count).map((pixel) => spacing * (pixel + (halfPixelCenters ? 0.5 : 0))) };
  });
}

/** The taps for the height and for the width. */
export function nearestTaps(images: Shape, attrs: tf.ResizeNearestNeighborAttrs): Tap[][] {
  const snap = attrs.alignCorners ? Math.round : Math.floor;
  return sampling(images, attrs).map(({ last, centres }) => [
    { sources: centres.map((centre) => Math.min(snap(centre), last)) },
  ]);
}

export function bilinearTaps(images: Shape, attrs: tf.ResizeBilinearAttrs): Tap[][] {
  return sampling(images, attrs).map(({ last, centres }) => {
    const positions = centres.map((centre) => clamp(centre - (attrs.halfPixelCenters ? 0.5 : 0), 0, last));
    return [
      { sources: positions.map(Math.floor), weights: positions.map((position) => 1 - (position % 1)) },
      { sources: positions.map(Math.ceil), weights: positions.map((position) => position % 1) },
    ];
  });
}
