// Runs jobs as real processes, kills them at seeded moments, and starts them again until they finish. The crash test and
// bench/crash-soak.ts share it. The jobs use the built package, which starts several times sooner than the sources.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { readRunLog } from 'hookstep';
import { outcomeOf } from './outcome.js';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

const script = (name, call) => (modelDir, table) => [beside(name), call, modelDir, table];

/** `command` gives Node's arguments. */
export const JOBS = {
  // Once this call has returned, the same call asks for as many steps again.
  'train with steps': { command: script('estimator-job.mjs', 'steps'), isRelative: true },
  'trainAndEvaluate with early stopping': { command: script('estimator-job.mjs', 'earlyStop') },
  'trainAndEvaluate to the end of its input': { command: script('estimator-job.mjs', 'endOfInput') },
  'fit on arrays': { command: script('fit-job.mjs', 'arrays') },
  'fitDataset on a stream': { command: script('fit-job.mjs', 'stream') },
  'the command line': {
    command: (modelDir, table) => [
      ...[beside('../../../dist/cli/main.js'), 'train', table, '--label', 'label', '--model-dir', modelDir, '--json'],
      ...'--hidden 16,8 --dropout 0.2 --learning-rate 0.01 --patience 4 --max-steps 500'.split(' '),
      ...'--eval-every-steps 25 --save-every-steps 11 --log-every-steps 5'.split(' '),
      ...['--hooks', beside('moments.mjs')],
    ],
  },
};

/** Kills and pauses that come from outside, after a random time of training. */
const SIGNAL_OF = { timer: 'SIGKILL', pause: 'SIGTERM' };
const MOMENT_KINDS = ['step', 'save', 'evaluation', 'export', 'log', 'file'];

/** Runs the job once. It is interrupted at the `amount`th moment of that kind or, from outside, after `amount` ms. */
async function attempt(job, { modelDir, table }, { kind, amount }) {
  const args = ['--import', beside('moments.mjs'), ...job.command(modelDir, table)];
  const env = { ...process.env, CRASH_AT: `${kind} ${amount}`, CRASH_FOLDER: modelDir };
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'pipe', 'pipe'] });
  const tally = {};
  const stepTimes = [];
  let timer;
  createInterface(child.stdio[3]).on('line', (line) => {
    for (const label of line.split(' ')) tally[label] = (tally[label] ?? 0) + 1;
    if (!line.startsWith('step')) return;
    stepTimes.push(performance.now());
    if (kind in SIGNAL_OF) timer ??= setTimeout(() => child.kill(SIGNAL_OF[kind]), amount);
  });
  const [stdout, stderr, [status, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  clearTimeout(timer);
  // A script ends with the error, and the command line with the signal's status.
  const wasPaused = status === 143 || stderr.includes('InterruptedError');
  if (!signal && status !== 0 && !wasPaused) throw new Error(`The job in ${modelDir} failed:\n${stderr}`);
  const trainingMs = stepTimes.at(-1) - stepTimes[0];
  return { hasFinished: status === 0, stdout, tally: { ...tally, timer: trainingMs, pause: trainingMs } };
}

async function outcomeWithResult({ modelDir }, stdout) {
  const { resumedFrom: _step, ...result } = JSON.parse(stdout.replaceAll(modelDir, ''));
  return { result, ...(await outcomeOf(modelDir)) };
}

const NO_INTERRUPTION = { kind: 'none', amount: 0 };

/** Also gives `tally`: how many moments of each kind the job has, and for how long it trains. */
export async function runUnbroken(job, paths) {
  const { stdout, tally } = await attempt(job, paths, NO_INTERRUPTION);
  return { outcome: await outcomeWithResult(paths, stdout), tally };
}

/**
 * One interruption before the first step, one of each kind along the way in a random order, and two after the last
 * step.
 */
function planInterruptions(tally, seed) {
  const kinds = [...MOMENT_KINDS, ...Object.keys(SIGNAL_OF)].filter((kind) => tally[kind] > 2);
  const interruption = (kind, most) =>
    fc.record({ kind: fc.constant(kind), amount: fc.integer({ min: 1, max: Math.ceil(most) }) });
  const plans = fc
    .shuffledSubarray(kinds, { minLength: kinds.length })
    .chain((order) =>
      fc.tuple(
        interruption('start', tally.start),
        ...order.map((kind) => interruption(kind, tally[kind] / kinds.length)),
        interruption('end', tally.end / 2),
        interruption('end', tally.end),
      ),
    );
  return fc.sample(plans, { seed, numRuns: 1, unbiased: true })[0];
}

const hasReturned = async ({ modelDir }) => (await readRunLog(modelDir)).outcome?.status === 'finished';

/**
 * Restarts the job after each interruption in the seed's plan. Returns the interruptions that happened, and the outcome
 * to compare.
 */
export async function runBroken(job, paths, unbroken, seed) {
  const landed = [];
  for (const interruption of [...planInterruptions(unbroken.tally, seed), NO_INTERRUPTION]) {
    const { hasFinished, stdout } = await attempt(job, paths, interruption);
    if (hasFinished) return { landed, actual: await outcomeWithResult(paths, stdout), expected: unbroken.outcome };
    landed.push(interruption);
    if (job.isRelative && (await hasReturned(paths))) {
      const { result: _neverPrinted, ...expected } = unbroken.outcome;
      return { landed, actual: await outcomeOf(paths.modelDir), expected };
    }
  }
  throw new Error(`The job in ${paths.modelDir} was stopped by something else.`);
}
