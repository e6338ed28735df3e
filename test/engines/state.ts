// What engine.ts promises of variables and programs.
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { Value } from '../../src/runtime/value.js';
import { compile, integers, value, withEngine } from './harness.js';

const lists = (results) => results.map((data) => [...data]);

export function describeState(choice) {
  const withVariables = (name, initial, body) =>
    test(name, () =>
      withEngine(choice, (engine) => {
        for (const [key, given] of Object.entries(initial)) engine.write(key, given);
        return body(engine, (graph, key) => graph.variable(key, initial[key]));
      }),
    );

  describe('state', () => {
    withVariables('variables of each dtype are copied when written and when read', {}, (engine) => {
      for (const given of [value([1.5, -2]), integers([2 ** 30 + 1, -7]), value([1, 0], [2], 'bool')]) {
        const original = given.data.slice();
        engine.write(`layer/${given.dtype}`, given);
        given.data.fill(0);
        engine.read(`layer/${given.dtype}`).fill(0);
        expect(engine.read(`layer/${given.dtype}`)).toEqual(original);
      }
    });

    withVariables(
      'a counter increments, and continues from a written value',
      { step: Value.scalar(0, 'int32') },
      async (engine, read) => {
        const { run } = await compile(engine, (graph) =>
          graph.add('assign', [graph.add('add', [read(graph, 'step'), graph.scalar(1, 'int32')])], { name: 'step' }),
        );
        expect(lists([...run(), ...run()])).toEqual([[1], [2]]);
        engine.write('step', Value.scalar(2 ** 30, 'int32'));
        run();
        expect(engine.readScalar('step')).toBe(2 ** 30 + 1);
      },
    );

    withVariables(
      'every read sees the value from before the run',
      { a: value([1, 2]), b: value([3, 4]) },
      async (engine, read) => {
        const { run } = await compile(engine, (graph) => {
          const [a, b] = [read(graph, 'a'), read(graph, 'b')];
          const swaps = [graph.add('assign', [b], { name: 'a' }), graph.add('assign', [a], { name: 'b' })];
          return [...swaps, a, graph.add('reshape', [b], { shape: [2, 1] }), graph.add('sub', [swaps[0], a])];
        });
        expect(lists(run())).toEqual([
          [3, 4],
          [1, 2],
          [1, 2],
          [3, 4],
          [2, 2],
        ]);
        expect(lists([engine.read('a'), engine.read('b')])).toEqual([
          [3, 4],
          [1, 2],
        ]);
      },
    );

    withVariables(
      'a variable may be assigned its own transpose',
      { m: value([1, 2, 3, 4], [2, 2]) },
      async (engine, read) => {
        const { run } = await compile(engine, (graph) =>
          graph.add('assign', [graph.add('transpose', [read(graph, 'm')], { permutation: [1, 0] })], { name: 'm' }),
        );
        run();
        expect([...engine.read('m')]).toEqual([1, 3, 2, 4]);
      },
    );

    withVariables(
      'only the assignments that are fetched take effect',
      { a: value([0]), b: value([0]) },
      async (engine) => {
        const { run } = await compile(engine, (graph, feed) => {
          const [first] = ['a', 'b'].map((name) => graph.add('assign', [feed(value([5]))], { name }));
          return graph.add('after', [graph.scalar(7), first]);
        });
        expect(lists([...run(), engine.read('a'), engine.read('b')])).toEqual([[7], [5], [0]]);
      },
    );

    const table = value([1, 2, 3, 4, 5, 6], [3, 2]);
    const doubleRows = (read) => (graph, feed) => {
      const ids = feed(integers([2, 0, 2]));
      const rows = graph.add('mul', [graph.add('gather', [read(graph, 'table'), ids]), graph.scalar(2)]);
      return [graph.add('assignRows', [ids, rows], { name: 'table' }), read(graph, 'table')];
    };

    withVariables('assignRows changes only the given rows', { table }, async (engine, read) => {
      const { run } = await compile(engine, doubleRows(read));
      expect(lists(run())).toEqual([
        [10, 12, 2, 4, 10, 12],
        [1, 2, 3, 4, 5, 6],
      ]);
      expect([...engine.read('table')]).toEqual([2, 4, 3, 4, 10, 12]);
    });

    withVariables(
      'variables that were assigned the same value do not share storage',
      { table, copy: table },
      async (engine, read) => {
        (await compile(engine, (graph) => graph.add('assign', [read(graph, 'table')], { name: 'copy' }))).run();
        (await compile(engine, doubleRows(read))).run();
        expect(engine.read('copy')).toEqual(table.data);
      },
    );

    withVariables(
      'a run that throws assigns nothing, and the next works',
      { table, other: value([0]) },
      async (engine) => {
        const { run } = await compile(engine, (graph, feed) => [
          graph.add('assign', [graph.constant(value([1]))], { name: 'other' }),
          graph.add('assignRows', [feed(integers([0, 1])), graph.constant(value([9, 9, 9, 9], [2, 2]))], {
            name: 'table',
          }),
        ]);
        expect(() => run([integers([0, 37])])).toThrow(/37/);
        expect(lists([engine.read('other'), engine.read('table')])).toEqual([[0], [1, 2, 3, 4, 5, 6]]);
        run();
        expect(lists([engine.read('other'), engine.read('table')])).toEqual([[1], [9, 9, 9, 9, 5, 6]]);
      },
    );

    withVariables(
      'a program still runs after more variables and programs are added',
      { a: value([1]) },
      async (engine, read) => {
        const first = await compile(engine, (graph) => graph.add('mul', [read(graph, 'a'), graph.scalar(3)]));
        const large = Value.zeros({ shape: [2 ** 20], dtype: 'float32' });
        engine.write('large', large);
        const second = await compile(engine, (graph, feed) => [
          graph.add('assign', [feed(value([2]))], { name: 'a' }),
          graph.add('reduce', [graph.variable('large', large)], { kind: 'sum', axes: [0] }),
        ]);
        second.run();
        second.program.dispose();
        expect(lists(first.run())).toEqual([[6]]);
      },
    );

    withVariables('an output may be an input, a constant or a repeated node', {}, async (engine) => {
      const { run } = await compile(engine, (graph, feed) => {
        const x = feed(value([1, 2]));
        return [x, graph.constant(integers([3])), x, feed(value([], [0, 2]))];
      });
      expect(lists(run())).toEqual([[1, 2], [3], [1, 2], []]);
    });

    withVariables('a result is a copy, and a held scalar has the right value', {}, async (engine) => {
      const { program, outputs, run } = await compile(engine, (graph, feed) =>
        graph.add('neg', [graph.add('reduce', [feed(value([1, 2]))], { kind: 'sum', axes: [0] })]),
      );
      const [first] = run();
      run([value([3, 4])]);
      const [total] = outputs[0].inputs;
      expect([first[0], program.holds(outputs[0]), program.readScalar(outputs[0])]).toEqual([-3, true, -7]);
      if (program.holds(total)) expect(program.readScalar(total)).toBe(7);
    });

    withVariables(
      'profile has the effect of a run, and times its parts',
      { a: value([1, 2]) },
      async (engine, read) => {
        const { program } = await compile(engine, (graph, feed) =>
          graph.add('assign', [graph.add('mul', [read(graph, 'a'), feed(value([0]))])], { name: 'a' }),
        );
        const before = performance.now();
        const timings = program.profile([value([2])]);
        expect([...engine.read('a')]).toEqual([2, 4]);
        expect(timings.length).toBeGreaterThan(0);
        for (const { name, startMs, durationMs } of timings) {
          expect(name).toMatch(/\w/);
          expect(startMs).toBeGreaterThan(before - 1);
          expect(startMs + durationMs).toBeLessThan(performance.now() + 1);
        }
      },
    );

    withVariables('a chain of 20,000 nodes does not overflow the stack', {}, async (engine) => {
      const { run } = await compile(engine, (graph, feed) => {
        const one = feed(value([1]));
        let sum = one;
        for (let link = 1; link < 20_000; link++) sum = graph.add('add', [sum, one]);
        return sum;
      });
      expect(lists(run())).toEqual([[20_000]]);
    });

    withVariables('no tensor leaks, even from a run that throws', { table }, async (engine, read) => {
      const { run } = await compile(engine, doubleRows(read));
      const before = [tf.memory().numTensors, tf.backend().numDataIds()];
      run();
      expect(() => run([integers([0, 0, 3])])).toThrow();
      expect([tf.memory().numTensors, tf.backend().numDataIds()]).toEqual(before);
    });
  });
}
