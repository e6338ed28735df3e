// Turns the tensor that `writer.image` takes into PNG files.
import { encode } from 'fast-png';
import { is, type Rule, rule } from '../runtime/options.js';
import { type Shape, sizeOf } from '../runtime/value.js';
import type { Pixels } from './writer.js';

/** Encoding runs on the training thread, and each image of a batch becomes a file. */
const MOST_IMAGES = 256;
const MOST_PIXELS = 2 ** 24;

/** The images of one call, which all have the same size. */
export interface EncodedImages {
  readonly width: number;
  readonly height: number;
  readonly pngs: readonly Uint8Array[];
}

function dimensionsOf(shape: Shape): { count: number; height: number; width: number; channels: number } {
  const [count = 0, height = 0, width = 0, channels = 1] = shape.length === 4 ? shape : [1, ...shape];
  return { count, height, width, channels };
}

export const isImage: Rule = rule(
  'a fetched Value, or { shape, data }, of shape [height, width, channels] with 1, 3 or 4 channels, or a batch of them ' +
    `(at most ${MOST_IMAGES} images and ${MOST_PIXELS} pixels)`,
  (value) => {
    const { shape, data } = (value ?? {}) as Pixels;
    if (!is.listOf(is.positiveInteger).accepts(shape) || shape.length > 4) return false;
    if (!ArrayBuffer.isView(data) || data.length !== sizeOf(shape)) return false;
    const { count, height, width, channels } = dimensionsOf(shape);
    const pixels = count * height * width;
    return [1, 3, 4].includes(channels) && count <= MOST_IMAGES && pixels > 0 && pixels <= MOST_PIXELS;
  },
);

/** Encodes a value that `isImage` accepts. Values out of range are clamped, and NaN is black. */
export function encodeImages({ shape, dtype, data }: Pixels): EncodedImages {
  const { count, height, width, channels } = dimensionsOf(shape);
  const scale = dtype === 'bool' || data instanceof Float32Array || data instanceof Float64Array ? 255 : 1;
  const bytes = new Uint8ClampedArray(data.length);
  for (let index = 0; index < data.length; index++) bytes[index] = data[index]! * scale;
  const size = height * width * channels;
  const pngs = Array.from({ length: count }, (_, index) =>
    encode({ width, height, channels, data: bytes.subarray(index * size, (index + 1) * size) }),
  );
  return { width, height, pngs };
}
