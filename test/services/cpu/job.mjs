// usage: job.mjs ENDING DELAY_MS. Multiplies matrices on the built engine until its workers are starting, waits, prints
// the target and a result, and ends in the given way.
import { setTimeout } from 'node:timers/promises';
import { createCpuEngine } from '../../../dist/engines/cpu/cpu-engine.js';
import { chooseTarget } from '../../../dist/engines/cpu/x64/host.node.js';
import { Graph } from '../../../dist/graph/graph.js';

const [ending, delayMs] = process.argv.slice(2);
const SIDE = 512;

const engine = await createCpuEngine({ threads: 3 });
const value = { shape: [SIDE, SIDE], dtype: 'float32', data: new Float32Array(SIDE * SIDE).fill(0.5) };
engine.write('x', value);
const graph = new Graph();
const x = graph.variable('x', value);
const product = graph.add('matMul', [x, x], { transposeA: false, transposeB: false });
const program = await engine.compile([product]);

let isStarting = false;
process.on('worker', () => {
  isStarting = true;
});
while (!isStarting) {
  program.run([]);
  await setTimeout();
}
await setTimeout(Number(delayMs));
program.run([]);
const { target, reason } = chooseTarget();
console.log(JSON.stringify({ target, reason, result: program.read(product)[0] }));

if (ending === 'exit') process.exit(0);
if (ending === 'dispose') engine.dispose();
