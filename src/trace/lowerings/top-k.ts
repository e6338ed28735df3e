// `topk`, along the last axis: by picking the largest element k times, or for a large k by sorting.
// Among equal elements the lower index comes first. NaN counts as the largest, so that it is not hidden.
import type * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import { range } from './axes.js';
import type { Emitter } from './emitter.js';
import { type Lowerings, numeric } from './lowering.js';

type Ranked = [values: Node, indices: Node];

const sortKey = (emit: Emitter, x: Node): Node =>
  x.dtype === 'float32' ? emit.select(emit.binary('equal', x, x), x, Number.POSITIVE_INFINITY) : x;

/** For float32. A picked element becomes NaN, which `argMax` skips. */
function byPicking(emit: Emitter, x: Node, k: number): Ranked {
  const axis = x.shape.length - 1;
  const positions = emit.integers(range(x.shape[axis]!));
  const [values, indices]: [Node[], Node[]] = [[], []];
  let left = sortKey(emit, x);
  while (indices.length < k) {
    const index = emit.reshape(emit.graph.add('argMax', [left], { axis }), x.shape.with(axis, 1));
    const isPicked = emit.binary('equal', positions, index);
    values.push(emit.reduce('sum', emit.select(isPicked, x, 0), [axis], true));
    indices.push(index);
    left = emit.select(isPicked, Number.NaN, left);
  }
  return [emit.concat(values, axis), emit.concat(indices, axis)];
}

/** A bitonic sorting network (Batcher, 1968), on the axis padded to `length`, a power of 2. */
function bySorting(emit: Emitter, x: Node, k: number, length: number): Ranked {
  const axis = x.shape.length - 1;
  const filler = emit.fill(Number.NEGATIVE_INFINITY, x.shape.with(axis, length - x.shape[axis]!), x.dtype);
  const padded = emit.concat([x, filler], axis);
  let ranked = [padded, emit.broadcast(emit.integers(range(length)), padded.shape)];
  for (let run = 2; run <= length; run *= 2) {
    for (let gap = run / 2; gap >= 1; gap /= 2) {
      const groups = length / (2 * gap);
      const halves = ranked.map((each) => {
        const grouped = emit.reshape(each, x.shape.toSpliced(axis, 1, groups, 2 * gap));
        return [0, gap].map((start) => emit.sliceAxis(grouped, axis + 1, start, gap)) as [Node, Node];
      });
      const [a, b] = halves[0]!.map((half) => sortKey(emit, half)) as [Node, Node];
      const winsTie = emit.binary('and', emit.binary('equal', a, b), emit.less(...halves[1]!));
      const isAhead = emit.cast(emit.binary('or', emit.less(b, a), winsTie), 'int32');
      // Runs fall and rise in turn, so that each pair of them can be merged in the next round.
      const falls = range(groups).map((group) => 1 - (Math.floor((group * 2 * gap) / run) % 2));
      const stays = emit.binary('equal', isAhead, emit.reshape(emit.integers(falls), [groups, 1]));
      ranked = halves.map(([first, second]) => {
        const ordered = [emit.select(stays, first, second), emit.select(stays, second, first)];
        return emit.reshape(emit.concat(ordered, axis + 1), padded.shape);
      });
    }
  }
  return ranked.map((each) => emit.sliceAxis(each, axis, 0, k)) as Ranked;
}

export const TOP_K: Lowerings = {
  TopK: (emit, { x }, { k }: tf.TopKAttrs) => {
    if (k === 0) return [x.dtype, 'int32' as const].map((dtype) => emit.fill(0, x.shape.with(-1, 0), dtype));
    const rounds = Math.ceil(Math.log2(x.shape.at(-1)!));
    // A pass of the network costs about as much as three picks.
    const isPickingCheaper = x.dtype === 'float32' && k <= (3 * rounds * (rounds + 1)) / 2;
    const [values, indices] = isPickingCheaper
      ? byPicking(emit, x, k)
      : bySorting(emit, numeric(emit, x), k, 2 ** rounds);
    return [emit.cast(values, x.dtype), indices];
  },
};
