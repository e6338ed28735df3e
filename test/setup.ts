import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { beforeEach } from 'vitest';
import { setLogger, setVerbosity } from '../src/runtime/logger.js';

fc.configureGlobal({ seed: 1 });

// TF.js advertises its Node backend with the first tensor, unless this flag is set at that moment.
tf.env().set('IS_TEST', true);
await tf.setBackend('cpu');
tf.scalar(0).dispose();
tf.env().set('IS_TEST', false);

beforeEach(() => {
  setVerbosity('info');
  setLogger(() => {});
});
