import { expect, test } from 'vitest';
import { didYouMean } from '../../src/runtime/wording.js';

const known = ['species', 'sex', 'island', 'everyNSteps', 'loss', 'loss_scale'];

test.each([
  ['every_n_steps', 'everyNSteps'],
  ['everyNStep', 'everyNSteps'],
  ['lsos', 'loss'],
  ['los', 'loss'],
  ['spec', 'species'],
  ['ISLE', undefined],
  ['age', undefined],
  ['s', undefined],
  ['temperature', undefined],
])('for %s the suggestion is %s', (typed, meant) => {
  expect(didYouMean(typed, known)).toBe(meant ? ` Did you mean "${meant}"?` : '');
});
