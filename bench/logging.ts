// What watching a run costs: the sinks beside a bare step, and the dashboard on a million points beside parsing them.
// Run with `npm run --silent source -- bench/logging.ts`.

import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { assignAdd, defineGraph, globalStep, type Hook, MonitoredSession, SinkHook } from 'hookstep';
import { startBoard } from '../src/board/server.js';
import { RUN_LOG_FILE } from '../src/sinks/run-log/records.js';
import { RunLogSink } from '../src/sinks/run-log/run-log-sink.js';
import { median } from './results.js';
import { msTakenBy } from './timing.js';

const STEPS = 500_000;
const ROUNDS = 5;
const POINTS = 1_000_000;

const scratch = mkdtempSync(join(tmpdir(), 'hookstep-bench-'));

/** The step does next to nothing, so that all of its time is overhead. */
async function microsPerStep(hooks: Hook[] | undefined): Promise<number> {
  const graph = defineGraph({}, () => ({ train: assignAdd(globalStep(), 1) }));
  const sinkHook = hooks && new SinkHook({ modelDir: mkdtempSync(join(scratch, 'run-')) });
  const session = await MonitoredSession.create({
    graph,
    hooks: sinkHook && [...hooks, sinkHook],
    writer: sinkHook?.writer,
  });
  const ms = await msTakenBy(async () => {
    for (let step = 0; step < STEPS; step++) await session.run(graph.outputs.train);
  });
  await session.close();
  return (1000 * ms) / STEPS;
}

const logLoss: Hook = {
  every: { steps: 100 },
  afterRun: ({ globalStep, writer }) => writer.scalars(globalStep, { loss: 1 / globalStep }),
};
const setups = { 'no sinks': undefined, 'SinkHook with a model folder': [], 'and a scalar every 100 steps': [logLoss] };
const timings = Object.entries(setups).map(([name, hooks]) => ({ name, hooks, micros: [] as number[] }));
for (let round = 0; round < ROUNDS; round++)
  for (const { hooks, micros } of timings) micros.push(await microsPerStep(hooks));
for (const { name, micros } of timings) {
  console.log(
    `${name}: ${median(micros).toFixed(2)} µs a step, ${(median(micros) / median(timings[0]!.micros)).toFixed(2)}×`,
  );
}

const modelDir = join(scratch, 'long');
const sink = new RunLogSink(modelDir);
sink.open({ mode: 'train', globalStep: 0 });
for (let step = 1; step <= POINTS; step++) sink.scalars(step, { loss: 1 / step + Math.abs(Math.sin(step)) });
sink.flush();
const parseMs = await msTakenBy(() => {
  for (const record of readFileSync(join(modelDir, RUN_LOG_FILE), 'utf8').split('\x1e').slice(1)) JSON.parse(record);
});
const board = await startBoard([modelDir], 0);
const get = async (path: string): Promise<string> => {
  const url = new URL(path, board.url);
  url.searchParams.set('token', new URL(board.url).searchParams.get('token')!);
  return (await fetch(url)).text();
};
const CHART = 'api/chart?tag=loss&smoothing=0.8';
const loadMs = await msTakenBy(async () => {
  while (JSON.parse(await get('api/runs'))[0].globalStep < POINTS);
});
const updates = [];
for (let round = 0; round < ROUNDS; round++)
  updates.push(await msTakenBy(() => get('api/runs').then(() => get(CHART))));
console.log(
  `dashboard, first reading of ${POINTS} points: ${loadMs.toFixed(0)} ms, ${(loadMs / parseMs).toFixed(1)}× JSON.parse alone`,
);
console.log(
  `dashboard, each update: ${median(updates).toFixed(0)} ms, ${Math.round((await get(CHART)).length / 1000)} kB`,
);
await board.close();
rmSync(scratch, { recursive: true });
