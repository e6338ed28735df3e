// Gathers the pixels of each window in a batch of images, as `[windows, taps, channels]`. A convolution or a pool is
// then one product or reduction, whatever its stride, padding and dilation, and an input's gradient scatters patches
// back.
import * as tf from '@tensorflow/tfjs';
import { WindowTaps } from '../window-taps.js';
import { gatherRows, scatterRows } from './rows.js';

export class Patches extends WindowTaps {
  take(images: tf.Tensor, paddingValue = 0): tf.Tensor {
    const pixels = tf.concat([
      tf.reshape(images, [-1, this.channels]),
      tf.fill([1, this.channels], paddingValue, 'float32'),
    ]);
    return tf.reshape(gatherRows(pixels, this.pixels), [this.windows, this.taps, this.channels]);
  }

  /** Adds each element of the patches to the pixel that it came from. */
  putBack(patches: tf.Tensor): tf.Tensor {
    const pixels = scatterRows(this.pixels, tf.reshape(patches, [-1, this.channels]), this.padding + 1);
    return tf.reshape(tf.slice(pixels, 0, this.padding), [...this.images]);
  }
}
