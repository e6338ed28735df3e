// Sums tensors over a cluster's replicas, with TensorFlow's collective ops.
import type { Node } from '../../graph/graph.js';
import { sizeOf } from '../../runtime/value.js';
import { attr, type Output } from './graph-def.js';
import type { Replicas } from './placement.js';
import type { TensorFlowOps } from './tensorflow-ops.js';

const GROUP_KEY = 1;

/**
 * Replicas match their sums by key, and a key must always be used with the same type and length. So the key is derived
 * from those, and two replicas still match when their hooks make them run different programs.
 */
export function instanceKey(length: number, dtype: Output['dtype']): number {
  return (4 * length + ['float32', 'float64', 'int32'].indexOf(dtype)) % 2 ** 31;
}

export function allReduce(ops: TensorFlowOps, x: Output, key: Output, { count, timeoutSecs }: Replicas): Output {
  return ops.op('CollectiveReduceV2', [x, ops.scalar(count), ops.scalar(GROUP_KEY), key], {
    merge_op: 'Add',
    final_op: 'Id',
    timeout_seconds: attr.float(timeoutSecs),
  });
}

/** Concatenates the tensors and sums them once, because each sum costs network round trips whatever its size. */
export function allReduceTogether(
  ops: TensorFlowOps,
  parts: ReadonlyMap<Node, Output>,
  replicas: Replicas,
): Map<Node, Output> {
  const flat = [...parts.values()].map((part) => ops.reshape(ops.cast(part, 'float32'), [-1]));
  const length = [...parts.keys()].reduce((total, { shape }) => total + sizeOf(shape), 0);
  const sums = allReduce(ops, ops.concat(flat, 0), ops.scalar(instanceKey(length, 'float32')), replicas);
  let end = 0;
  return new Map(
    [...parts.keys()].map((node) => {
      const size = sizeOf(node.shape);
      end += size;
      return [node, ops.cast(ops.reshape(ops.slice(sums, [end - size], [size]), node.shape), node.dtype)];
    }),
  );
}
