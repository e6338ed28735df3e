// Fine-tunes a ResNet in two phases: first a new head on the frozen body, then everything. See docs/worked-examples.md.
// Usage: fine-tune-resnet.ts [FASHION_MNIST_FOLDER] [--epochs 10]
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { metrics, type Optimizer, optimizers, random, type Schedule } from 'hookstep';
import { evaluate, fit } from 'hookstep/keras';
import { DEBIAN_FOLDER, readSplit } from '../data/fashion-mnist.js';

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { epochs: { type: 'string', default: '10' } },
});
const folder = positionals[0] ?? DEBIAN_FOLDER;
const EPOCHS = Number(values.epochs);
const BATCH_SIZE = 50;

// The body learns on half of the classes. The new task is the other half, with few examples.
const OLD_CLASSES = [0, 1, 4, 5, 9];
const NEW_CLASSES = [2, 3, 6, 7, 8];
const NEW_EXAMPLES = 500;

type Examples = [images: tf.Tensor, labels: tf.Tensor];

/** The first examples of these classes, which are numbered again from 0. */
function select([images, labels]: Examples, classes: number[], most?: number): Examples {
  const renumbered = Array.from(labels.dataSync(), (label) => classes.indexOf(label));
  const rows = [...renumbered.keys()].filter((row) => renumbered[row]! >= 0).slice(0, most);
  return [images.gather(rows), tf.tensor(rows.map((row) => renumbered[row]!))];
}

let seed = 0;
const seeded = () => ({ kernelInitializer: tf.initializers.heUniform({ seed: ++seed }) });

const through = (x: tf.SymbolicTensor | tf.SymbolicTensor[], ...layers: tf.layers.Layer[]) =>
  layers.reduce((input, layer) => layer.apply(input) as tf.SymbolicTensor, x) as tf.SymbolicTensor;

const convolution = (name: string, filters: number, kernelSize: number, strides: number) => [
  tf.layers.conv2d({ name, filters, kernelSize, strides, padding: 'same', useBias: false, ...seeded() }),
  tf.layers.batchNormalization({ name: `${name}_norm`, momentum: 0.9 }),
];

function residualBlock(x: tf.SymbolicTensor, name: string, filters: number, strides: number): tf.SymbolicTensor {
  const first = through(x, ...convolution(`${name}_a`, filters, 3, strides), tf.layers.reLU());
  const second = through(first, ...convolution(`${name}_b`, filters, 3, 1));
  const shortcut = strides === 1 ? x : through(x, ...convolution(`${name}_shortcut`, filters, 1, strides));
  return through([second, shortcut], tf.layers.add(), tf.layers.reLU());
}

/** A ResNet-8 (He et al. 2016) without its head. To start from a model of your own, return `loadModel(path)`. */
function buildBody(): tf.LayersModel {
  const images = tf.input({ shape: [28, 28, 1] });
  let x = through(images, tf.layers.rescaling({ scale: 1 / 255 }), ...convolution('stem', 16, 3, 2), tf.layers.reLU());
  for (const stage of [0, 1, 2]) x = residualBlock(x, `stage${stage}`, 16 << stage, stage === 0 ? 1 : 2);
  return tf.model({ name: 'body', inputs: images, outputs: through(x, tf.layers.globalAveragePooling2d({})) });
}

/** Flips and shifts each image while training. It runs inside the compiled step. */
class Augment extends tf.layers.Layer {
  static className = 'Augment';

  override call(inputs: tf.Tensor | tf.Tensor[], { training }: { training?: boolean }): tf.Tensor {
    const images = [inputs].flat()[0]!;
    return training ? random.crop(random.flip(images), [28, 28], { padding: 1 }) : images;
  }
}

function withHead(body: tf.LayersModel, classCount: number): tf.LayersModel {
  const images = tf.input({ shape: [28, 28, 1] });
  const head = tf.layers.dense({ name: 'head', units: classCount, activation: 'softmax', kernelInitializer: 'zeros' });
  return tf.model({ inputs: images, outputs: through(images, new Augment({}), body, head) });
}

/** One phase. It has a folder of its own, so the script resumes in whichever phase it was interrupted. */
async function train(
  phase: string,
  model: tf.LayersModel,
  [images, labels]: Examples,
  epochs: number,
  optimizerFor: (cycleTo: (maxLearningRate: number) => Schedule) => Optimizer,
): Promise<void> {
  const steps = epochs * Math.ceil(labels.size / BATCH_SIZE);
  const optimizer = optimizerFor((maxLearningRate) => optimizers.oneCycle({ maxLearningRate, steps }));
  // `compile` fixes which layers train. The optimizer that is given to `fit` replaces the one named here.
  model.compile({ optimizer: 'sgd', loss: 'sparseCategoricalCrossentropy', metrics: ['accuracy'] });
  await fit(model, images, labels, { epochs, batchSize: BATCH_SIZE, optimizer, modelDir: `runs/fine-tune/${phase}` });
}

const trainingSplit = readSplit(folder, 'train');
const examples = select(trainingSplit, NEW_CLASSES, NEW_EXAMPLES);
const test = select(readSplit(folder, 't10k'), NEW_CLASSES);

async function report(when: string, model: tf.LayersModel): Promise<void> {
  const f1 = (labels: tf.Tensor, scores: tf.Tensor) =>
    metrics.f1(labels, scores.argMax(-1), { numClasses: NEW_CLASSES.length });
  const scores = await evaluate(model, ...test, { batchSize: 250, metrics: { f1 } });
  console.log(`${when}: test accuracy ${(100 * scores.acc!).toFixed(1)}%, macro F1 ${scores.f1!.toFixed(3)}`);
}

// This stands in for a pretrained model.
const body = buildBody();
await train('pretraining', withHead(body, OLD_CLASSES.length), select(trainingSplit, OLD_CLASSES), 1, (cycleTo) =>
  optimizers.adam({ learningRate: cycleTo(0.01) }),
);

// Phase 1. A new head gives large gradients at first, so the body is frozen, its batch norm statistics included.
const model = withHead(body, NEW_CLASSES.length);
body.trainable = false;
await train('head', model, examples, EPOCHS, (cycleTo) => optimizers.adam({ learningRate: cycleTo(0.03) }));
await report('The head alone', model);

// Phase 2. Everything trains, the body more slowly than the head, with one global gradient clip.
body.trainable = true;
await train('all', model, examples, 2 * EPOCHS, (cycleTo) =>
  optimizers.chain(
    optimizers.clipByGlobalNorm(1),
    optimizers.groups([
      { match: /^head\//, optimizer: optimizers.adam({ learningRate: cycleTo(0.01) }) },
      { optimizer: optimizers.adam({ learningRate: cycleTo(0.003) }) },
    ]),
  ),
);
await report('Fine-tuned', model);
