// Each metric, compiled and streamed in batches, against its textbook definition in plain JavaScript.
import { defineGraph, MonitoredSession, metrics, placeholder } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { MetricTotals } from '../../src/metrics/metric-totals.js';
import { Value } from '../../src/runtime/value.js';

const uniforms =
  (state = 1) =>
  () => {
    state = (state * 48271) % 2147483647;
    return Math.fround(state / 2147483647);
  };
const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

async function stream(build, columns, batchSize = 64) {
  const entries = Object.entries(columns);
  const declare = ([first]) => placeholder(Array.isArray(first) ? [null, first.length] : [null]);
  const graph = defineGraph(Object.fromEntries(entries.map(([key, rows]) => [key, declare(rows)])), (inputs) => ({
    metric: build(inputs),
  }));
  const input = times(Math.ceil(entries[0][1].length / batchSize), (batch) =>
    Object.fromEntries(entries.map(([key, rows]) => [key, rows.slice(batch * batchSize, (batch + 1) * batchSize)])),
  );
  const totals = new MetricTotals(graph.outputs.metric);
  await MonitoredSession.use({ graph, input, threads: 1 }, async (session) => {
    for (;;) totals.add(await session.run(totals.metric.sums));
  });
  return totals.result();
}

describe('auc', () => {
  const auc = (options) => (x) => metrics.auc(x.labels, x.scores, { weights: x.weights, ...options });

  /** The weighted share of (positive, negative) pairs that are in the right order. A tie counts half. */
  function pairwise({ labels, scores, weights = labels.map(() => 1) }) {
    const [positives, negatives] = [1, 0].map((label) => [...labels.keys()].filter((i) => labels[i] === label));
    const over = (score) => sum(positives.map((p) => sum(negatives.map((n) => weights[p] * weights[n] * score(p, n)))));
    return over((p, n) => (Math.sign(scores[p] - scores[n]) + 1) / 2) / over(() => 1);
  }

  test('is exact for a rare class, whose scores all lie below the first of 200 thresholds', async () => {
    const uniform = uniforms();
    const scores = times(4000, () => Math.fround(0.0002 * Math.exp(3 * uniform())));
    const columns = { scores, labels: scores.map((score) => Number(uniform() < score * 10)) };
    expect(await stream(auc(), columns, 500)).toBeCloseTo(pairwise(columns), 10);
    expect(await stream(auc({ numThresholds: 200 }), columns, 500)).toBeCloseTo(0.5, 4);
  });

  test('is exact with ties and tiny weights, at any batch size', async () => {
    const uniform = uniforms(2);
    const scores = times(90, () => Math.round(uniform() * 8) / 8);
    const weights = scores.map(() => Math.floor(uniform() * 3) * 2 ** -30);
    const columns = { scores, weights, labels: scores.map((score) => Number(uniform() < score)) };
    for (const size of [1, 90]) expect(await stream(auc(), columns, size)).toBeCloseTo(pairwise(columns), 10);
  });

  test('gives constant scores the share of positives as their precision-recall area', async () => {
    const columns = { scores: times(100, () => 0.25), labels: times(100, (i) => Number(i < 3)) };
    expect(await stream(auc({ curve: 'PR' }), columns)).toBeCloseTo(0.03, 10);
  });

  test('is NaN with one class', async () => {
    for (const label of [0, 1]) expect(await stream(auc(), { scores: [0.2, 0.7], labels: [label, label] })).toBeNaN();
  });

  test('bounds its memory, and gives the same bits however often it is saved and restored', () => {
    const { metric } = defineGraph({ scores: placeholder([null]), labels: placeholder([null]) }, (x) => ({
      metric: auc()(x),
    })).outputs;
    const uniform = uniforms(3);
    const [unbroken, resumed] = [new MetricTotals(metric), new MetricTotals(metric)];
    const rows = times(300_000, uniform).map((score) => ({ score, label: Number(uniform() < score) }));
    for (let start = 0; start < rows.length; start += 100_000) {
      const column = (read) =>
        new Value([100_000], 'float32', Float32Array.from(rows.slice(start, start + 100_000), read));
      const batch = {
        scores: column(({ score }) => score),
        positives: column(({ label }) => label),
        negatives: column(({ label }) => 1 - label),
        droppedBits: 0,
      };
      for (const totals of [unbroken, resumed]) totals.add(batch);
      resumed.totals = structuredClone(resumed.totals);
    }
    rows.sort((a, b) => a.score - b.score);
    const positives = sum(rows.map(({ label }) => label));
    const rankSum = sum(rows.map(({ label }, rank) => label * rank));
    const exact = (rankSum - (positives * (positives - 1)) / 2) / positives / (rows.length - positives);
    expect(unbroken.totals.scores.length).toBeLessThanOrEqual(2 ** 18);
    expect(unbroken.result()).toBeCloseTo(exact, 6);
    expect(resumed.result()).toBe(unbroken.result());

    resumed.totals = { truePositives: new Float64Array(200), falsePositives: new Float64Array(200) };
    expect(resumed.totals.scores).toHaveLength(0);
  });
});

