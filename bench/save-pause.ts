// How long a save holds up training, beside a plain copy of as many bytes. Run it on a quiet machine:
//   npm run --silent source -- bench/save-pause.ts [MEGABYTES...]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  assignAdd,
  CheckpointSaverHook,
  defineGraph,
  globalStep,
  group,
  type Hook,
  MonitoredSession,
  variable,
} from 'hookstep';

const SAVES = 7;

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1]!;

function timeCopy(source: Float32Array): number {
  const start = performance.now();
  source.slice();
  return performance.now() - start;
}

/** The steps do next to nothing, so the time of one is the time for which something else had the thread. */
async function measure(megabytes: number) {
  const weights = new Float32Array(megabytes * 2 ** 18).fill(0.5);
  const graph = defineGraph({}, () => ({
    weights: variable('weights', () => tf.tensor1d(weights)).slice(0, 1),
    train: group(assignAdd(globalStep(), tf.scalar(1, 'int32'))),
  }));

  // The saver follows each evaluation with a save, which lets the next one start only when the last is on disk.
  let phase: 'due' | 'writing' | 'idle' = 'idle';
  const trigger: Hook = {
    betweenRuns({ globalStep, announceEvaluation }) {
      if (phase !== 'due') return undefined;
      phase = 'writing';
      return announceEvaluation({ name: 'bench', globalStep, metrics: {}, directions: {} });
    },
    afterCheckpoint() {
      phase = 'idle';
    },
  };
  const checkpointDir = mkdtempSync(join(tmpdir(), 'hookstep-bench-'));
  const saver = new CheckpointSaverHook({ checkpointDir, saveSecs: 3600, keepCheckpointMax: 1 });
  const times = {
    copy: [] as number[],
    pause: [] as number[],
    longestLaterStep: [] as number[],
    onDisk: [] as number[],
  };

  await MonitoredSession.use({ graph, hooks: [saver, trigger] }, async (session) => {
    const timeStep = async (): Promise<number> => {
      const start = performance.now();
      await session.run(graph.outputs.train);
      return performance.now() - start;
    };
    await timeStep();
    for (let save = 0; save < SAVES; save++) {
      times.copy.push(timeCopy(weights));
      const start = performance.now();
      phase = 'due';
      times.pause.push(await timeStep());
      let longest = 0;
      while ((phase as string) === 'writing') longest = Math.max(longest, await timeStep());
      times.longestLaterStep.push(longest);
      times.onDisk.push(performance.now() - start);
    }
  });
  rmSync(checkpointDir, { recursive: true });

  const round = (value: number): number => Number(value.toPrecision(3));
  return {
    'state (MB)': megabytes,
    'copy (ms)': round(median(times.copy)),
    'pause (ms)': round(median(times.pause)),
    'pause / copy': round(median(times.pause) / median(times.copy)),
    'longest later step (ms)': round(median(times.longestLaterStep)),
    'on disk after (ms)': round(median(times.onDisk)),
  };
}

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [16, 128];
const rows = [];
for (const megabytes of sizes) rows.push(await measure(megabytes));
console.table(rows);
