// A head turns logits into the predictions, the loss and the metrics of one kind of task.
import * as tf from '@tensorflow/tfjs';
import type { Metric } from '../../metrics/metric.js';
import { DataError } from '../../runtime/errors.js';
import { formatShape, sizeOf, Value } from '../../runtime/value.js';
import { currentTrace } from '../../trace/current-trace.js';
import { TextInput } from '../../trace/trace.js';

/** One batch, as a head's metrics see it. Each is `[examples, n]`. */
export interface Scored {
  readonly logits: tf.Tensor2D;
  /** As float32. For a classifier, the number of each example's class. */
  readonly labels: tf.Tensor2D;
  readonly weights: tf.Tensor2D;
}

export interface Head<Predictions, MetricName extends string> {
  /** How many logits an example has. */
  readonly units: number;
  /** Checks the labels on the host, where an error can name the value. */
  readLabels(labels: unknown): tf.Tensor2D;
  predict(logits: tf.Tensor2D): Predictions;
  /** Not yet weighted or reduced: `[examples, n]`. */
  losses(logits: tf.Tensor2D, labels: tf.Tensor2D): tf.Tensor2D;
  metrics(batch: Scored, predictions: Predictions): Partial<Record<MetricName, Metric>>;
}

/** The labels as `[examples, width]` of float32, each one put through `convert` on the host. */
export function encodeLabels(
  owner: string,
  labels: unknown,
  width: number,
  convert: (label: number | string) => number,
): tf.Tensor2D {
  if (!(labels instanceof tf.Tensor || labels instanceof TextInput)) {
    const got = labels === undefined ? 'has none' : 'has several';
    throw new DataError(`${owner} needs one column of labels, as in { features, labels }, but the input ${got}.`);
  }
  const [count, ...cell] = labels.shape;
  if (sizeOf(cell) !== width) {
    throw new DataError(
      `${owner} needs ${width === 1 ? 'one label' : `${width} labels`} for each example, but the labels have shape ${formatShape(labels.shape)}.`,
    );
  }
  const trace = currentTrace(owner);
  const path = labels instanceof TextInput ? labels.key : trace.inputKeyOf(labels)!;
  const shape = [count!, width];
  return trace.encodedInput(
    `${path}/checked`,
    { shape, dtype: 'float32' },
    {
      // Exports take no labels, so this encoder needs no spec.
      spec: undefined,
      encode(batch) {
        const { data } = batch[path]!;
        const converted = new Float32Array(data.length);
        for (let at = 0; at < data.length; at++) converted[at] = convert(data[at]!);
        return new Value(shape, 'float32', converted);
      },
    },
  ) as tf.Tensor2D;
}
