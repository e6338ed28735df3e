// Reads Fashion-MNIST, or any data set in MNIST's four files.
// The data is by Han Xiao, Kashif Rasul and Roland Vollgraf (arXiv:1708.07747), © 2017 Zalando SE, under the MIT license.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import * as tf from '@tensorflow/tfjs';

/** Where `apt install dataset-fashion-mnist` puts the files. */
export const DEBIAN_FOLDER = '/usr/share/datasets/fashion-mnist';

/** An IDX file of bytes has its rank in byte 3, then each dimension as a big-endian integer, then the values. */
function readIdx(path: string): { shape: number[]; values: Float32Array } {
  const bytes = gunzipSync(readFileSync(path));
  const shape = Array.from({ length: bytes[3]! }, (_, axis) => bytes.readUInt32BE(4 + 4 * axis));
  return { shape, values: new Float32Array(bytes.subarray(4 + 4 * shape.length)) };
}

export function readSplit(folder: string, split: 'train' | 't10k'): [images: tf.Tensor, labels: tf.Tensor] {
  const images = readIdx(join(folder, `${split}-images-idx3-ubyte.gz`));
  const labels = readIdx(join(folder, `${split}-labels-idx1-ubyte.gz`));
  return [tf.tensor(images.values, [...images.shape, 1]), tf.tensor(labels.values)];
}
