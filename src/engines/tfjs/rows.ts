// Gathers and scatters rows by id, for the ops on tables and on windows.
import * as tf from '@tensorflow/tfjs';
import { idOutside } from '../errors.js';

export function checkIds(ids: Iterable<number>, rowCount: number): void {
  for (const id of ids) {
    if (id < 0 || id >= rowCount) throw idOutside(id, rowCount);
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
