import { expect, test } from 'vitest';
import { typeErrors } from '../support/type-check.js';

test('types flow from the model function, so a misspelt metric or prediction does not compile', () => {
  expect(typeErrors({ 'main.ts': "import '../../test/estimator/inferred-types.js';" })).toBe('');
});
