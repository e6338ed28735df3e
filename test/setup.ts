import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { beforeEach } from 'vitest';
import { setLogger, setVerbosity } from '../src/runtime/logger.js';

fc.configureGlobal({ seed: 1 });

// TF.js advertises its Node backend on the first operation unless it believes it is under test.
tf.env().set('IS_TEST', true);
await tf.setBackend('cpu');

beforeEach(() => {
  setVerbosity('info');
  setLogger(() => {});
});
