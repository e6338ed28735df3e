// npm run --silent conformance:play -- FILE [--engine NAME]
// Prints a JSON array with our result for each case of FILE. It reads only their `given`, and applies no departure.
import { Console } from 'node:console';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { setLogger, setVerbosity } from 'hookstep';
import { loadPlayers, play, playerOf } from './harness.js';

const { values, positionals } = parseArgs({
  options: { engine: { type: 'string', default: 'wasm' } },
  allowPositionals: true,
});
if (positionals.length !== 1) {
  console.error('Usage: npm run --silent conformance:play -- FILE [--engine NAME]');
  process.exit(2);
}

// Standard output is for the array alone.
globalThis.console = new Console(process.stderr);
tf.env().set('IS_TEST', true);
await tf.setBackend('cpu');

// npm runs scripts in the package's folder, and keeps the one that the user was in as INIT_CWD.
const cases = JSON.parse(readFileSync(resolve(process.env.INIT_CWD ?? '.', positionals[0]), 'utf8'));
const modules = await loadPlayers();
const results = [];
for (const [index, { given }] of cases.entries()) {
  setVerbosity('info');
  setLogger(() => {});
  try {
    results.push(await play(playerOf(modules, given), given, values.engine));
  } catch (error) {
    console.error(`Case ${index + 1} could not be played:`, error);
    results.push({ error: `not played: ${error}` });
  }
}
process.stdout.write(`[\n${results.map((result) => JSON.stringify(result)).join(',\n')}\n]\n`);
