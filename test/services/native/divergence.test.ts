import * as tf from '@tensorflow/tfjs';
import { DivergenceHook } from 'hookstep';
import { fit } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { errorOf, IN_ORDER, mlp, oneStep, spoilt, weightsOf, X, Y } from '../../debug/models.js';

test('the native engine stops a diverging step too, and it is explained', async () => {
  const { diagnosis } = await errorOf(oneStep((x) => x.sqrt().mean(), [[1], [0]], { engine: 'native' }));
  expect(diagnosis).toMatchObject({ phase: 'backward', op: 'Sqrt', rows: [1] });
});

test("a skipped batch does not reach TensorFlow's own Adam kernel", async () => {
  const [skipping, clean] = [mlp(), mlp()];
  const args = { ...IN_ORDER, engine: 'native', hooks: [new DivergenceHook({ action: 'skip' })] };
  await fit(skipping, tf.tensor(spoilt(X, Number.NaN, 9)), tf.tensor(Y), args);
  await fit(clean, tf.tensor(X.toSpliced(8, 8)), tf.tensor(Y.toSpliced(8, 8)), args);
  expect(weightsOf(skipping)).toEqual(weightsOf(clean));
});
