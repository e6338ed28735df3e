import { decode } from 'fast-png';
import { MemorySink, MlflowSink } from 'hookstep';
import { expect, test } from 'vitest';
import { Value } from '../../src/runtime/value.js';
import { encodeImages } from '../../src/sinks/images.js';
import { captureLogs } from '../support/logs.js';
import { mlflowStandIn } from './stand-ins.js';
import { train } from './training.js';

const blank = (shape) => Value.zeros({ shape, dtype: 'float32' });
const logImage = (pixels) => ({ afterRun: ({ writer, globalStep }) => writer.image(globalStep, 'sample', pixels) });

test.each([
  ['floats', new Value([1, 5, 1], 'float32', Float32Array.of(-1, 0.2, 1, 9, Number.NaN)), [[0, 51, 255, 255, 0]]],
  ['integers', { shape: [1, 1, 3], data: Int32Array.of(7, 255, 300) }, [[7, 255, 255]]],
  ['a mask without channels', new Value([2, 1], 'bool', Uint8Array.of(0, 1)), [[0, 255]]],
  [
    'a batch',
    new Value([2, 1, 1, 4], 'int32', Int32Array.of(1, 2, 3, 4, 5, 6, 7, 8)),
    [
      [1, 2, 3, 4],
      [5, 6, 7, 8],
    ],
  ],
])('%s: the PNG files hold the pixels', (_kind, pixels, expected) => {
  expect(encodeImages(pixels).pngs.map((png) => [...decode(png).data])).toEqual(expected);
});

test.each([[[4]], [[2, 2, 2]], [[0, 2, 3]], [[257, 1, 1, 1]], [[1, 1, 1, 1, 1]]])(
  'the shape %j is not an image, and causes a warning',
  async (shape) => {
    const [logs, sink] = [captureLogs(), new MemorySink()];
    await train({ steps: 2, hooks: [logImage(blank(shape))], sinks: [sink] });
    expect(sink.images).toEqual([]);
    expect(logs.warn).toEqual([expect.stringMatching(/"sample" must be .*1, 3 or 4 channels.*got float32\[/)]);
  },
);

test('each image of a batch becomes an MLflow artifact', async () => {
  const mlflow = await mlflowStandIn();
  await train({
    steps: 1,
    hooks: [logImage(blank([2, 3, 3, 1]))],
    sinks: [new MlflowSink({ trackingUri: mlflow.uri })],
  });
  expect(Object.keys(mlflow.artifacts)).toEqual(['0/run/images/sample/1-0.png', '0/run/images/sample/1-1.png']);
});
