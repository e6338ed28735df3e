import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { beforeEach } from 'vitest';
import { randomKey, uniformAt } from '../src/graph/random.js';
import { setLogger, setVerbosity } from '../src/runtime/logger.js';

fc.configureGlobal({ seed: 1 });

// TF.js advertises its Node backend with the first tensor, unless this flag is set at that moment.
tf.env().set('IS_TEST', true);
await tf.setBackend('cpu');
tf.scalar(0).dispose();
tf.env().set('IS_TEST', false);

beforeEach(() => {
  // TF.js seeds an initializer that has no seed from this, so each test gets the same weights in every run.
  const key = randomKey(1);
  let draws = 0;
  Math.random = () => uniformAt(key, 0, draws++);
  setVerbosity('info');
  setLogger(() => {});
});
