// Trains a classifier on iris. Between training and evaluation a listener checks that the model survives int8, and the
// best export then predicts with no model code. Run it twice: the second time it only reports the finished run.
import {
  BestExporter,
  columns,
  Dataset,
  DNNClassifier,
  loadPredictor,
  quantize,
  stopIfNoDecreaseHook,
  trainAndEvaluate,
} from 'hookstep';

const SPECIES = ['setosa', 'versicolor', 'virginica'];
const MEASURES = ['sepalLength', 'sepalWidth', 'petalLength', 'petalWidth'];

const flowers = Dataset.fromCsv<Record<string, number>, string>(new URL('data/iris.csv', import.meta.url), {
  label: 'species',
})
  .map(({ features, labels }) => ({ features, labels: SPECIES.indexOf(labels) }))
  .shuffle({ seed: 1 });
const rows = [];
for await (const flower of flowers) rows.push(flower);
const [training, heldOut] = [Dataset.fromIterable(rows.slice(0, 120)), Dataset.fromIterable(rows.slice(120))];
const trainInput = () => training.shuffle().batch(10).repeat();
const evalInput = () => heldOut.batch(30);

const classifier = new DNNClassifier({
  modelDir: 'runs/iris',
  featureColumns: MEASURES.map((key) => columns.numeric(key)),
  hiddenUnits: [10, 10],
  nClasses: 3,
});

const result = await trainAndEvaluate(classifier, {
  train: {
    input: trainInput,
    maxSteps: 1000,
    hooks: [stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 200 })],
  },
  eval: { input: evalInput, everySteps: 50, exporters: [new BestExporter({ name: 'best' })] },
  listeners: [
    {
      async afterEvaluation({ estimator, checkpoint, globalStep, metrics, requestStop }) {
        const small = await quantize(checkpoint, { dtype: 'int8' });
        const after = await estimator.evaluate(evalInput, { checkpoint: small, name: 'int8' });
        console.log(
          `Step ${globalStep}: accuracy ${metrics.accuracy.toFixed(3)}, ${after.accuracy.toFixed(3)} in int8`,
        );
        if (metrics.accuracy - after.accuracy > 0.05) requestStop('does not survive int8');
      },
    },
  ],
});
console.log(`Stopped at step ${result.globalStep}: ${result.stopReason.message}.`);

const predictor = await loadPredictor<{ classId: number; probabilities: number[] }>('runs/iris/export/best');
const [first] = await predictor.predict([{ sepalLength: 5.1, sepalWidth: 3.5, petalLength: 1.4, petalWidth: 0.2 }]);
console.log(`The export of step ${predictor.globalStep} says ${SPECIES[first!.classId]}:`, first!.probabilities);
predictor.dispose();
