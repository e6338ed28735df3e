// Compiled, never run. Each `@ts-expect-error` fails the check if its line does compile.
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  type Dataset,
  DNNClassifier,
  defineHook,
  EarlyStoppingHookFactory,
  Estimator,
  LinearClassifier,
  LoggingTensorHookFactory,
  loadPredictor,
  lookUp,
  type ModelArgs,
  metrics,
  optimizers,
  SessionRunHook,
  trainAndEvaluate,
  tune,
} from 'hookstep';

declare const input: () => Dataset;
declare function is<Expected>(value: Expected): void;

const plain = new Estimator({
  modelFn({ features, labels, mode }) {
    const predictions = tf.layers.dense({ units: 1 }).apply(features) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    const evalMetrics = { mae: metrics.meanAbsoluteError(labels, predictions) };
    return { loss, trainOp: optimizers.adagrad({ learningRate: 0.05 }).minimize(loss), evalMetrics };
  },
});

const scores = await plain.evaluate(input);
is<number[]>([scores.loss, scores.mae, scores.global_step, (await plain.train(input)).loss]);
// @ts-expect-error: a misspelt metric
scores.mea;
// @ts-expect-error: a misspelt option
plain.train(input, { maxStep: 1 });

const confused = new Estimator({
  modelFn({ features, labels, mode }) {
    if (mode === 'predict') return { predictions: features };
    return { evalMetrics: { confusion: metrics.confusionMatrix(labels, features), f1: metrics.f1(labels, features) } };
  },
});
is<number[][]>((await confused.evaluate(input)).confusion);
// @ts-expect-error: a number
is<number[][]>((await confused.evaluate(input)).f1);
is<number>((await trainAndEvaluate(confused, { train: { input }, eval: { input } })).metrics.f1);

const annotated = new Estimator({
  params: { width: 3 },
  modelFn({ features, labels, params }: ModelArgs<{ age: tf.Tensor2D }, tf.Tensor1D, { width: number }>) {
    const score = features.age.mul<tf.Tensor2D>(params.width);
    const loss = score.sub(labels).mean();
    const predictions = { score, word: lookUp(['no', 'yes'], score.argMax<tf.Tensor1D>(1)) };
    return { loss, predictions, evalMetrics: { size: metrics.mean(score) } };
  },
});
is<number>((await annotated.evaluate(input)).size);
// @ts-expect-error: another model's metric
(await annotated.evaluate(input)).mae;
for await (const row of annotated.predict(input)) {
  is<[number[], string]>([row.score, row.word]);
  // @ts-expect-error: a misspelt prediction
  row.scores;
}
for await (const batch of annotated.predict(input, { yieldSingleExamples: false })) is<string[]>(batch.word);

const withoutMetrics = new Estimator({
  params: { rate: 0.1 },
  modelFn: ({ features, params }) => ({ loss: features.mul(params.rate).mean() }),
});
// @ts-expect-error: it has only the loss and the step
(await withoutMetrics.evaluate(input)).mae;

// @ts-expect-error: the params are not those that the model function takes
new Estimator({ params: { width: 'wide' }, modelFn: (_: ModelArgs<tf.Tensor, tf.Tensor, { width: number }>) => ({}) });

is<Estimator[]>([plain, annotated, withoutMetrics]);

const result = await trainAndEvaluate(plain, {
  train: { input, hooks: [new EarlyStoppingHookFactory({ metric: 'mae', maxStepsWithoutImprovement: 9 })] },
  eval: [
    { name: 'near', input, hooks: [new LoggingTensorHookFactory({ atEnd: true })] },
    { name: 'far', input, exporters: [new BestExporter({ name: 'best' })] },
  ],
  listeners: [
    {
      async afterEvaluation({ estimator, checkpoint, metrics: scheduled }) {
        is<number>(scheduled.mae - (await estimator.evaluate(input, { checkpoint })).mae);
        // @ts-expect-error: a misspelt metric
        scheduled.mea;
      },
    },
  ],
});
is<number[]>([result.metrics.mae, result.evaluations.far.loss]);
// @ts-expect-error: a misspelt metric
result.metrics.mea;
// @ts-expect-error: a misspelt evaluation
result.evaluations.fra;
is<number>((await trainAndEvaluate(annotated, { train: { input }, eval: { input } })).evaluations.eval.size);

const [typed] = await (await loadPredictor<{ classId: number }>('export')).predict([{}]);
is<number | undefined>(typed?.classId);
// @ts-expect-error: a misspelt prediction
typed?.classID;

declare const names: string[];
const network = { featureColumns: [], hiddenUnits: [4] };
const three = new DNNClassifier({ ...network, nClasses: 3 });
is<number>((await three.evaluate(input)).accuracy);
// @ts-expect-error: only two classes have it
(await three.evaluate(input)).auc;
// @ts-expect-error: only two classes have it
(await new LinearClassifier({ featureColumns: [], labelVocabulary: ['a', 'b', 'c'] }).evaluate(input)).auc;
is<number>((await new DNNClassifier(network).evaluate(input)).auc);
is<number>((await new DNNClassifier({ ...network, labelVocabulary: ['no', 'yes'] }).evaluate(input)).auc);
is<number>((await new DNNClassifier({ ...network, labelVocabulary: names }).evaluate(input)).auc);
new DNNClassifier({ ...network, nClasses: 3, labelVocabulary: names });
is<[DNNClassifier, Estimator<'accuracy'>]>([three, three]);

interface Tally {
  count: number;
}
declare const tally: Tally;
defineHook({ saveState: () => tally, restoreState: (state) => is<number>(state.count) });
export class Tallying extends SessionRunHook {
  override saveState(): Tally {
    return tally;
  }
  override restoreState({ count }: Tally): void {
    tally.count = count;
  }
}

const { best } = await tune({
  dir: 'runs',
  trials: 1,
  metric: 'loss',
  direction: 'decrease',
  space: { rate: { uniform: [0, 1] }, activation: { choice: ['relu', 'tanh'] } },
  train({ params }) {
    is<{ rate: number; activation: 'relu' | 'tanh' }>(params);
    // @ts-expect-error: not in the space
    params.units;
  },
});
is<'relu' | 'tanh'>(best.params.activation);
