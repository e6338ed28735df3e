// Loaded into a job before its own code. It counts the moments that the job passes, and dies by SIGKILL at the one that
// CRASH_AT names, such as `save 7`. A kill from outside would seldom land in a window that lasts microseconds.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { resolve } from 'node:path';

/** The harness listens here, and receives each moment as a line. */
const REPORT_FD = 3;

const [fatalKind, fatalCount] = process.env.CRASH_AT.split(' ');
const { appendFileSync, writeSync } = fs;
let passed = 0;
let phase = 'start';

/** A moment counts for its own kind, and for the phase of the job. `lastAct` runs only if it is the fatal one. */
export function reach(kind, lastAct = () => {}) {
  if (kind === 'step') phase = 'middle';
  writeSync(REPORT_FD, `${kind} ${phase}\n`);
  if (![kind, phase].includes(fatalKind) || ++passed < Number(fatalCount)) return;
  lastAct();
  process.kill(process.pid, 'SIGKILL');
}

export const trainingMoments = {
  name: 'moments',
  afterRun: () => reach('step'),
  afterEvaluation: () => reach('evaluation'),
  end() {
    phase = 'end';
    reach('hook');
  },
  close: () => reach('hook'),
};

export const evaluationMoments = { name: 'moments', afterRun: () => reach('evaluation') };

/** What `--hooks` takes. */
export default [trainingMoments];

function kindOf(given) {
  const path = resolve(String(given));
  if (!path.startsWith(process.env.CRASH_FOLDER)) return undefined;
  if (/\/export\//.test(path)) return 'export';
  if (/\/model\.ckpt-/.test(path)) return 'save';
  return /\.lock$/.test(path) ? 'lock' : 'file';
}

/** Marks one moment before the call and one after it. */
function watch(owner, method, kindFor) {
  const original = owner[method].bind(owner);
  owner[method] = async (...args) => {
    const kind = kindFor(args[0]);
    if (kind) reach(kind);
    const result = await original(...args);
    if (kind) reach(kind);
    if (kind && method === 'open') watch(result, 'sync', () => kind);
    return result;
  };
}

for (const method of ['open', 'rename', 'rm', 'writeFile']) watch(fs.promises, method, kindOf);

// A log that is being appended to is left with half a record.
fs.appendFileSync = (path, bytes) => {
  if (kindOf(path)) reach('log', () => appendFileSync(path, bytes.slice(0, bytes.length / 2)));
  appendFileSync(path, bytes);
};
syncBuiltinESMExports();

process.on('exit', () => reach('exit'));
