// A user's script that is cut short in the way named on the command line.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import { Estimator, optimizers } from 'hookstep';
import { fit } from 'hookstep/keras';

const [folder, how] = process.argv.slice(2);
const [features, labels] = [
  [[1], [2]],
  [[2], [4]],
];

function fitIn(name, hook) {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  return fit(model, features, labels, { modelDir: join(folder, name), epochs: 1e6, verbose: 0, hooks: [hook] });
}

function modelFn({ features, labels }) {
  const loss = tf.losses.meanSquaredError(labels, tf.layers.dense({ units: 1 }).apply(features));
  return { loss, trainOp: optimizers.sgd({ learningRate: 0.01 }).minimize(loss) };
}

async function* stallingInput() {
  for (let step = 0; step < 5; step++) yield { features, labels };
  process.kill(process.pid, 'SIGTERM');
  await sleep(600_000);
}

const at = (step, name, act) => ({ name, afterRun: ({ globalStep }) => (globalStep === step ? act() : undefined) });

const SCRIPTS = {
  async twoRuns() {
    let onOtherIsBusy: () => void;
    const otherIsBusy = new Promise((resolve) => {
      onOtherIsBusy = resolve;
    });
    const signal = async () => {
      await otherIsBusy;
      process.kill(process.pid, 'SIGTERM');
      await sleep(100);
    };
    const dawdle = () => {
      onOtherIsBusy();
      return sleep(400);
    };
    await Promise.all([fitIn('run', at(5, 'signaller', signal)), fitIn('other', at(3, 'slow', dawdle))]);
  },
  stalledInput: () => new Estimator({ modelDir: join(folder, 'run'), modelFn }).train(stallingInput),
  stalledHook: () =>
    fitIn(
      'run',
      at(5, 'uploadWeights', () => new Promise(() => {})),
    ).catch((error) => {
      console.error(error.message);
      process.exit(1);
    }),
};

SCRIPTS[how]().then(() => writeFileSync(join(folder, 'final'), ''));
