// What machine code asks of the system, and what must never reach it.
import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { createCpuEngine } from '../../src/engines/cpu/cpu-engine.js';
import { widestTarget } from '../../src/engines/cpu/x64/features.js';
import { chooseTarget } from '../../src/engines/cpu/x64/host.node.js';
import { systemPages } from '../../src/engines/cpu/x64/pages.node.js';
import { Graph } from '../../src/graph/graph.js';
import { deserializeGraph } from '../../src/graph/serialize.js';
import { DataLossError, InvalidArgumentError } from '../../src/runtime/errors.js';
import { compile, integers, noise, withEngine } from '../engines/harness.js';
import { PLAIN } from './graphs.js';
import { everyTarget } from './targets.js';

const squared = (graph, feed) => {
  const x = feed(noise([40, 40], 1));
  return graph.add('matMul', [x, x], PLAIN);
};

afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
  vi.restoreAllMocks();
});

describe('the choice of a target', () => {
  const bits = (...indices) => indices.reduce((word, index) => word | (1 << index), 0) >>> 0;
  const processor = ({
    leaves = 13,
    basic = bits(27, 28),
    extended = bits(5, 16, 17, 31),
    saved = 0xe7,
    onDemand = false,
  }) => ({
    cpuid: (leaf) => ({ 0: [leaves], 1: [0, 0, basic], 7: [0, extended] })[leaf],
    xgetbv: () => (basic & bits(27) ? [saved] : expect.fail('xgetbv is an illegal instruction here')),
    savesAvx512OnDemand: () => onDemand,
  });

  test.each([
    ['has AVX-512', {}, 'avx512'],
    ['has AVX2 alone', { extended: bits(5) }, 'avx2'],
    ['lacks a part of AVX-512', { extended: bits(5, 16) }, 'avx2'],
    ['has AVX-512 that the system does not save', { saved: 7 }, 'avx2'],
    ['has AVX-512 that the system saves on demand', { saved: 7, onDemand: true }, 'avx512'],
    ['has AVX alone', { extended: 0 }, 'wasm'],
    ['has AVX2 that the system does not save', { saved: 3 }, 'wasm'],
    ['runs a system without XSAVE', { basic: bits(28) }, 'wasm'],
    ['is too old to list extended features', { leaves: 5 }, 'wasm'],
  ])('for a processor that %s', (_, features, expected) => expect(widestTarget(processor(features))).toBe(expected));

  test('HOOKSTEP_CPU_TARGET limits it, in any letter case, and a wrong value names the right ones', () => {
    vi.stubEnv('HOOKSTEP_CPU_TARGET', 'WASM');
    expect(chooseTarget()).toEqual({ target: 'wasm', reason: 'HOOKSTEP_CPU_TARGET is "wasm"' });
    vi.stubEnv('HOOKSTEP_CPU_TARGET', 'sse');
    expect(() => chooseTarget()).toThrow(/"sse".*avx512, avx2, wasm/);
  });

  test('where shared memory is refused, the engine runs WebAssembly on one thread', async () => {
    const expected = await withEngine('cpu', async (engine) => (await compile(engine, squared)).run());
    const { Memory } = WebAssembly;
    vi.spyOn(WebAssembly, 'Memory').mockImplementation(function refusingShared(descriptor) {
      if (descriptor.shared) throw new RangeError('Out of memory');
      return new Memory(descriptor);
    });
    const engine = await createCpuEngine({ threads: 4 });
    expect((await compile(engine, squared)).run()).toEqual(expected);
    engine.dispose();
  });
});

