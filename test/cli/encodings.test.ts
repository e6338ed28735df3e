// The rules that find codes among whole numbers, and a date's position in its month.
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { MONTH_PARTS } from '../../src/cli/month.js';
import { groupsOf, isJagged } from '../../src/cli/train/codes.js';

const daysOf = (date) => Date.parse(date) / 86_400_000;

describe('the position in a month', () => {
  test.each([
    ['2024-02-28T23:00Z', 28, 1],
    ['2024-02-29', 29, 0],
    ['2100-02-28', 28, 0],
    ['1969-12-31T12:00Z', 31, 0],
    ['2023-04-01', 1, 7],
  ])('of %s is day %i, with %i left', (date, day, daysLeft) => {
    expect([MONTH_PARTS.day.onHost(daysOf(date)), MONTH_PARTS.daysLeft.onHost(daysOf(date))]).toEqual([day, daysLeft]);
  });

  test.each(Object.keys(MONTH_PARTS))('as %s is the same in the graph, on every day of five centuries', (part) => {
    const { onHost, inGraph } = MONTH_PARTS[part];
    const days = Float32Array.from({ length: 183_000 }, (_, index) => daysOf('1590-01-01') + index + (index % 2) / 2);
    const found = tf.tidy(() => inGraph(tf.tensor1d(days)).dataSync());
    expect(days.filter((day, index) => found[index] !== onHost(day))).toHaveLength(0);
  });
});

describe('whole numbers', () => {
  /** Whether 40 values in 1,200 rows are taken for codes, if each has the effect `effectOf(value, random)`. */
  function areCodes(effectOf, seed) {
    let state = seed;
    const random = () => {
      state = (state * 48_271) % 2_147_483_647;
      return state / 2_147_483_647;
    };
    const values = new Float64Array(1200).map(() => Math.floor(40 * random()));
    const effects = Array.from({ length: 40 }, (_, value) => effectOf(value, random));
    const labels = values.map((value) => effects[value] + random());
    return isJagged(groupsOf(values), (row) => labels[row]);
  }

  test.each([
    ['unrelated effects', true, (_, random) => random()],
    ['no effect', false, () => 0],
    ['a trend', false, (value) => value],
    ['a curve', false, (value) => 100 * Math.sin(value / 4)],
    ['a step', false, (value) => (value > 17 ? 50 : 0)],
  ])('with %s are codes: %s', (_name, expected, effectOf) => {
    for (let seed = 1; seed <= 10; seed++) expect(areCodes(effectOf, seed)).toBe(expected);
  });

  test('are grouped only if they are whole, repeat and have several values', () => {
    const groupsFor = (valueAt) => groupsOf(new Float64Array(60).map((_, row) => valueAt(row)));
    expect(groupsFor((row) => (row < 6 ? Number.NaN : -(row % 6)))[0]).toEqual([11, 17, 23, 29, 35, 41, 47, 53, 59]);
    for (const valueAt of [(row) => (row % 6) / 2, (row) => row % 30, (row) => row % 5]) {
      expect(groupsFor(valueAt)).toBeUndefined();
    }
  });
});
