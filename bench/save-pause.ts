// How long a save holds up training, beside a plain copy of as many bytes. Run it on a quiet machine:
//   npm run --silent source -- bench/save-pause.ts [MEGABYTES...]

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { assignAdd, CheckpointSaverHook, defineGraph, globalStep, group, MonitoredSession, variable } from 'hookstep';
import { format, type Row, table } from './markdown.js';
import { median } from './results.js';
import { msTakenBy } from './timing.js';

const SAVES = 7;

/** The steps do almost nothing, so a step's duration is the time for which other work blocked the thread. */
async function measure(megabytes: number): Promise<Row> {
  const weights = new Float32Array(megabytes * 2 ** 18).fill(0.5);
  const graph = defineGraph({}, () => ({
    weights: variable('weights', () => tf.tensor1d(weights)).slice(0, 1),
    train: group(assignAdd(globalStep(), tf.scalar(1, 'int32'))),
  }));
  const checkpointDir = mkdtempSync(join(tmpdir(), 'hookstep-bench-'));
  const saver = new CheckpointSaverHook({ checkpointDir, saveSecs: 3600, keepCheckpointMax: 1 });
  let filesWritten = 0;
  const counter = { afterCheckpoint: () => filesWritten++ };
  const saves: Record<'copy' | 'pause' | 'longestLater' | 'onDisk', number>[] = [];

  await MonitoredSession.use({ graph, hooks: [saver, counter] }, async (session) => {
    const timeStep = (): Promise<number> => msTakenBy(() => session.run(graph.outputs.train));
    await timeStep();
    while (saves.length < SAVES) {
      const copy = await msTakenBy(() => weights.slice());
      const [start, filesBefore] = [performance.now(), filesWritten];
      saver.requestSave();
      const pause = await timeStep();
      let longestLater = 0;
      while (filesWritten === filesBefore) longestLater = Math.max(longestLater, await timeStep());
      saves.push({ copy, pause, longestLater, onDisk: performance.now() - start });
    }
  });
  rmSync(checkpointDir, { recursive: true });

  const typical = (part: keyof (typeof saves)[number]): number => median(saves.map((save) => save[part]));
  const [copy, pause] = [typical('copy'), typical('pause')];
  return [`${megabytes} MB`, ...[copy, pause, pause / copy, typical('longestLater'), typical('onDisk')].map(format)];
}

tf.enableProdMode();
const rows: Row[] = [];
for (const megabytes of process.argv.length > 2 ? process.argv.slice(2) : [16, 128]) {
  rows.push(await measure(Number(megabytes)));
}
const header = [
  'Saving a state of',
  'Copy, ms',
  'Pause, ms',
  'Pause over copy',
  'Longest later step, ms',
  'On disk, ms',
];
console.log(table(header, rows));
