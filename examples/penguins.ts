// Tells three species of penguin apart, from a CSV file with gaps in it.
// Stop it at any moment and run it again, and it goes on from where it was.
import { existsSync } from 'node:fs';
import {
  array,
  BestExporter,
  type ClassPrediction,
  columns,
  Dataset,
  DNNClassifier,
  defineHook,
  LoggingTensorHook,
  loadPredictor,
  NumParamsHook,
  optimizers,
  stopIfNoDecreaseHook,
  trainAndEvaluate,
} from 'hookstep';

const modelDir = 'runs/first-model';
const wasRunBefore = existsSync(modelDir);

// 344 real birds, of which 69 are held out. data/README.md credits those who measured them.
const file = new URL('data/penguins.csv', import.meta.url);
const penguins = await Dataset.fromCsv(file, { label: 'Species', missing: ['.'] })
  .shuffle({ seed: 1 })
  .toArray();
const heldOut = penguins.slice(0, 69);
const training = penguins.slice(69);

/** Standardises a measurement by the training rows. The export keeps these numbers, and fills gaps with the mean. */
function measurement(key: string) {
  const values = training.map(({ features }) => Number(features[key])).filter(Number.isFinite);
  const average = (numbers: number[]) => numbers.reduce((sum, each) => sum + each) / numbers.length;
  const mean = average(values);
  const std = Math.sqrt(average(values.map((value) => (value - mean) ** 2)));
  return columns.numeric(key, { mean, std, defaultValue: mean });
}

const classifier = new DNNClassifier({
  modelDir,
  featureColumns: [
    ...['Beak Length (mm)', 'Beak Depth (mm)', 'Flipper Length (mm)', 'Body Mass (g)'].map(measurement),
    columns.indicator(columns.vocabulary('Island', { vocabularyList: ['Biscoe', 'Dream', 'Torgersen'] })),
    columns.indicator(columns.vocabulary('Sex', { vocabularyList: ['FEMALE', 'MALE'] })),
  ],
  hiddenUnits: [16, 8],
  labelVocabulary: ['Adelie', 'Chinstrap', 'Gentoo'],
  optimizer: optimizers.adam({ learningRate: 0.003 }),
});

const percent = (share = Number.NaN) => `${(100 * share).toFixed(1)}%`;

// A hook of our own. What it asks for is computed inside the training step, and only on the steps when it is due.
const watchWeights = defineHook({
  every: { steps: 200 },
  fetches: { kernel: array('dnn/logits/kernel') },
  afterRun({ globalStep }, { results }) {
    console.log(
      `step ${globalStep}: the last layer's weights have a norm of ${Math.hypot(...results.kernel.data).toFixed(2)}`,
    );
  },
  afterEvaluation(_context, { globalStep, metrics }) {
    console.log(`step ${globalStep}: held-out accuracy ${percent(metrics.accuracy)}, loss ${metrics.loss?.toFixed(4)}`);
  },
});

await trainAndEvaluate(classifier, {
  train: {
    input: Dataset.fromIterable(training).shuffle().repeat().batch(32),
    maxSteps: 1000,
    hooks: [
      watchWeights,
      new NumParamsHook(),
      new LoggingTensorHook({ tensors: ['loss'], logGlobalStep: true, everyNIter: 200 }),
      stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 300 }),
    ],
  },
  eval: { input: Dataset.fromIterable(heldOut).batch(64), everySteps: 100, exporters: [new BestExporter()] },
});

// The export needs none of the code above.
const exportDir = `${modelDir}/export/best`;
const predictor = await loadPredictor<ClassPrediction>(exportDir);
const bird = {
  'Beak Length (mm)': 49.5,
  'Beak Depth (mm)': 19,
  'Flipper Length (mm)': 198,
  'Body Mass (g)': null,
  Island: 'Dream',
  Sex: 'MALE',
};
const [guess] = await predictor.predict([bird]);
predictor.dispose();

console.log(`
On ${heldOut.length} held-out penguins: accuracy ${percent(predictor.metrics?.accuracy)}, loss ${predictor.metrics?.loss?.toFixed(4)}.
A male from Dream with a long, deep beak is a ${guess?.className} (${percent(guess?.probabilities[guess.classId])}).
The best model, from step ${predictor.globalStep}, is in ${exportDir}.`);
if (wasRunBefore) console.log(`This went on from an earlier run. To train afresh, remove ${modelDir}.`);
