// A character-level GPT, with a hook that prints samples as it trains. See docs/worked-examples.md.
// Usage: char-gpt.ts TEXT_FILE [--steps 2000]
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import {
  array,
  Dataset,
  defineHook,
  Estimator,
  feedable,
  type Hook,
  named,
  optimizers,
  ProgressBarHook,
  trainAndEvaluate,
} from 'hookstep';

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { steps: { type: 'string', default: '2000' } },
});
if (!positionals[0]) throw new Error('Name a text file to train on.');

const STEPS = Number(values.steps);
const CONTEXT = 64;
const WIDTH = 64;
const HEADS = 4;
const BLOCKS = 2;

const text = [...readFileSync(positionals[0], 'utf8')];
const alphabet = [...new Set(text)].sort();
const idOf = new Map(alphabet.map((character, id) => [character, id]));
const ids = Int32Array.from(text, (character) => idOf.get(character)!);

/** The text in windows. Each character's label is the next one. */
function windowsOf(part: Int32Array) {
  const count = Math.floor((part.length - 1) / CONTEXT);
  const from = (start: number) => tf.tensor2d(part.slice(start, start + count * CONTEXT), [count, CONTEXT], 'int32');
  return Dataset.fromArrays({ features: from(0), labels: from(1) });
}
const split = Math.floor(0.95 * ids.length);
const [training, holdout] = [windowsOf(ids.subarray(0, split)), windowsOf(ids.subarray(split))];

type Part = (x: tf.Tensor) => tf.Tensor;

const part =
  (layer: tf.layers.Layer): Part =>
  (x) =>
    layer.apply(x) as tf.Tensor;
const dense = (name: string, units: number, activation?: 'gelu') => part(tf.layers.dense({ name, units, activation }));
const norm = (name: string) => part(tf.layers.layerNormalization({ name, epsilon: 1e-5 }));
const embedding = (name: string, inputDim: number) => part(tf.layers.embedding({ name, inputDim, outputDim: WIDTH }));

function causalAttention(name: string): Part {
  const [project, output] = [dense(`${name}_qkv`, 3 * WIDTH), dense(`${name}_out`, WIDTH)];
  const positions = tf.range(0, CONTEXT);
  const hideFuture = tf.greater(positions, positions.expandDims(1)).cast('float32').mul(-1e9);
  return (x) => {
    const [query, key, value] = tf
      .split(project(x), 3, 2)
      .map((each) => each.reshape([-1, CONTEXT, HEADS, WIDTH / HEADS]).transpose([0, 2, 1, 3]));
    const scores = tf.matMul(query!, key!, false, true).div(Math.sqrt(WIDTH / HEADS));
    const mixed = tf.matMul(tf.softmax(scores.add(hideFuture)), value!);
    return output(mixed.transpose([0, 2, 1, 3]).reshape(x.shape));
  };
}

function block(name: string): Part {
  const [beforeAttention, attend] = [norm(`${name}_norm1`), causalAttention(name)];
  const [beforeMlp, up, down] = [
    norm(`${name}_norm2`),
    dense(`${name}_up`, 4 * WIDTH, 'gelu'),
    dense(`${name}_down`, WIDTH),
  ];
  return (x) => {
    const attended = x.add(attend(beforeAttention(x)));
    return attended.add(down(up(beforeMlp(attended))));
  };
}

/** Builds the layers once. Every call of the result shares their weights. */
function buildGpt(): Part {
  const [ofCharacter, ofPosition] = [embedding('characters', alphabet.length), embedding('positions', CONTEXT)];
  const blocks = Array.from({ length: BLOCKS }, (_, index) => block(`block${index}`));
  const stack = [...blocks, norm('final_norm'), dense('logits', alphabet.length)];
  return (tokens) => {
    const embedded = ofCharacter(tokens).add(ofPosition(tf.range(0, CONTEXT, 1, 'int32').expandDims(0)));
    return stack.reduce((x, next) => next(x), embedded);
  };
}

/** Prints a sample after each evaluation. It runs the training session's own weights, and takes no batch. */
function printSamples(length: number, temperature: number): Hook {
  return defineHook({
    name: 'printSamples',
    async afterEvaluation({ session, writer }, { globalStep, metrics }) {
      const tokens = [...ids.subarray(split, split + CONTEXT)];
      while (tokens.length < CONTEXT + length) {
        const { data } = await session.run(array('next_logits'), { prompt: [tokens.slice(-CONTEXT)] });
        // The largest of the logits plus Gumbel noise is a draw from their softmax.
        const noisy = Array.from(data, (logit) => logit / temperature - Math.log(-Math.log(Math.random())));
        tokens.push(noisy.indexOf(Math.max(...noisy)));
      }
      const sample = tokens
        .slice(CONTEXT)
        .map((id) => alphabet[id])
        .join('');
      writer.text(globalStep, 'sample', sample);
      console.log(`Step ${globalStep}, held-out loss ${metrics.loss!.toFixed(3)}:\n${sample}\n`);
    },
  });
}

// Weight decay is for the matrices of the dense layers. Biases, gains and embeddings get none.
const learningRate = optimizers.oneCycle({ maxLearningRate: 0.01, steps: STEPS, warmUpFraction: 0.1 });
const optimizer = optimizers.chain(
  optimizers.clipByGlobalNorm(1),
  optimizers.groups([
    { match: /kernel$/, optimizer: optimizers.adamw({ learningRate, beta2: 0.99, weightDecay: 0.1 }) },
    { optimizer: optimizers.adam({ learningRate, beta2: 0.99 }) },
  ]),
);

const estimator = new Estimator({
  modelDir: 'runs/char-gpt',
  modelFn({ features, labels }) {
    const gpt = buildGpt();
    const loss = tf.losses.softmaxCrossEntropy(tf.oneHot(labels, alphabet.length), gpt(features));
    // A step computes only what is fetched, so this second pass costs training nothing.
    const prompt = feedable('prompt', tf.zeros([1, CONTEXT], 'int32'));
    named('next_logits', gpt(prompt).slice([0, CONTEXT - 1]));
    return { loss, trainOp: optimizer.minimize(loss) };
  },
});

const { metrics } = await trainAndEvaluate(estimator, {
  train: {
    input: training.shuffle().repeat().batch(32),
    maxSteps: STEPS,
    hooks: [printSamples(200, 0.8), new ProgressBarHook({ lastStep: STEPS })],
  },
  eval: { input: holdout.batch(32), everySteps: 500 },
});
console.log(`${(metrics.loss / Math.LN2).toFixed(3)} bits per character on the held-out text`);
