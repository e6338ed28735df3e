// Kernels that take or place elements by id. All of them come down to whole rows: `gather` and `scatterAdd`.
import type * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import { stridesOf } from '../../graph/shapes.js';
import { type Shape, sizeOf } from '../../runtime/value.js';
import { checkDType } from '../tensors.js';
import { parseAxis, range } from './axes.js';
import type { Emitter } from './emitter.js';
import { type Lowerings, numeric } from './lowering.js';
import { bilinearTaps, nearestTaps, type Tap } from './resampling.js';

const flatten = (emit: Emitter, x: Node): Node => emit.reshape(x, [sizeOf(x.shape)]);

const gather = (emit: Emitter, table: Node, ids: Node): Node => emit.graph.add('gather', [table, flatten(emit, ids)]);

function gatherAlong(emit: Emitter, x: Node, ids: Node, axis: number): Node {
  return emit.moveAxis(gather(emit, emit.moveAxis(x, axis, 0), ids), 0, axis);
}

/** The same ids, after a run-time check. Once an id is added to an offset, a bad one could pass for a good one. */
function checked(emit: Emitter, ids: Node, limit: number): Node {
  return emit.reshape(gather(emit, emit.integers(range(limit)), ids), ids.shape);
}

/** Each row of `coordinates` as one row-major id within `extents`. */
function flatIds(emit: Emitter, coordinates: Node, extents: Shape): Node {
  const rows = emit.reshape(coordinates, [sizeOf(coordinates.shape) / extents.length, extents.length]);
  if (extents.length === 1) return flatten(emit, rows);
  const offsets = stridesOf(extents).map((stride, axis) =>
    emit.mul(checked(emit, flatten(emit, emit.sliceAxis(rows, 1, axis, 1)), extents[axis]!), stride),
  );
  return offsets.reduce((sum, offset) => emit.add(sum, offset));
}

/** The updates of a scatter into a tensor of `shape`, as whole rows of a table. */
function asRows(emit: Emitter, indices: Node, updates: Node, shape: Shape) {
  const extents = shape.slice(0, indices.shape.length > 1 ? indices.shape.at(-1) : 1);
  const ids = flatIds(emit, indices, extents);
  const rows = emit.reshape(numeric(emit, updates), [...ids.shape, ...shape.slice(extents.length)]);
  return { ids, rows, rowCount: sizeOf(extents) };
}

/** For each row of a table, whether a flagged id names it. */
function hasAny(emit: Emitter, ids: Node, flags: Node, rowCount: number): Node {
  return emit.less(0, emit.graph.add('scatterAdd', [ids, emit.cast(flags, 'int32')], { rowCount }));
}

/** Whether no later id is the same. It finds each id's largest position one bit at a time, from the highest. */
function isLastOccurrence(emit: Emitter, ids: Node, rowCount: number): Node {
  const positions = range(ids.shape[0]!);
  let isCandidate = emit.fill(1, ids.shape, 'bool');
  for (let bit = Math.ceil(Math.log2(positions.length)) - 1; bit >= 0; bit--) {
    const isSet = emit.less(0, emit.integers(positions.map((position) => (position >> bit) & 1)));
    const isBeaten = gather(emit, hasAny(emit, ids, emit.binary('and', isCandidate, isSet), rowCount), ids);
    isCandidate = emit.binary('and', isCandidate, emit.binary('or', isSet, emit.unary('not', isBeaten)));
  }
  return isCandidate;
}

/** Each example takes from its own table. */
function gatherInBatches(emit: Emitter, x: Node, ids: Node, axis: number, batchDims: number): Node {
  const [batches, length] = [sizeOf(x.shape.slice(0, batchDims)), x.shape[axis]!];
  const [outer, inner] = [sizeOf(x.shape.slice(batchDims, axis)), sizeOf(x.shape.slice(axis + 1))];
  const count = sizeOf(ids.shape.slice(batchDims));
  const tables = emit.moveAxis(emit.reshape(x, [batches, outer, length, inner]), 2, 1);
  const starts = emit.reshape(emit.integers(range(batches).map((batch) => batch * length)), [batches, 1]);
  const rowIds = emit.add(checked(emit, emit.reshape(ids, [batches, count]), length), starts);
  const rows = gather(emit, emit.reshape(tables, [batches * length, outer, inner]), rowIds);
  return emit.moveAxis(emit.reshape(rows, [batches, count, outer, inner]), 1, 2);
}

