import { readFileSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { random } from 'hookstep';
import { describe, expect, onTestFinished, test } from 'vitest';
import { printGraph } from '../../src/graph/print.js';
import { withCorrectedGradients } from '../../src/trace/gradients/corrections.js';
import { LOWERINGS, VALUE_SHAPED_KERNELS } from '../../src/trace/lowerings/lower-kernel.js';
import { CORRECTED, HOSTED, LAYERS, OPS, VALUES_ONLY } from '../engines/catalogue.js';
import { integers, noise, value } from '../engines/harness.js';
import { layerAndGradients } from '../engines/tfjs-ops.js';
import {
  expectSameValues,
  gradientsOf,
  hostCallsOf,
  runCompiled,
  runEagerly,
  scoreOf,
  traceNodes,
} from '../engines/traced.js';
import { captureLogs } from '../support/logs.js';

const nodesOf = (fn, ...inputs) => traceNodes(fn, inputs).outputs;

describe('the form of a lowering', () => {
  test('reshapes, casts and transposes that change nothing vanish', () => {
    const [node] = nodesOf(
      (x) => x.reshape([6]).reshape([2, 1, 3]).transpose([1, 0, 2]).squeeze().transpose().transpose().toFloat().mul(1),
      noise([2, 3], 1),
    );
    expect(node.op).toBe('input');
  });

  test('fused and separate kernels give the same nodes', () => {
    const dense = (a, b, bias) => [tf.fused.matMul({ a, b, bias }), a.matMul(b).add(bias)];
    const conv = (x, filter, bias) => [
      tf.fused.conv2d({ x, filter, bias, strides: 1, pad: 'same' }),
      x.conv2d(filter, 1, 'same').add(bias),
    ];
    const [fusedDense, separateDense] = nodesOf(dense, noise([4, 3], 1), noise([3, 2], 2), noise([2], 3));
    const [fusedConv, separateConv] = nodesOf(conv, noise([1, 4, 4, 3], 1), noise([2, 2, 3, 2], 2), noise([2], 3));
    expect(fusedDense).toBe(separateDense);
    expect(fusedConv).toBe(separateConv);
  });

  test("a gather's gradient is a bare scatterAdd", () => {
    const [node] = nodesOf(
      gradientsOf((table, ids) => table.gather(ids)),
      noise([9, 3], 1),
      integers([1, 2, 1, 0], [2, 2]),
    );
    expect(node).toMatchObject({ op: 'scatterAdd', attrs: { rowCount: 9 } });
  });

  test("a dense layer's gradients are two products and a sum", () => {
    const score = (a, b, bias) => tf.fused.matMul({ a, b, bias }).relu().mean();
    const gradients = nodesOf((...all) => tf.grads(score)(all), noise([4, 3], 1), noise([3, 2], 2), noise([2], 3));
    expect(printGraph(gradients)).toMatchInlineSnapshot(`
      "%0: float32[4, 3] = input name="input0"
      %1: float32[3, 2] = input name="input1"
      %2: float32[2] = input name="input2"
      %3: float32[4, 2] = matMul %0 %1
      %4: float32[4, 2] = add %3 %2
      %5: float32[] = constant 0
      %6: float32[4, 2] = max %4 %5
      %7: float32[] = constant 8
      %8: float32[] = constant 1
      %9: float32[] = div %8 %7
      %10: bool[4, 2] = less %5 %6
      %11: float32[4, 2] = select %10 %8 %6
      %12: float32[4, 2] = mul %9 %11
      %13: float32[4, 3] = matMul %12 %1 transposeB
      %14: float32[3, 2] = matMul %0 %12 transposeA
      %15: float32[2] = reduce %12 kind="sum" axes=[0]
      return %13 %14 %15"
    `);
  });

  test('einsum sums an axis that one operand has alone', async () => {
    const inputs = [noise([2, 3, 4], 1), noise([5, 6, 4], 2)];
    const spelt = (a, b) => a.sum(0).matMul(b.sum(0), false, true);
    const einsum = (a, b) => tf.einsum('bij,xkj->ik', a, b);
    expectSameValues(await runCompiled('tfjs', einsum, inputs), runEagerly(spelt, inputs));
    expectSameValues(await runCompiled('tfjs', gradientsOf(einsum), inputs), runEagerly(gradientsOf(spelt), inputs));
  });

  test.each([
    ['gather in batches', (x, ids) => tf.gather(x, ids, 1, 1), integers([7, 0], [2, 1])],
    ['gatherND', (x, ids) => tf.gatherND(x, ids), integers([0, 7], [1, 2])],
  ])('a bad id in %s is not mistaken for one in the next row', async (_, fn, ids) => {
    await expect(runCompiled('tfjs', fn, [noise([2, 5], 1), ids])).rejects.toThrow(/id 7 /);
  });
});

describe('numerics', () => {
  test('the inverse trigonometric functions agree with Math to a few bits of float32, at special values too', async () => {
    const special = [0, -0, 1, -1, 1e-30, -1e30, 0.9999999, Infinity, -Infinity, Number.NaN];
    const x = value([...special, ...noise([90], 1).data]);
    const all = (t) => [t.asin(), t.acos(), t.atan(), tf.atan2(t.expandDims(1), t)];
    const numbers = [...x.data];
    const expected = [
      ...[Math.asin, Math.acos, Math.atan].flatMap((fn) => numbers.map(fn)),
      ...numbers.flatMap((a) => numbers.map((b) => Math.atan2(a, b))),
    ].map(Math.fround);
    const actual = (await runCompiled('wasm', all, [x])).flatMap(({ data }) => [...data]);
    const isClose = (got, at) => Object.is(got, expected[at]) || Math.abs(got / expected[at] - 1) < 4e-7;
    expect(actual.filter((got, at) => !isClose(got, at))).toEqual([]);
  });

  test.each([3, 200])('topk of %i is a stable sort, with NaN first', async (k) => {
    const data = noise([200], 1)
      .data.map((x) => Math.round(8 * x))
      .with(7, Number.NaN)
      .with(9, -Infinity);
    const order = [7, ...[...data.keys()].filter((at) => at !== 7).sort((a, b) => data[b] - data[a])].slice(0, k);
    const [values, indices] = await runCompiled('wasm', (x) => Object.values(x.topk(k)), [value([...data])]);
    expect([indices.toArray(), values.toArray()]).toEqual([order, order.map((at) => data[at])]);
  });
});

describe('random.flip and random.crop', () => {
  const images = (count) =>
    value(
      Array.from({ length: count * 6 }, (_, at) => 1 + (at % 6)),
      [count, 2, 3, 1],
    );

  test.each([
    ['flip', (x) => random.flip(x), ['123456', '321654']],
    ['flip both ways', (x) => random.flip(x, { direction: 'both' }), ['123456', '321654', '456123', '654321']],
    ['crop', (x) => random.crop(x, [1, 2]), ['12', '23', '45', '56']],
    ['crop with padding', (x) => random.crop(x, [3, 5], { padding: 1 }), ['000000123004560', '012300456000000']],
  ])('%s gives each image one of its outcomes, about equally often', async (_, fn, outcomes) => {
    const [result] = await runCompiled('wasm', fn, [images(400)]);
    const drawn = result.toArray().map((image) => image.flat(2).join(''));
    expect([...new Set(drawn)].sort()).toEqual(outcomes);
    for (const outcome of outcomes) {
      expect(drawn.filter((each) => each === outcome).length / 400).toBeCloseTo(1 / outcomes.length, 0.8);
    }
  });

  test('their gradients agree with finite differences, and they make no host call', async () => {
    const score = scoreOf((x) => random.crop(random.flip(x), [2, 2], { padding: 1 }).square());
    const x = noise([3, 2, 2, 1], 1);
    const scoreAt = async (at, shift) =>
      (await runCompiled('tfjs', score, [value([...x.data.with(at, x.data[at] + shift)], x.shape)]))[0].data[0];
    const differences = [];
    for (const at of x.data.keys()) differences.push((await scoreAt(at, 0.5)) - (await scoreAt(at, -0.5)));
    const gradient = (input) => tf.grad(score)(input);
    expectSameValues(await runCompiled('wasm', gradient, [x]), [value(differences, x.shape)]);
    expect(hostCallsOf(nodesOf(gradient, x))).toEqual([]);
  });

  test('they work outside a step, and name what is wrong', () => {
    expect(tf.tidy(() => random.crop(random.flip(tf.ones([2, 3, 3, 1])), [2, 1]).shape)).toEqual([2, 2, 1, 1]);
    expect(() => nodesOf((x) => random.flip(x), noise([2, 3, 1], 1))).toThrow(/\[batch, height, width, channels\]/);
    expect(() => nodesOf((x) => random.crop(x, [3, 3]), images(1))).toThrow(/\[3, 3\] does not fit.*\[2, 3\]/);
  });
});

describe('host calls', () => {
  test('a kernel with no lowering warns once, together with its gradient', () => {
    const logs = captureLogs();
    const dilate = (x) => tf.dilation2d(x, tf.ones([2, 2, 1]), 1, 'same');
    nodesOf(gradientsOf(dilate), noise([2, 3, 3, 1], 1));
    expect(logs.warn).toEqual([expect.stringMatching(/Dilation2D.*host call/)]);
  });

  test.each(['tfjs', 'wasm'])("a user's own kernel runs on %s, and leaks nothing", async (engine) => {
    const kernelFunc = ({ inputs, attrs }) => [
      tf.mul(inputs.x, attrs.factor),
      tf.tensor1d(inputs.x.dataSync().toReversed()),
    ];
    tf.registerKernel({ kernelName: 'ScaleAndFlip', backendName: 'cpu', kernelFunc });
    onTestFinished(() => tf.unregisterKernel('ScaleAndFlip', 'cpu'));
    const before = [tf.memory().numTensors, tf.backend().numDataIds()];
    const results = await runCompiled(engine, (x) => tf.engine().runKernel('ScaleAndFlip', { x }, { factor: 3 }), [
      value([1, 2]),
    ]);
    expect(results.map((result) => result.toArray())).toEqual([
      [3, 6],
      [2, 1],
    ]);
    expect([tf.memory().numTensors, tf.backend().numDataIds()]).toEqual(before);
  });

  test.each([
    [
      'a shape that depends on values',
      (x) => tf.unique(x).values,
      /Unique.*depends on the values.*lowerings\.test\.ts/s,
    ],
    ['a complex result', (x) => tf.complex(x, x), /complex64/],
    ['a kernel that the host lacks', (x) => tf.engine().runKernel('Missing', { x }), /Missing.*registerKernel/],
  ])('%s is an error', (_, fn, message) => {
    expect(() => nodesOf(fn, value([1, 2]))).toThrow(message);
  });
});

test('outside withCorrectedGradients, TF.js is as it was', () => {
  const tied = () => runEagerly((x) => tf.grad((input) => input.max())(x), [value([1, 1])])[0].toArray();
  expect([withCorrectedGradients(tied), tied()]).toEqual([
    [0.5, 0.5],
    [1, 1],
  ]);
});

describe('docs/operations.md', () => {
  const page = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8');
  const section = (title) => page.split(`\n## ${title}\n`)[1].split('\n## ')[0];
  const namesIn = (text) => [...text.matchAll(/`(\w+)`/g)].map(([, name]) => name).sort();

  test('lists the kernels that are compiled, and those that are refused', () => {
    expect(namesIn(section('Compiled kernels'))).toEqual(Object.keys(LOWERINGS).sort());
    expect(namesIn(section('Refused kernels'))).toEqual([...VALUE_SHAPED_KERNELS].sort());
    expect(namesIn(section('Host calls')).filter((name) => name in LOWERINGS)).toEqual([]);
  });

  test('lists the layers that make no host call in training', () => {
    expect(namesIn(section('Compiled layers'))).toEqual(LAYERS.map(({ name }) => name).sort());
    for (const layer of LAYERS) {
      expect(hostCallsOf(nodesOf(layerAndGradients(layer, { training: true }), ...layer.inputs)), layer.name).toEqual(
        [],
      );
    }
  });

  test('is right that common ops, losses and metrics make no host call', () => {
    const hosted = (cases, extend) =>
      cases.filter(({ fn, inputs }) => hostCallsOf(nodesOf(extend(fn), ...inputs)).length > 0);
    expect(hosted([...OPS, ...CORRECTED], gradientsOf)).toEqual([]);
    expect(hosted([...OPS, ...CORRECTED, ...VALUES_ONLY, ...HOSTED], (fn) => fn)).toEqual(HOSTED);
  });
});
