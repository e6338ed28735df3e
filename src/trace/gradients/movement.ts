// Gradients of kernels that only move or pick elements. Each sends `dy` back to where its elements came from.
import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../runtime/value.js';
import { axisMove, parseAxis, range } from '../lowerings/axes.js';
import { bilinearTaps, nearestTaps, type Tap } from '../lowerings/resampling.js';
import { type Backward, type GradientRules, type InputGradients, runKernel } from './rule.js';

const moveAxis = (x: tf.Tensor, from: number, to: number): tf.Tensor => tf.transpose(x, axisMove(x.rank, from, to));

const noGradient = (ids: tf.Tensor) => (): tf.Tensor => tf.fill(ids.shape, 0, 'float32');

/**
 * Undoes a gather. Along axis 0 it is a lone `scatterAdd` node, which optimizers recognise as a row-sparse gradient.
 */
function scatterAlong(dy: tf.Tensor, ids: tf.Tensor, axis: number, length: number): tf.Tensor {
  const rows = moveAxis(dy, axis, 0);
  return moveAxis(tf.scatterND(tf.reshape(ids, [ids.size, 1]), rows, rows.shape.with(0, length)), 0, axis);
}

/** For any way of picking elements from `x`: picking from their indices instead shows where each came from. */
function scatterBack(dy: tf.Tensor, x: tf.Tensor, pick: (positions: tf.Tensor) => tf.Tensor): tf.Tensor {
  const positions = pick(tf.reshape(tf.range(0, x.size, 1, 'int32'), x.shape));
  return tf.reshape(scatterAlong(tf.reshape(dy, [dy.size]), positions, 0, x.size), x.shape);
}

const picking =
  (kernel: string) =>
  ({ dy, inputs: { x }, attrs }: Backward<object>): InputGradients => ({
    x: () => scatterBack(dy, x, (positions) => runKernel(kernel, { x: positions }, attrs)),
  });

/** Undoes one tap along the height (`spatialAxis` 0) or the width (1) of images that were `length` long there. */
function spread(dy: tf.Tensor, { sources, weights }: Tap, spatialAxis: number, length: number): tf.Tensor {
  const share = weights ? tf.mul(dy, tf.tensor([...weights], [1, 1, 1].with(spatialAxis, weights.length))) : dy;
  return scatterAlong(share, tf.tensor1d([...sources], 'int32'), spatialAxis + 1, length);
}

const resizing =
  (tapsFor: typeof bilinearTaps) =>
  ({ dy, inputs: { images }, attrs }: Backward<tf.ResizeBilinearAttrs>): InputGradients => {
    const undoAxis = (gradient: tf.Tensor, taps: Tap[], spatialAxis: number): tf.Tensor =>
      tf.addN(taps.map((tap) => spread(gradient, tap, spatialAxis, images.shape[spatialAxis + 1]!)));
    return { images: () => tapsFor(images.shape, attrs).reduce(undoAxis, dy) };
  };

export const MOVEMENT: GradientRules = {
  GatherV2: ({ dy, inputs: { x, indices }, attrs }: Backward<tf.GatherV2Attrs>) => ({
    x: () => {
      const axis = parseAxis(attrs.axis ?? 0, x.shape);
      if (attrs.batchDims)
        return scatterBack(dy, x, (positions) => tf.gather(positions, indices, axis, attrs.batchDims));
      return scatterAlong(tf.reshape(dy, x.shape.with(axis, indices.size)), indices, axis, x.shape[axis]!);
    },
    indices: noGradient(indices),
  }),
  GatherNd: ({ dy, inputs: { params, indices } }) => ({
    params: () => {
      const depth = indices.shape.at(-1)!;
      const count = indices.size / depth;
      const rows = tf.reshape(dy, [count, ...params.shape.slice(depth)]);
      return tf.scatterND(tf.reshape(indices, [count, depth]), rows, params.shape);
    },
    indices: noGradient(indices),
  }),
  ScatterNd: ({ dy, inputs: { indices } }) => ({
    updates: () => tf.gatherND(dy, indices.rank === 1 ? tf.expandDims(indices, 1) : indices),
    indices: noGradient(indices),
  }),
  TensorScatterUpdate: ({ dy, inputs: { indices, updates } }) => {
    const coordinates = tf.reshape(indices, [-1, indices.rank === 1 ? 1 : indices.shape.at(-1)!]);
    const [count, depth] = coordinates.shape as [number, number];
    const where = (flags: tf.Tensor, values: tf.Tensor): tf.Tensor =>
      tf.where(
        tf.reshape(
          flags,
          values.shape.map((_, axis) => flags.shape[axis] ?? 1),
        ),
        values,
        0,
      );
    // Which update each row ended up with, or -1. An update that a later one overwrote has no effect.
    const numbers = tf.range(0, count, 1, 'int32');
    const winners = tf.tensorScatterUpdate(tf.fill(dy.shape.slice(0, depth), -1, 'int32'), coordinates, numbers);
    const hasWon = tf.equal(tf.gatherND(winners, coordinates), numbers);
    return {
      tensor: () => where(tf.less(winners, 0), dy),
      updates: () => tf.reshape(where(hasWon, tf.gatherND(dy, coordinates)), updates.shape),
      indices: noGradient(indices),
    };
  },
  FlipLeftRight: ({ dy }) => ({ image: () => tf.reverse(dy, 2) }),
  TopK: ({ dy, inputs: { x }, outputs: [, indices] }) => ({
    x: () => scatterBack(dy, x, (positions) => tf.gather(positions, indices!, x.rank - 1, x.rank - 1)),
  }),
  StridedSlice: picking('StridedSlice'),
  MirrorPad: picking('MirrorPad'),
  DepthToSpace: picking('DepthToSpace'),
  ResizeNearestNeighbor: resizing(nearestTaps),
  ResizeBilinear: resizing(bilinearTaps),

  Tile: ({ dy, inputs: { x }, attrs: { reps } }: Backward<tf.TileAttrs>) => ({
    x: () => {
      // Each axis splits into its copies and its own length. Leaving out the ones keeps a broadcast a plain sum.
      const parts = x.shape.flatMap((length, axis) => [
        ...(reps[axis] === 1 ? [] : [{ length: reps[axis]!, isCopies: true }]),
        ...(reps[axis] !== 1 && length === 1 ? [] : [{ length, isCopies: false }]),
      ]);
      const lengths = parts.map(({ length }) => length);
      const copies = range(parts.length).filter((axis) => parts[axis]!.isCopies);
      return tf.reshape(sizeOf(reps) === 1 ? dy : tf.sum(tf.reshape(dy, lengths), copies), x.shape);
    },
  }),
  // TF.js's own two fail when there is just one part.
  Unpack: ({ dys, inputs: { value }, attrs }: Backward<tf.UnpackAttrs>) => ({
    value: () => tf.stack(dys, parseAxis(attrs.axis, value.shape)),
  }),
  SplitV: ({ dys, attrs }: Backward<tf.SplitVAttrs>) => ({ x: () => tf.concat(dys, attrs.axis) }),
};
