// The workloads, as plain TensorFlow.js models over seeded random rows, trained with softmax cross-entropy.
import * as tf from '@tensorflow/tfjs';
import { HEAD_WIDTH, VOCABULARY_SIZES, type Workload } from './specs.js';

// Silences TF.js's advertisement of its Node backend.
tf.enableProdMode();

const BATCHES_IN_DATA = 50;

type Symbolic = tf.SymbolicTensor;

const through = (x: Symbolic, ...layers: tf.layers.Layer[]): Symbolic =>
  layers.reduce((input, layer) => layer.apply(input) as Symbolic, x);

/** Adds a learned vector to each position. */
class Positions extends tf.layers.Layer {
  static readonly className = 'Positions';
  #table!: tf.LayerVariable;

  override build(shape: tf.Shape): void {
    this.#table = this.addWeight('table', shape.slice(1), 'float32', tf.initializers.randomNormal({ stddev: 0.02 }));
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    return [inputs].flat()[0]!.add(this.#table.read());
  }
}

/** Takes the queries, keys and values side by side. */
class CausalAttention extends tf.layers.Layer {
  static readonly className = 'CausalAttention';

  override computeOutputShape([batch, length, width]: tf.Shape): tf.Shape {
    return [batch!, length!, width! / 3];
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    const parts = tf.split([inputs].flat()[0]!, 3, -1);
    const [, length, width] = parts[0]!.shape as [number, number, number];
    const byHead = (part: tf.Tensor) =>
      part.reshape([-1, length, width / HEAD_WIDTH, HEAD_WIDTH]).transpose([0, 2, 1, 3]);
    const [queries, keys, values] = parts.map(byHead);
    const future = tf.linalg
      .bandPart(tf.ones([length, length]), -1, 0)
      .sub(1)
      .mul(1e9);
    const weights = tf.matMul(queries!, keys!, false, true).div(Math.sqrt(HEAD_WIDTH)).add(future).softmax();
    return tf.matMul(weights, values!).transpose([0, 2, 1, 3]).reshape([-1, length, width]);
  }
}

function transformer({ widths, classes }: Workload, tokens: Symbolic): Symbolic {
  const { add, dense, embedding, layerNormalization } = tf.layers;
  const block = (input: Symbolic, width: number): Symbolic => {
    const residual = (x: Symbolic, ...layers: tf.layers.Layer[]) =>
      add().apply([x, through(x, layerNormalization(), ...layers, dense({ units: width }))]) as Symbolic;
    const attended = residual(input, dense({ units: 3 * width }), new CausalAttention({}));
    return residual(attended, dense({ units: 4 * width, activation: 'gelu' }));
  };
  const embedded = through(tokens, embedding({ inputDim: classes, outputDim: widths[0]! }), new Positions({}));
  return through(widths.reduce(block, embedded), layerNormalization());
}

function residualNetwork({ widths }: Workload, images: Symbolic): Symbolic {
  const { add, batchNormalization, conv2d, globalAveragePooling2d, reLU } = tf.layers;
  const conv = (x: Symbolic, filters: number, kernelSize: number, strides = 1) =>
    through(x, conv2d({ filters, kernelSize, strides, padding: 'same', useBias: false }), batchNormalization());
  const relu = (x: Symbolic) => through(x, reLU());
  const block = (x: Symbolic, filters: number, stage: number): Symbolic => {
    const body = conv(relu(conv(x, filters, 3, stage === 0 ? 1 : 2)), filters, 3);
    return relu(add().apply([body, stage === 0 ? x : conv(x, filters, 1, 2)]) as Symbolic);
  };
  return through(widths.reduce(block, relu(conv(images, widths[0]!, 3))), globalAveragePooling2d({}));
}

function frontOf(workload: Workload, inputs: Symbolic[]): Symbolic {
  const { concatenate, conv2d, embedding, flatten, lstm, maxPooling2d } = tf.layers;
  const { front, widths } = workload;
  switch (front) {
    case 'none':
      return inputs[0]!;
    case 'convolutions': {
      const block = (filters: number) => [
        conv2d({ filters, kernelSize: 3, activation: 'relu' }),
        maxPooling2d({ poolSize: 2 }),
      ];
      return through(inputs[0]!, ...widths.flatMap(block), flatten());
    }
    case 'embeddings': {
      const embed = (inputDim: number, index: number) =>
        through(inputs[index]!, embedding({ inputDim, outputDim: widths[0]! }), flatten());
      return concatenate().apply(VOCABULARY_SIZES.map(embed)) as Symbolic;
    }
    case 'lstm':
      return through(
        inputs[0]!,
        lstm({ units: widths[0]!, recurrentActivation: 'sigmoid', recurrentInitializer: 'glorotUniform' }),
      );
    case 'transformer':
      return transformer(workload, inputs[0]!);
    case 'residual':
      return residualNetwork(workload, inputs[0]!);
  }
}

/** For a model that takes ids, how many different ones each of its inputs has. */
function vocabularySizes({ front, classes }: Workload): number[] | undefined {
  if (front === 'embeddings') return VOCABULARY_SIZES;
  return front === 'transformer' ? [classes] : undefined;
}

export function buildModel(workload: Workload): tf.LayersModel {
  const { shape, hidden, classes } = workload;
  const inputs = vocabularySizes(workload)?.map(() => tf.input({ shape, dtype: 'int32' })) ?? [tf.input({ shape })];
  const dense = hidden.map((units) => tf.layers.dense({ units, activation: 'relu' }));
  return tf.model({
    inputs,
    outputs: through(frontOf(workload, inputs), ...dense, tf.layers.dense({ units: classes })),
  });
}

export function buildRows(workload: Workload): { xs: tf.Tensor[]; y: tf.Tensor } {
  const { front, batchSize, shape, classes } = workload;
  const rows = batchSize * BATCHES_IN_DATA;
  const ids = (size: number, index: number) => tf.randomUniform([rows, ...shape], 0, size, 'int32', index + 1);
  const xs = vocabularySizes(workload)?.map(ids) ?? [tf.randomUniform([rows, ...shape], 0, 1, 'float32', 1)];
  const labels = tf.randomUniform(front === 'transformer' ? [rows, ...shape] : [rows], 0, classes, 'int32', 9);
  return { xs, y: tf.tidy(() => tf.oneHot(labels, classes, 1, 0, 'float32')) };
}

export const lossOf = (labels: tf.Tensor, logits: tf.Tensor): tf.Tensor =>
  tf.losses.softmaxCrossEntropy(labels, logits);

/** Ready for TensorFlow.js's `fit`, or hookstep's. */
export function compiled(model: tf.LayersModel, { optimizer, learningRate }: Workload): tf.LayersModel {
  model.compile({ optimizer: tf.train[optimizer](learningRate), loss: lossOf });
  return model;
}