function resample(emit: Emitter, images: Node, tapsByAxis: readonly Tap[][]): Node {
  return tapsByAxis.reduce((x, taps, spatialAxis) => {
    const terms = taps.map(({ sources, weights }) => {
      const taken = gatherAlong(emit, x, emit.integers(sources), spatialAxis + 1);
      if (!weights) return taken;
      return emit.mul(taken, emit.reshape(emit.floats(weights), [1, 1, 1].with(spatialAxis, weights.length)));
    });
    return terms.reduce((sum, term) => emit.add(sum, term));
  }, images);
}

export const INDEXING: Lowerings = {
  GatherV2: (emit, { x, indices }, { axis: given = 0, batchDims: givenBatchDims = 0 }: tf.GatherV2Attrs) => {
    const axis = parseAxis(given, x.shape);
    const batchDims = givenBatchDims < 0 ? givenBatchDims + indices.shape.length : givenBatchDims;
    const taken =
      batchDims === 0 ? gatherAlong(emit, x, indices, axis) : gatherInBatches(emit, x, indices, axis, batchDims);
    return emit.reshape(taken, x.shape.toSpliced(axis, 1, ...indices.shape.slice(batchDims)));
  },
  GatherNd: (emit, { params, indices }) => {
    const depth = indices.shape.at(-1)!;
    const [extents, row] = [params.shape.slice(0, depth), params.shape.slice(depth)];
    const rows = gather(emit, emit.reshape(params, [sizeOf(extents), ...row]), flatIds(emit, indices, extents));
    return emit.reshape(rows, [...indices.shape.slice(0, -1), ...row]);
  },
  ScatterNd: (emit, { indices, updates }, { shape }: tf.ScatterNdAttrs) => {
    const { ids, rows, rowCount } = asRows(emit, indices, updates, shape);
    return emit.cast(emit.reshape(emit.graph.add('scatterAdd', [ids, rows], { rowCount }), shape), updates.dtype);
  },
  TensorScatterUpdate: (emit, { tensor, indices, updates }) => {
    const { ids, rows, rowCount } = asRows(emit, indices, updates, tensor.shape);
    const perRow = (flags: Node): Node =>
      emit.reshape(
        flags,
        rows.shape.map((_, axis) => (axis === 0 ? flags.shape[0]! : 1)),
      );
    const isLast = isLastOccurrence(emit, ids, rowCount);
    const written = emit.graph.add('scatterAdd', [ids, emit.select(perRow(isLast), rows, 0)], { rowCount });
    const isWritten = perRow(hasAny(emit, ids, isLast, rowCount));
    const table = emit.select(isWritten, emit.cast(written, tensor.dtype), emit.reshape(tensor, written.shape));
    return emit.reshape(table, tensor.shape);
  },
  UnsortedSegmentSum: (emit, { x, segmentIds }, { numSegments }: tf.UnsortedSegmentSumAttrs) => {
    // A row whose id names no segment is dropped, by way of one more segment that is then cut off.
    const isKept = emit.binary('and', emit.less(-1, segmentIds), emit.less(segmentIds, numSegments));
    const ids = emit.select(isKept, segmentIds, numSegments);
    const sums = emit.graph.add('scatterAdd', [ids, emit.cast(x, 'float32')], { rowCount: numSegments + 1 });
    return emit.sliceAxis(sums, 0, 0, numSegments);
  },
  OneHot: (emit, { indices }, { depth, onValue, offValue, dtype }: tf.OneHotAttrs) => {
    const isOn = emit.binary('equal', emit.reshape(indices, [...indices.shape, 1]), emit.integers(range(depth)));
    const type = checkDType(dtype, 'OneHot');
    if (onValue === 1 && offValue === 0) return emit.cast(isOn, type);
    return emit.select(isOn, emit.fill(onValue, [], type), offValue);
  },
  ResizeNearestNeighbor: (emit, { images }, attrs: tf.ResizeNearestNeighborAttrs) =>
    resample(emit, images, nearestTaps(images.shape, attrs)),
  ResizeBilinear: (emit, { images }, attrs: tf.ResizeBilinearAttrs) =>
    resample(emit, emit.cast(images, 'float32'), bilinearTaps(images.shape, attrs)),
};
