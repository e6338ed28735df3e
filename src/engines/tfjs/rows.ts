// Taking and adding rows by id. Every op that picks elements is written with these two.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../../runtime/errors.js';

export function checkIds(ids: Iterable<number>, rowCount: number): void {
  for (const id of ids) {
    if (id >= 0 && id < rowCount) continue;
    throw new InvalidArgumentError(`The id ${id} is outside a table of ${rowCount} rows, whose ids start at 0.`);
  }
}

export function gatherRows(table: tf.Tensor, ids: Int32Array): tf.Tensor {
  checkIds(ids, table.shape[0]!);
  return tf.gather(table, tf.tensor1d(ids, 'int32'));
}

export function scatterRows(ids: Int32Array, rows: tf.Tensor, rowCount: number): tf.Tensor {
  checkIds(ids, rowCount);
  const shape = rows.shape.with(0, rowCount);
  if (rows.size === 0) return tf.zeros(shape, rows.dtype);
  return tf.scatterND(tf.tensor2d(ids, [ids.length, 1], 'int32'), rows, shape);
}
