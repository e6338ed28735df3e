// The index arithmetic of convolutions and pools, for the engines that have no kernel for some windows.
import type { Window } from '../graph/ops.js';
import { windowedShape } from '../graph/shapes.js';
import { type Shape, sizeOf, Value } from '../runtime/value.js';

/**
 * The pixel under each tap of each window, in a batch of images. Gathering these pixels works for any kind of window.
 */
export class WindowTaps {
  readonly windows: number;
  readonly taps: number;
  readonly channels: number;
  /** `[windows, taps]`, with pixels numbered through the whole batch. */
  readonly pixels: Int32Array;
  /** The index in `pixels` that stands for padding. It is one past the last pixel. */
  readonly padding: number;

  constructor(
    readonly images: Shape,
    [rows = 1, columns = 1]: readonly number[],
    window: Window,
  ) {
    const [batch = 0, height = 0, width = 0, channels = 0] = images;
    const [, down = 0, across = 0] = windowedShape(images, [rows, columns], window, channels) as Shape;
    const coordinate = (axis: 0 | 1, step: number, tap: number): number =>
      step * window.strides[axis] + tap * window.dilations[axis] - window.padding[axis][0];
    this.windows = batch * down * across;
    this.taps = rows * columns;
    this.channels = channels;
    this.padding = sizeOf(images.slice(0, 3));
    this.pixels = Int32Array.from({ length: this.windows * this.taps }, (_, index) => {
      const [output, tap] = [Math.floor(index / this.taps), index % this.taps];
      const image = Math.floor(output / (down * across));
      const y = coordinate(0, Math.floor(output / across) % down, Math.floor(tap / columns));
      const x = coordinate(1, output % across, tap % columns);
      return y >= 0 && y < height && x >= 0 && x < width ? (image * height + y) * width + x : this.padding;
    });
  }

  /** `[windows, 1, 1]`: how many of each window's taps are not padding. */
  counts(): Value {
    const counts = new Float32Array(this.windows);
    for (const [index, pixel] of this.pixels.entries())
      if (pixel !== this.padding) counts[Math.floor(index / this.taps)]!++;
    return new Value([this.windows, 1, 1], 'float32', counts);
  }
}
