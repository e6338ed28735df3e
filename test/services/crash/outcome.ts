// Everything that a finished job leaves behind, except times. Two runs are identical if their outcomes are equal.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { evaluationsOf, loadCheckpoint, readRunLog } from 'hookstep';
import { readLosses } from '../../../src/run/replay-record.js';

/** Each start has an event file of its own, a pause adds a checkpoint, and the two journals are compared as they read. */
const VARIES = /tfevents|^run-log\.json-seq$|^losses\.jsonl$|^run-id$|^model\.ckpt-\d+\.safetensors$/;

const digestOf = (path) =>
  statSync(path).isDirectory() ? 'folder' : createHash('sha256').update(readFileSync(path)).digest('hex');

export async function outcomeOf(modelDir) {
  const checkpoint = await loadCheckpoint(modelDir);
  const { scalars, checkpoints, ...log } = await readRunLog(modelDir);
  const paths = readdirSync(modelDir, { recursive: true }).filter((path) => !VARIES.test(basename(path)));
  const curves = [...scalars].filter(([tag]) => !tag.endsWith('/sec'));
  return {
    globalStep: checkpoint.globalStep,
    weights: checkpoint.weightsSha256(),
    // Also the optimizer's slots, the input's position and every hook's state.
    state: checkpoint.state,
    checkpointFile: digestOf(checkpoint.path),
    evaluations: evaluationsOf(checkpoint),
    losses: [...readLosses(modelDir)],
    // The exports byte for byte, and no temporary file or lock.
    files: Object.fromEntries(paths.map((path) => [path, digestOf(join(modelDir, path))])),
    runLog: {
      globalStep: log.globalStep,
      curves: Object.fromEntries(curves.map(([tag, { steps, values }]) => [tag, { steps, values }])),
      evaluations: log.evaluations,
      exports: log.exports,
      lastCheckpoint: checkpoints.at(-1),
      outcome: log.outcome,
    },
  };
}
