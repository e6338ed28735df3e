// Image augmentation for the `random` namespace. Each image of a batch gets its own draw.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { formatShape } from '../runtime/value.js';
import { isTensor } from './handles.js';
import { unitUniform } from './random-ops.js';

/** The options of {@link flip}. */
interface FlipOptions {
  /**
   * The default is `'horizontal'`, which swaps left and right. With `'both'`, the two flips are drawn independently.
   */
  readonly direction?: keyof typeof FLIPPED_AXES | undefined;
}

/** The options of {@link crop}. */
interface CropOptions {
  /** How many pixels of zeros are added on each side before cropping. The default is 0. */
  readonly padding?: number | undefined;
}

const FLIPPED_AXES = { horizontal: [2], vertical: [1], both: [1, 2] };

const isSize = rule(
  'two whole numbers, [height, width]',
  (value) => is.listOf(is.positiveInteger).accepts(value) && (value as number[]).length === 2,
);

function checkImages(caller: string, images: tf.Tensor): void {
  checkArgument(`${caller}: the images`, images, isTensor);
  if (images.rank === 4) return;
  throw new InvalidArgumentError(
    `${caller} takes a batch of shape [batch, height, width, channels], but got ${formatShape(images.shape)}.`,
  );
}

/**
 * Mirrors each image of a batch, `[batch, height, width, channels]`, with probability 1/2.
 *
 * @example
 * const images = mode === 'train' ? random.flip(features) : features;
 */
export function flip<Images extends tf.Tensor>(images: Images, options: FlipOptions = {}): Images {
  checkImages('random.flip()', images);
  checkOptions('random.flip()', options, { direction: is.oneOf(...Object.keys(FLIPPED_AXES)) });
  const flipAlong = (x: Images, axis: number): Images =>
    tf.where(tf.less(unitUniform([x.shape[0], 1, 1, 1]), 0.5), tf.reverse(x, axis), x);
  return tf.tidy(() => FLIPPED_AXES[options.direction ?? 'horizontal'].reduce(flipAlong, images));
}

/**
 * Cuts a window of `size`, `[height, width]`, from each image of a batch, `[batch, height, width, channels]`. Every
 * position of the window is equally likely.
 *
 * @example
 * const shifted = random.crop(images, [32, 32], { padding: 4 });
 */
export function crop(images: tf.Tensor, size: readonly [number, number], options: CropOptions = {}): tf.Tensor4D {
  const caller = 'random.crop()';
  checkImages(caller, images);
  checkArgument(`${caller}: the size`, size, isSize);
  checkOptions(caller, options, { padding: is.nonNegativeInteger });
  const { padding = 0 } = options;
  const paddings = [0, padding, padding, 0].map((count): [number, number] => [count, count]);
  return tf.tidy(() => {
    const padded = tf.pad(images, paddings);
    const [count, height, width, channels] = padded.shape as [number, number, number, number];
    if (size[0] > height || size[1] > width) {
      throw new InvalidArgumentError(
        `${caller}: a window of ${formatShape(size)} does not fit images of ${formatShape([height, width])}. ` +
          'Choose a smaller size, or add "padding".',
      );
    }
    const along = (axis: number, length: number) =>
      tf.reshape(tf.range(0, length, 1, 'int32'), [1, 1, 1].with(axis, length));
    const positions = (axis: number, length: number, available: number): tf.Tensor => {
      const starts = tf.cast(tf.mul(unitUniform([count, 1, 1]), available - length + 1), 'int32');
      return tf.add(starts, along(axis, length));
    };
    const rows = tf.add(tf.mul(along(0, count), tf.scalar(height, 'int32')), positions(1, size[0], height));
    const pixels = tf.add(tf.mul(rows, tf.scalar(width, 'int32')), positions(2, size[1], width));
    return tf.gather(tf.reshape<tf.Rank.R2>(padded, [-1, channels]), pixels) as tf.Tensor as tf.Tensor4D;
  });
}
