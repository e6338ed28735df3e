import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { pointsAt, zoomAround } from '../../src/board/page/reading.js';
import { valueScale } from '../../src/board/page/scales.js';
import { formatView, parseView } from '../../src/board/page/view.js';
import { thinCurve } from '../../src/board/thin-curve.js';
import { curveOf } from './logs.js';

const curve = (length, valueAt) => ({ steps: curveOf(length, (step) => step), values: curveOf(length, valueAt) });

describe('thinning', () => {
  test('thinning a million points keeps a spike and the best point, and zooming restores the detail', () => {
    const special = { 123456: 5, 500001: 0.01, 900000: Number.NaN };
    const long = curve(1e6, (step) => special[step] ?? 0.2);
    const { steps, values, firstNonFiniteStep } = thinCurve(long, { mostPoints: 1600 });
    expect(steps.length).toBeLessThanOrEqual(1604);
    expect([steps[0], steps.at(-1), firstNonFiniteStep]).toEqual([1, 1e6, 900_000]);
    expect([steps[values.indexOf(5)], steps[values.indexOf(0.01)]]).toEqual([123_456, 500_001]);
    const zoomed = thinCurve(long, { mostPoints: 1600, from: 123_455, to: 123_457 });
    expect(zoomed).toMatchObject({ values: [0.2, 0.2, 5, 0.2, 0.2], count: 3 });
  });

  test('smoothing is a moving average that does not start at zero, and skips NaN', () => {
    const short = { steps: [1, 2, 3], values: [3, Number.NaN, 6] };
    expect(thinCurve(short, { mostPoints: 10, smoothing: 0.5 }).smoothed).toEqual([3, 5]);
  });

  test('a step has the same value and the same smoothed value at every zoom', () => {
    const noisy = curve(5000, (step) => 1 / step + 0.01 * Math.sin(step * step));
    const all = thinCurve(noisy, { mostPoints: 5000, smoothing: 0.9 });
    const readsTheSame = fc.property(fc.nat(4990), fc.integer({ min: 1, max: 5000 }), (from, span) => {
      const { steps, values, smoothed } = thinCurve(noisy, { mostPoints: 50, smoothing: 0.9, from, to: from + span });
      expect(values).toEqual(steps.map((step) => all.values[step - 1]));
      expect(smoothed).toEqual(steps.map((step) => all.smoothed[step - 1]));
    });
    fc.assert(readsTheSame, { seed: 1, numRuns: 30 });
  });

  test('a curve that ended before the zoom has no points in it', () => {
    expect(
      thinCurve(
        curve(10, () => 1),
        { mostPoints: 50, from: 11, to: 20 },
      ).steps,
    ).toEqual([]);
  });
});

test.each([
  ['log', 0.148, 0.181, [0.15, 0.16, 0.17, 0.18]],
  ['log', 0.02, 0.9, [0.02, 0.05, 0.1, 0.2, 0.5, 1]],
  ['log', 0.01, 2e32, [1, 1e6, 1e12, 1e18, 1e24, 1e30]],
  ['log', 3, 3, [2, 3, 4, 5, 6]],
  ['linear', 0.1, 2e32, [0, 5e31, 1e32, 1.5e32, 2e32]],
  ['linear', -0.31, 0.29, [-0.2, 0, 0.2]],
  ['linear', 0, 0, [0, 0.2, 0.4, 0.6, 0.8, 1]],
  ['fromZero', 270, 280, [0, 100, 200]],
])('a %s scale for values from %d to %d has a few round ticks', (kind, min, max, ticks) => {
  expect(valueScale(kind, min, max).ticks).toEqual(ticks);
});

test('a line is read only at steps that it spans', () => {
  const lines = [{ steps: [0, 2800] }, { steps: [0, 10_000, 11_000] }, { steps: [10_400] }, { steps: [] }];
  expect(pointsAt(lines, 10_300)).toEqual([{ line: lines[1], index: 1 }]);
});

test('zooming by key stays within the steps, and ends when it holds them all', () => {
  expect(zoomAround(990, [0, 1000], 0.5, 1000)).toEqual([500, 1000]);
  expect(zoomAround(10, [8, 12], 0.5, 1000)).toEqual([8, 12]);
  expect(zoomAround(700, [500, 1000], 2, 1000)).toBeUndefined();
});

describe('the address', () => {
  test.each([
    ['only', []],
    ['only', ['runs/a&b #1']],
    ['hide', ['a', 'ü 100%']],
  ])('holds a view with %s %j', (kind, names) => {
    const view = {
      ...{ tab: 'compare', run: 'runs/a=b', selection: { kind, names }, zoom: [0, 50], filter: 'a+b', smoothing: 0 },
      ...{ isLogScale: true, theme: 'dark', sort: { key: 'best:eval loss', isDescending: true } },
    };
    expect(parseView(`#${formatView(view)}`)).toEqual(view);
  });

  test('falls back to the default for an invalid value', () => {
    expect(formatView(parseView('#tab=x&from=9&to=3&smoothing=-1&theme=blue&scale=%&order=descending'))).toBe('');
  });
});
