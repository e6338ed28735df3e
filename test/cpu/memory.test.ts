import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { defineGraph, MonitoredSession, placeholder } from 'hookstep';
import { expect, test, vi } from 'vitest';
import { Allocator } from '../../src/engines/cpu/allocator.js';
import { Heap } from '../../src/engines/cpu/heap.js';
import { Graph } from '../../src/graph/graph.js';
import { ResourceExhaustedError } from '../../src/runtime/errors.js';
import { compile, integers, value, withEngine } from '../engines/harness.js';
import { PLAIN } from './graphs.js';
import { everyTarget } from './targets.js';

const doubled = (graph, feed) => graph.add('mul', [feed(value([1, 2, 3])), graph.constant(value([2, 2, 3]))]);

const outerProduct = (side) => (graph) => {
  const ones = (shape) => graph.add('broadcast', [graph.scalar(1)], { shape });
  return graph.add('matMul', [ones([side, 1]), ones([1, side])], PLAIN);
};

test('blocks never overlap, and freeing all of them leaves nothing', () =>
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.boolean(), fc.nat(500)), { maxLength: 60, size: 'max' }), (actions) => {
      const allocator = new Allocator();
      const live = [];
      for (const [frees, amount] of actions) {
        if (frees && live.length > 0) allocator.free(live.splice(amount % live.length, 1)[0]);
        else live.push(allocator.allocate(amount));
        const sorted = live.toSorted((a, b) => a.start - b.start);
        expect(
          sorted.every(({ start, bytes }, index) => start + bytes <= (sorted[index + 1]?.start ?? allocator.top)),
        ).toBe(true);
      }
      for (const block of live) allocator.free(block);
      expect(allocator.top).toBe(0);
    }),
  ));

test('a graph past 4 GiB is refused with its size, and the engine goes on', () =>
  withEngine(everyTarget, async (engine) => {
    const small = await compile(engine, doubled);
    small.run();
    const refusal = compile(engine, outerProduct(40_000));
    await expect(refusal).rejects.toThrow(ResourceExhaustedError);
    await expect(refusal).rejects.toThrow(/need 5\.96 GiB.*engine: 'native'/);
    expect([...small.program.read(small.outputs[0])]).toEqual([2, 4, 9]);
    expect([...small.run()[0]]).toEqual([2, 4, 9]);
  }));

test('a model past 4 GiB is refused from its shapes, before its weights are made', async () => {
  const initializer = tf.initializers.zeros();
  const initialize = vi.spyOn(initializer, 'apply');
  const graph = defineGraph({ ids: placeholder([1, 1], { dtype: 'int32' }) }, ({ ids }) => ({
    rows: tf.layers.embedding({ inputDim: 2e7, outputDim: 64, embeddingsInitializer: initializer }).apply(ids),
  }));
  const run = MonitoredSession.use({ graph }, (session) => session.run(graph.outputs.rows, { ids: [[1]] }));
  await expect(run).rejects.toThrow(/need 4\.77 GiB.*only 4 GiB/);
  expect(initialize).not.toHaveBeenCalled();
});

test('results outlast the moving of the scratch space, and addresses past 2 GiB work', () =>
  withEngine(everyTarget, async (engine) => {
    const small = await compile(engine, doubled);
    small.run();
    // Never run, so its pages are never touched.
    await compile(engine, outerProduct(25_000));
    expect([...small.program.read(small.outputs[0])]).toEqual([2, 4, 9]);

    const table = value([1, 2, 3, 4, 5, 6], [3, 2]);
    engine.write('table', table);
    const high = await compile(engine, (graph, feed) => {
      const rows = graph.add('gather', [graph.variable('table', table), feed(integers([2, 0]))]);
      return graph.add('matMul', [rows, rows], PLAIN);
    });
    expect([...high.run()[0]]).toEqual([31, 42, 7, 10]);
    expect([...small.run()[0]]).toEqual([2, 4, 9]);
  }));

test('a freed block is used again', () => {
  const heap = new Heap(false);
  for (let round = 0; round < 50; round++) heap.free(heap.allocate(2 ** 20));
  expect(heap.memory.buffer.byteLength).toBeLessThan(2 ** 21);
});

test('a disposed program refuses to run', () =>
  withEngine(everyTarget, async (engine) => {
    const program = await engine.compile([new Graph().scalar(1)]);
    program.dispose();
    expect(() => program.run([])).toThrow(/disposed/);
  }));