test('pages that cannot be made executable are freed, and were never executable while writable', () => {
  const calls = {
    mmap: vi.fn(() => 4096n),
    memcpy: vi.fn(),
    mprotect: vi.fn(() => -1),
    munmap: vi.fn(),
    madvise: vi.fn(),
  };
  const koffi = { load: () => ({ func: (prototype) => calls[prototype.match(/(\w+)\(/)[1]] }) };
  const [READ_WRITE, READ_EXECUTE] = [3, 5];
  expect(() => systemPages(koffi).map(new Uint8Array(10))).toThrow('does not allow executable memory');
  expect(calls.mmap.mock.calls[0][2]).toBe(READ_WRITE);
  expect(calls.mprotect).toHaveBeenCalledExactlyOnceWith(4096n, 10, READ_EXECUTE);
  expect(calls.munmap).toHaveBeenCalledExactlyOnceWith(4096n, 10);
});

const { host } = chooseTarget();

// Only Linux lists a process's pages in a file.
describe.runIf(host && process.platform === 'linux')('the pages of a program', () => {
  function permissionsAt(address) {
    for (const line of readFileSync('/proc/self/maps', 'utf8').split('\n')) {
      const [, start, end, permissions] = line.match(/^(\w+)-(\w+) (\S+)/) ?? [];
      if (Number.parseInt(start, 16) <= address && address < Number.parseInt(end, 16)) return permissions;
    }
    return 'unmapped';
  }

  test.each(['program', 'engine'])(
    'are executable and not writable, and are freed when the %s is disposed',
    async (owner) => {
      const load = vi.spyOn(host, 'load');
      const engine = await createCpuEngine({});
      const { program, run } = await compile(engine, squared);
      const [address] = load.mock.results[0].value.addresses;
      expect(permissionsAt(address)).toBe('r-xp');
      ({ program, engine })[owner].dispose();
      expect(permissionsAt(address)).not.toBe('r-xp');
      expect(run).toThrow(/disposed/);
      engine.dispose();
    },
  );
});

describe('a graph that would reach outside its tensors is refused', () => {
  const table = noise([4, 20], 1);
  const larger = { shape: [400, 20], dtype: 'float32' };

  test.each([
    [
      'reads a variable as a larger one',
      (graph) => graph.variable('table', larger),
      /float32\[4, 20\].*float32\[400, 20\]/,
    ],
    [
      'assigns a larger value',
      (graph) => graph.add('assign', [graph.input('x', larger)], { name: 'table' }),
      /float32\[4, 20\].*float32\[400, 20\]/,
    ],
    [
      'assigns wider rows',
      (graph, feed) => graph.add('assignRows', [feed(integers([3])), feed(noise([1, 999], 2))], { name: 'table' }),
      /float32\[4, 20\].*float32\[4, 999\]/,
    ],
    [
      'assigns a variable twice',
      (graph, feed) => [1, 2].map((seed) => graph.add('assign', [feed(noise([4, 20], seed))], { name: 'table' })),
      /twice/,
    ],
  ])('if it %s', (_, build, message) =>
    withEngine(everyTarget, async (engine) => {
      engine.write('table', table);
      const refusal = compile(engine, build);
      await expect(refusal).rejects.toThrow(InvalidArgumentError);
      await expect(refusal).rejects.toThrow(message);
    }),
  );

  test('if a value has more elements than its shape', () =>
    withEngine(everyTarget, (engine) => {
      expect(() => engine.write('table', { ...table, shape: [2] })).toThrow(/float32\[2\], but has 80 elements/);
    }));

  test('if an empty tensor in a file has axes whose product overflows', () => {
    const shape = [...new Array(21).fill(2 ** 52), 0];
    const stored = { nodes: [['input', [], { name: 'x', shape, dtype: 'float32' }]], outputs: [0] };
    expect(() => deserializeGraph(stored, new Uint8Array())).toThrow(DataLossError);
  });

  test.each([-1, 4, 2 ** 31 - 1, -(2 ** 31)])('if the id %i is among many valid ones', (id) =>
    withEngine(everyTarget, async (engine) => {
      const graph = new Graph();
      const ids = integers([...new Array(3000).fill(1), id]);
      const rows = graph.add('broadcast', [graph.scalar(1)], { shape: [3001, 20] });
      const program = await engine.compile([graph.add('scatterAdd', [graph.input('ids', ids), rows], { rowCount: 4 })]);
      expect(() => program.run([ids])).toThrow(`The id ${id} is outside a table of 4 rows`);
    }),
  );
});