describe('f1 and the confusion matrix', () => {
  const classes = { labels: [0, 0, 0, 1, 1, 2, 2, 2, 2], predictions: [0, 1, 0, 1, 2, 2, 2, 0, 2] };
  const of = (name, options) => (x) => metrics[name](x.labels, x.predictions, { weights: x.weights, ...options });

  test('the matrix has a row for each label, and adds up weights', async () => {
    const weights = [1, 1, 1, 1, 0.5, 1, 1, 0, 1];
    expect(await stream(of('confusionMatrix', { numClasses: 3 }), { ...classes, weights }, 4)).toEqual([
      [2, 1, 0],
      [0, 1, 0.5],
      [0, 0, 3],
    ]);
  });

  test('f1 of two classes is the harmonic mean of precision and recall', async () => {
    const columns = { labels: [1, 1, 1, 1, 0, 0], predictions: [0.9, 0.6, 0.4, 0.1, 0.7, 0.2] };
    expect(await stream(of('f1'), columns, 3)).toBeCloseTo(2 / (3 / 2 + 4 / 2), 10);
    expect(await stream(of('f1', { threshold: 0.3 }), columns)).toBeCloseTo(2 / (4 / 3 + 4 / 3), 10);
  });

  test('f1 of more classes averages over those that occur', async () => {
    const each = [2 / 3, 1 / 2, 3 / 4];
    expect(await stream(of('f1', { numClasses: 5 }), classes)).toBeCloseTo(sum(each) / 3, 10);
    const weighted = (3 * each[0] + 2 * each[1] + 4 * each[2]) / 9;
    expect(await stream(of('f1', { numClasses: 3, average: 'weighted' }), classes)).toBeCloseTo(weighted, 10);
  });

  test('a class that is out of range is an error', async () => {
    await expect(stream(of('f1'), classes)).rejects.toThrow(/"numClasses"/);
    await expect(stream(of('confusionMatrix', { numClasses: 2 }), classes)).rejects.toThrow(/from 0 to 1/);
  });
});

describe('ranking', () => {
  const uniform = uniforms(4);
  const pick = (count) => Math.floor(uniform() * count);
  // The labels include padding, repeats and an unknown item, and the scores include ties.
  const rows = {
    scores: times(40, () => times(9, () => pick(6))),
    labels: times(40, () => times(3, () => pick(15) - 5)),
    gains: times(40, () => times(3, () => 1 + pick(3))),
    weights: times(40, () => pick(3)),
  };
  const k = 2;
  const judged = rows.labels.map((labels, row) => ({
    weight: rows.weights[row],
    top: [...rows.scores[row].keys()].sort((a, b) => rows.scores[row][b] - rows.scores[row][a]).slice(0, k),
    gainOf: new Map(labels.filter((id) => id >= 0).map((id) => [id, rows.gains[row][labels.indexOf(id)]])),
  }));

  test('recallAtK is the share of all targets that are in the top k', async () => {
    const found = sum(judged.map(({ weight, top, gainOf }) => weight * top.filter((id) => gainOf.has(id)).length));
    const recall = await stream((x) => metrics.recallAtK(x.labels, x.scores, { k, weights: x.weights }), rows, 20);
    expect(recall).toBeCloseTo(found / sum(judged.map(({ weight, gainOf }) => weight * gainOf.size)), 6);
  });

  test.each([true, false])('ndcgAtK is the mean over the rows that have a target (gains: %s)', async (isGraded) => {
    const dcg = (gains) => sum(gains.map((gain, rank) => (isGraded ? gain : Math.sign(gain)) / Math.log2(rank + 2)));
    const scored = judged.filter(({ gainOf }) => gainOf.size > 0);
    const ndcgOf = ({ top, gainOf }) =>
      dcg(top.map((id) => gainOf.get(id) ?? 0)) / dcg([...gainOf.values()].sort((a, b) => b - a).slice(0, k));
    const expected = sum(scored.map((row) => row.weight * ndcgOf(row))) / sum(scored.map(({ weight }) => weight));
    const build = (x) =>
      metrics.ndcgAtK(x.labels, x.scores, { k, weights: x.weights, gains: isGraded ? x.gains : undefined });
    expect(await stream(build, rows, 20)).toBeCloseTo(expected, 6);
  });

  test('multi-hot labels are refused, not read as the items 0 and 1', async () => {
    const columns = { labels: [[0, 0, 1]], scores: [[3, 2, 1]] };
    await expect(stream((x) => metrics.recallAtK(x.labels, x.scores, { k }), columns)).rejects.toThrow(/multi-hot/);
  });
});
