import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { CrowdWatch } from '../../src/engines/cpu/threads/crowding.js';
import { SharingTrials } from '../../src/engines/cpu/threads/sharing-trials.js';
import { runScript } from '../support/processes.js';
import { bitsOf, busyStep } from './graphs.js';

const STEPS_TO_START_WORKERS = 20;

function watchWorkers() {
  const started = [];
  const note = (worker) => started.push({ worker, online: once(worker, 'online'), exit: once(worker, 'exit') });
  process.on('worker', note);
  onTestFinished(() => void process.off('worker', note));
  return started;
}

test('the thread count does not change a single bit, while programs take turns and memory grows', async () => {
  const workers = watchWorkers();
  async function train(threads) {
    const { engine, step, total } = await busyStep(threads);
    const programs = [await engine.compile([step]), await engine.compile([total])];
    const totals = [];
    for (let run = 0; run < 3 * STEPS_TO_START_WORKERS; run++) {
      const program = programs[run % 7 === 6 ? 1 : 0];
      program.run([]);
      totals.push(program.readScalar(total));
      await setTimeout();
      await Promise.all(workers.map(({ online }) => online));
      if (run === 2 * STEPS_TO_START_WORKERS) {
        engine.write('late', { shape: [2 ** 20], dtype: 'float32', data: new Float32Array(2 ** 20) });
      }
    }
    const state = { totals, variables: ['x', 'filter', 'wide'].map((name) => bitsOf(engine.read(name))) };
    engine.dispose();
    return state;
  }

  const alone = await train(1);
  expect(workers).toHaveLength(0);
  expect(alone.totals.every(Number.isFinite)).toBe(true);
  expect(await train(2)).toEqual(alone);
  expect(await train(4)).toEqual(alone);
  expect(workers).toHaveLength(1 + 3);
  await Promise.all(workers.map(({ exit }) => exit));
});

test('the caller works alone while workers keep falling asleep in runs, and shares again afterwards', () => {
  let wakings = 0;
  const watch = new CrowdWatch(() => {
    const taken = wakings;
    wakings = 0;
    return taken;
  });
  let nowMs = 0;
  const partAlone = (wakingsInRun) => {
    let alone = 0;
    for (let run = 0; run < 10_000; run++) {
      if (watch.shouldWorkAlone(nowMs++)) alone++;
      else wakings += wakingsInRun;
    }
    return alone / 10_000;
  };
  expect(partAlone(1)).toBe(0);
  expect(partAlone(3)).toBeGreaterThan(0.9);
  expect(partAlone(1)).toBeLessThan(0.1);
});

test('a short step is shared only while that is faster, and a long one always', () => {
  const trials = new SharingTrials();
  const partShared = ({ sharedMs, aloneMs }) => {
    let shared = 0;
    for (let run = 0; run < 100_000; run++) {
      shared += Number(trials.shouldShare);
      trials.noteRun(trials.shouldShare ? sharedMs : aloneMs);
    }
    return shared / 100_000;
  };
  expect(partShared({ sharedMs: 0.5, aloneMs: 0.9 })).toBeGreaterThan(0.99);
  expect(partShared({ sharedMs: 0.11, aloneMs: 0.06 })).toBeLessThan(0.03);
  expect(partShared({ sharedMs: 0.04, aloneMs: 0.06 })).toBeGreaterThan(0.97);
  expect(partShared({ sharedMs: 10, aloneMs: 19 })).toBe(1);
});

test('idle workers neither spin nor keep the process alive', async () => {
  const { status, stdout, stderr } = await runScript(fileURLToPath(new URL('idle-workers.ts', import.meta.url)));
  expect(status, stderr).toBe(0);
  const { workers, idleMs, busyMs } = JSON.parse(stdout);
  expect(workers).toBe(2);
  expect(busyMs).toBeLessThan(idleMs / 4);
});
