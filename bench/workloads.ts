// The five workloads: stock TensorFlow.js models over seeded random rows, trained with softmax cross-entropy.
import * as tf from '@tensorflow/tfjs';
import { VOCABULARY_SIZES, type Workload } from './specs.js';

// Silences TF.js's advertisement of its Node backend.
tf.enableProdMode();

const BATCHES_IN_DATA = 50;

type Symbolic = tf.SymbolicTensor;

const through = (x: Symbolic, ...layers: tf.layers.Layer[]): Symbolic =>
  layers.reduce((input, layer) => layer.apply(input) as Symbolic, x);

function frontOf({ front }: Workload, inputs: Symbolic[]): Symbolic {
  const { concatenate, conv2d, embedding, flatten, lstm, maxPooling2d } = tf.layers;
  switch (front) {
    case 'none':
      return inputs[0]!;
    case 'convolutions': {
      const block = (filters: number) => [
        conv2d({ filters, kernelSize: 3, activation: 'relu' }),
        maxPooling2d({ poolSize: 2 }),
      ];
      return through(inputs[0]!, ...block(16), ...block(32), flatten());
    }
    case 'embeddings': {
      const embed = (inputDim: number, place: number) =>
        through(inputs[place]!, embedding({ inputDim, outputDim: 32 }), flatten());
      return concatenate().apply(VOCABULARY_SIZES.map(embed)) as Symbolic;
    }
    case 'lstm':
      return through(
        inputs[0]!,
        lstm({ units: 64, recurrentActivation: 'sigmoid', recurrentInitializer: 'glorotUniform' }),
      );
  }
}

export function buildModel(workload: Workload): tf.LayersModel {
  const { front, shape, hidden, classes } = workload;
  const inputs =
    front === 'embeddings' ? VOCABULARY_SIZES.map(() => tf.input({ shape, dtype: 'int32' })) : [tf.input({ shape })];
  const dense = hidden.map((units) => tf.layers.dense({ units, activation: 'relu' }));
  return tf.model({
    inputs,
    outputs: through(frontOf(workload, inputs), ...dense, tf.layers.dense({ units: classes })),
  });
}

export function buildRows({ front, batchSize, shape, classes }: Workload): { xs: tf.Tensor[]; y: tf.Tensor } {
  const rows = batchSize * BATCHES_IN_DATA;
  const xs =
    front === 'embeddings'
      ? VOCABULARY_SIZES.map((size, place) => tf.randomUniform([rows, ...shape], 0, size, 'int32', place + 1))
      : [tf.randomUniform([rows, ...shape], 0, 1, 'float32', 1)];
  return { xs, y: tf.oneHot(tf.randomUniform([rows], 0, classes, 'int32', 9), classes).toFloat() };
}

export const lossOf = (labels: tf.Tensor, logits: tf.Tensor): tf.Tensor =>
  tf.losses.softmaxCrossEntropy(labels, logits);

/** Ready for TensorFlow.js's `fit`, or hookstep's. */
export function compiled(model: tf.LayersModel, { optimizer, learningRate }: Workload): tf.LayersModel {
  model.compile({ optimizer: tf.train[optimizer](learningRate), loss: lossOf });
  return model;
}
