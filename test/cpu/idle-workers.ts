// Trains on three threads, rests, prints the processor time that resting took, and ends without disposing anything.
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { busyStep } from './graphs.js';

const IDLE_MS = 400;

const online = [];
process.on('worker', (worker) => online.push(once(worker, 'online')));
const { engine, step } = await busyStep(3);
const program = await engine.compile([step]);
while (online.length === 0) {
  program.run([]);
  await setTimeout();
}
// A timer, because the workers themselves would not keep the process waiting.
const keepAlive = setInterval(() => {}, 1000);
await Promise.all(online);
clearInterval(keepAlive);

// V8 may still be optimizing kernels at first, so the quietest rest counts.
let busyMs = Infinity;
for (let rest = 0; rest < 10 && busyMs > IDLE_MS / 10; rest++) {
  program.run([]);
  const before = process.cpuUsage();
  await setTimeout(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  busyMs = Math.min(busyMs, (user + system) / 1000);
}
console.log(JSON.stringify({ workers: online.length, idleMs: IDLE_MS, busyMs }));
