// What each window sees of a batch of images, as `[windows, taps, channels]`. A convolution or a pool is then one
// product or reduction, whatever its stride, padding and dilation, and its gradient sends patches back.
import * as tf from '@tensorflow/tfjs';
import type { Window } from '../../graph/ops.js';
import { windowedShape } from '../../graph/shapes.js';
import { type Shape, sizeOf } from '../../runtime/value.js';
import { gatherRows, scatterRows } from './rows.js';

export class Patches {
  readonly windows: number;
  readonly taps: number;
  readonly channels: number;
  /** The pixel under each tap of each window. Padding is one more pixel, after the last. */
  readonly #pixels: Int32Array;
  readonly #padding: number;

  constructor(
    readonly images: Shape,
    [rows = 1, columns = 1]: readonly number[],
    window: Window,
  ) {
    const [batch = 0, height = 0, width = 0, channels = 0] = images;
    const [, down = 0, across = 0] = windowedShape(images, [rows, columns], window, channels) as Shape;
    const { strides, dilations, padding } = window;
    this.windows = batch * down * across;
    this.taps = rows * columns;
    this.channels = channels;
    this.#padding = sizeOf(images.slice(0, 3));
    this.#pixels = Int32Array.from({ length: this.windows * this.taps }, (_, index) => {
      const [place, tap] = [Math.floor(index / this.taps), index % this.taps];
      const image = Math.floor(place / (down * across));
      const y =
        (Math.floor(place / across) % down) * strides[0] + Math.floor(tap / columns) * dilations[0] - padding[0][0];
      const x = (place % across) * strides[1] + (tap % columns) * dilations[1] - padding[1][0];
      return y >= 0 && y < height && x >= 0 && x < width ? (image * height + y) * width + x : this.#padding;
    });
  }

  take(images: tf.Tensor, paddingValue = 0): tf.Tensor {
    const pixels = tf.concat([
      tf.reshape(images, [-1, this.channels]),
      tf.fill([1, this.channels], paddingValue, 'float32'),
    ]);
    return tf.reshape(gatherRows(pixels, this.#pixels), [this.windows, this.taps, this.channels]);
  }

  /** Adds each element of the patches to the pixel that it stands for. */
  putBack(patches: tf.Tensor): tf.Tensor {
    const pixels = scatterRows(this.#pixels, tf.reshape(patches, [-1, this.channels]), this.#padding + 1);
    return tf.reshape(tf.slice(pixels, 0, this.#padding), [...this.images]);
  }

  /** `[windows, 1, 1]`: how many of each window's taps are not padding. */
  counts(): tf.Tensor {
    const isInside = tf.less(tf.tensor(this.#pixels, [this.windows, this.taps, 1], 'int32'), this.#padding);
    return tf.sum(tf.cast(isInside, 'float32'), 1, true);
  }
}
