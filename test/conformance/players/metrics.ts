import { defineGraph, MonitoredSession, metrics, placeholder } from 'hookstep';
import { MetricTotals } from '../../../src/metrics/metric-totals.js';

const declare = (column) => placeholder(Array.isArray(column[0]) ? [null, column[0].length] : [null]);

async function metric({ metric: name, options, batches }, { engine }) {
  const inputs = Object.fromEntries(Object.entries(batches[0]).map(([key, column]) => [key, declare(column)]));
  // TensorFlow's AUC has 200 thresholds by default, where ours is exact.
  const settings = name === 'auc' ? { numThresholds: 200, ...options } : options;
  const graph = defineGraph(inputs, ({ values, labels, predictions, weights }) => ({
    metric: metrics[name](...(values ? [values] : [labels, predictions]), { ...settings, weights }),
  }));
  const totals = new MetricTotals(graph.outputs.metric);
  const initial = totals.result();
  const values = [];
  await MonitoredSession.use({ graph, engine, input: batches }, async (session) => {
    for (;;) {
      totals.add(await session.run(totals.metric.sums));
      values.push(totals.result());
    }
  });
  return { initial, values };
}

export const players = { metric };
