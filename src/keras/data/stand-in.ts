// A guess at a dataset's batches. Tracing on it lets `onEpochBegin` run before the first real batch is drawn.
import type * as tf from '@tensorflow/tfjs';
import type { Batch } from '../../data/batch.js';
import { messageOf } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { type DType, Value } from '../../runtime/value.js';
import { inputsOf, type Port, type ScoredOutput, scoredOutputsOf } from '../model/compiled-model.js';
import { type StepArgs, trainingGraph } from '../model/graphs.js';
import { columnName, hasSparseLabels } from './columns.js';

const ROWS = 2;
/** For a length that the model leaves open: long enough for a few strided windows, and short enough to unroll. */
const OPEN_LENGTH = 32;

type Labels = (output: ScoredOutput) => readonly [Port['shape'], DType];

/** The usual labels first. A loss of the user's own may also take class numbers. */
const LABELS: readonly Labels[] = [
  (output) => [hasSparseLabels(output) ? output.shape.with(-1, 1) : output.shape, 'float32'],
  ({ shape }) => [shape.slice(0, -1), 'int32'],
];

function batchFor(model: tf.LayersModel, labels: Labels): Batch {
  const [inputs, outputs] = [inputsOf(model), scoredOutputsOf(model)];
  const rows = inputs[0]!.shape[0] ?? ROWS;
  const zeros = (shape: Port['shape'], dtype: DType): Value =>
    Value.zeros({ shape: shape.map((length, axis) => (axis === 0 ? rows : (length ?? OPEN_LENGTH))), dtype });
  return Object.fromEntries([
    ...inputs.map(({ shape }, index) => [columnName('features', index, inputs.length), zeros(shape, 'float32')]),
    ...outputs.map((output, index) => [columnName('labels', index, outputs.length), zeros(...labels(output))]),
  ]);
}

/** A batch that the model's training step can be traced on, if one can be guessed. */
export function standInBatch(model: tf.LayersModel, args: StepArgs): Batch | undefined {
  for (const labels of LABELS) {
    const batch = batchFor(model, labels);
    try {
      trainingGraph(model, batch, args);
      return batch;
    } catch (error) {
      log.debug(`The model does not take a batch of the guessed shapes: ${messageOf(error)}`);
    }
  }
  return undefined;
}
