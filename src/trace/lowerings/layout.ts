// Kernels that move elements to positions that are known when tracing.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { formatShape, sizeOf } from '../../runtime/value.js';
import { parseAxes, parseAxis, range } from './axes.js';
import type { Emitter } from './emitter.js';
import { type Lowerings, promoted } from './lowering.js';

/** TF.js's helpers for shapes ask for a tensor, and look only at its shape. */
const asTensor = ({ shape }: Node): tf.Tensor => ({ shape: [...shape] }) as tf.Tensor;

function expandDims(emit: Emitter, x: Node, axis: number): Node {
  return emit.reshape(x, x.shape.toSpliced(axis < 0 ? axis + x.shape.length + 1 : axis, 0, 1));
}

function reverse(emit: Emitter, x: Node, axis: number): Node {
  return emit.sliceAxis(x, axis, x.shape[axis]! - 1, x.shape[axis]!, -1);
}

function tile(emit: Emitter, x: Node, reps: readonly number[]): Node {
  const shape = x.shape.map((length, axis) => length * reps[axis]!);
  if (x.shape.every((length, axis) => length === 1 || reps[axis] === 1)) return emit.broadcast(x, shape);
  const once = x.shape.flatMap((length) => [1, length]);
  const repeated = x.shape.flatMap((length, axis) => [reps[axis]!, length]);
  return emit.reshape(emit.broadcast(emit.reshape(x, once), repeated), shape);
}

/** Splits `x` into finer axes, reorders those, and merges them again, as moving between space and batch does. */
function regroup(emit: Emitter, x: Node, blockShape: number[], isToSpace: boolean): Node {
  const { getReshaped, getPermuted, getReshapedPermuted } = tf.backend_util;
  const split = getReshaped([...x.shape], blockShape, sizeOf(blockShape), isToSpace);
  const moved = emit.transpose(emit.reshape(x, split), getPermuted(split.length, blockShape.length, isToSpace));
  return emit.reshape(moved, getReshapedPermuted([...x.shape], blockShape, sizeOf(blockShape), isToSpace));
}

export const LAYOUT: Lowerings = {
  Reshape: (emit, { x }, { shape }: tf.ReshapeAttrs) =>
    emit.reshape(x, tf.util.inferFromImplicitShape(shape, sizeOf(x.shape))),
  ExpandDims: (emit, { input }, { dim }: tf.ExpandDimsAttrs) => expandDims(emit, input, dim),
  Transpose: (emit, { x }, { perm }: tf.TransposeAttrs) => emit.transpose(x, perm),
  Tile: (emit, { x }, { reps }: tf.TileAttrs) => tile(emit, x, reps),
  Reverse: (emit, { x }, { dims }: tf.ReverseAttrs) =>
    parseAxes(dims, x.shape).reduce((soFar, axis) => reverse(emit, soFar, axis), x),
  FlipLeftRight: (emit, { image }) => reverse(emit, image, 2),

  Slice: (emit, { x }, attrs: tf.SliceAttrs) => {
    const [begin, size] = tf.slice_util.parseSliceParams(asTensor(x), attrs.begin, attrs.size);
    tf.slice_util.assertParamsValid(asTensor(x), begin!, size!);
    return emit.slice(x, begin!, size!);
  },
  StridedSlice: (emit, { x }, attrs: tf.StridedSliceAttrs) => {
    const { beginMask, endMask, ellipsisMask, newAxisMask, shrinkAxisMask } = attrs;
    const masks = [beginMask, endMask, ellipsisMask, newAxisMask, shrinkAxisMask] as const;
    const cut = tf.slice_util.sliceInfo([...x.shape], attrs.begin, attrs.end, attrs.strides, ...masks);
    const lengths = tf.slice_util.computeOutShape(cut.begin, cut.end, cut.strides).map((length) => Math.max(length, 0));
    return emit.reshape(emit.slice(x, cut.begin, lengths, cut.strides), cut.finalShape);
  },
  SplitV: (emit, { x }, attrs: tf.SplitVAttrs) => {
    const axis = parseAxis(attrs.axis, x.shape);
    let end = 0;
    return tf.backend_util.prepareSplitSize(asTensor(x), attrs.numOrSizeSplits, axis).map((length) => {
      end += length;
      return emit.sliceAxis(x, axis, end - length, length);
    });
  },
  Unpack: (emit, { value }, attrs: tf.UnpackAttrs) => {
    const axis = parseAxis(attrs.axis, value.shape);
    const shape = value.shape.toSpliced(axis, 1);
    return range(value.shape[axis]!).map((index) => emit.reshape(emit.sliceAxis(value, axis, index, 1), shape));
  },
  Concat: (emit, operands, { axis }: tf.ConcatAttrs) => {
    const parts = promoted(emit, ...Object.values(operands));
    return emit.concat(parts, parseAxis(axis, parts[0]!.shape));
  },
  Pack: (emit, operands, { axis }: tf.PackAttrs) => {
    const parts = Object.values(operands).map((part) => expandDims(emit, part, axis));
    return emit.concat(parts, parseAxis(axis, parts[0]!.shape));
  },

  PadV2: (emit, { x }, { paddings, constantValue }: tf.PadV2Attrs) => {
    const padded = emit.pad(x, paddings);
    if (constantValue === 0) return padded;
    return emit.select(emit.pad(emit.fill(1, x.shape, 'bool'), paddings), padded, constantValue);
  },
  MirrorPad: (emit, { x }, { paddings, mode }: tf.MirrorPadAttrs) =>
    paddings.reduce((soFar, [before, after], axis) => {
      const skipped = mode === 'reflect' ? 1 : 0;
      const start = emit.sliceAxis(soFar, axis, before - 1 + skipped, before, -1);
      const end = emit.sliceAxis(soFar, axis, x.shape[axis]! - 1 - skipped, after, -1);
      return emit.concat([start, soFar, end], axis);
    }, x),

  SpaceToBatchND: (emit, { x }, { blockShape, paddings }: tf.SpaceToBatchNDAttrs) => {
    const padding = x.shape.map((_, axis) => paddings[axis - 1] ?? [0, 0]);
    return regroup(emit, emit.pad(x, padding), blockShape, false);
  },
  BatchToSpaceND: (emit, { x }, { blockShape, crops }: tf.BatchToSpaceNDAttrs) =>
    crops.reduce(
      (soFar, [before = 0, after = 0], index) =>
        emit.sliceAxis(soFar, index + 1, before, soFar.shape[index + 1]! - before - after),
      regroup(emit, x, blockShape, true),
    ),
  DepthToSpace: (emit, { x }, { blockSize, dataFormat }: tf.DepthToSpaceAttrs) => {
    if (x.shape.length !== 4) throw new InvalidArgumentError(`depthToSpace takes images, not ${formatShape(x.shape)}.`);
    const channelAxis = dataFormat === 'NHWC' ? 3 : 1;
    const images = emit.moveAxis(x, channelAxis, 3);
    const [batch, height, width, channels] = images.shape as [number, number, number, number];
    const depth = channels / blockSize ** 2;
    const blocks = emit.moveAxis(emit.reshape(images, [batch, height, width, blockSize, blockSize, depth]), 3, 2);
    return emit.moveAxis(emit.reshape(blocks, [batch, height * blockSize, width * blockSize, depth]), 3, channelAxis);
  },
};
