import { ProgressBarHook, setVerbosity } from 'hookstep';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { train } from '../sinks/training.js';
import { captureLogs } from '../support/logs.js';

afterEach(() => vi.unstubAllEnvs());

/** Four steps a second. */
function trainWithBar({ steps, hooks = [] }) {
  let secs = 0;
  const tick = {
    beforeRun() {
      secs += 0.25;
    },
  };
  return train({
    steps,
    hooks: [tick, new ProgressBarHook({ lastStep: steps }), ...hooks],
    clock: { now: () => secs },
  });
}

/** Stands in for both output streams. `screen()` gives the lines that a person would see. */
function fakeOutput({ isTTY, columns = 80 }) {
  vi.stubEnv('TERM', 'xterm').stubEnv('NO_COLOR', '');
  const output = { raw: '' };
  const write = (text) => {
    output.raw += text;
    return true;
  };
  for (const stream of [process.stdout, process.stderr]) {
    const before = { isTTY: stream.isTTY, columns: stream.columns, write: stream.write };
    Object.assign(stream, { isTTY, columns, write });
    onTestFinished(() => void Object.assign(stream, before));
  }
  const visible = (line) =>
    line
      .split('\r\x1b[2K')
      .at(-1)
      .split('\x1b')
      .map((part) => part.replace(/^\[\??\d+[a-z]/, ''))
      .join('');
  return Object.assign(output, { write, screen: () => output.raw.split('\n').map(visible) });
}

test('without a terminal it logs a plain line now and then', async () => {
  const [logs, output] = [captureLogs(), fakeOutput({ isTTY: false })];
  await trainWithBar({ steps: 30 });
  expect(logs.info).toEqual([
    'step 20/30, 4.0 steps/s, 2.5s left, loss 190',
    'step 30/30, 4.0 steps/s, took 7.5s, loss 290',
  ]);
  expect(output.raw).toBe('');
});

test('on a terminal, what others print goes above the bar', async () => {
  const output = fakeOutput({ isTTY: true });
  const screens = [];
  const afterRun = ({ globalStep }) => {
    if (globalStep === 2) process.stdout.write('a whole line\n');
    if (globalStep === 3) process.stderr.write('half a line, ');
    if (globalStep === 4) process.stderr.write('and the rest\n');
    screens.push(output.screen());
  };
  await trainWithBar({ steps: 6, hooks: [{ afterRun }] });
  expect(screens[1]).toEqual(['a whole line', 'step 2/6 ━━━━─────────  0.5s  loss 10']);
  expect(output.screen()).toEqual([
    'a whole line',
    'half a line, and the rest',
    'step 6/6 ━━━━━━━━━━━━━  4.0 steps/s  took 1.5s  loss 50',
    '',
  ]);
  expect(output.raw).toContain('\x1b[36m');
  expect(process.stdout.write).toBe(output.write);
});

test('the estimates exclude the time that the first step takes to compile', async () => {
  const output = fakeOutput({ isTTY: true });
  const lines = [];
  let secs = 0;
  const tick = {
    beforeRun({ globalStep }) {
      secs += globalStep === 0 ? 3 : 0.25;
    },
  };
  const look = { afterRun: () => lines.push(output.screen()[0]) };
  await train({ steps: 4, hooks: [tick, new ProgressBarHook({ lastStep: 10 }), look], clock: { now: () => secs } });
  expect([lines[1], lines[3]]).toEqual([
    'step 2/10 ━━───────────  3.3s  loss 10',
    'step 4/10 ━━━━━────────  4.0 steps/s  1.5s left  loss 30',
  ]);
});

test('it obeys NO_COLOR, and fits a narrow terminal', async () => {
  const output = fakeOutput({ isTTY: true, columns: 36 });
  vi.stubEnv('NO_COLOR', '1');
  await trainWithBar({ steps: 2 });
  expect(output.raw).not.toMatch(/\[\d+m/);
  expect(output.screen()).toEqual(['step 2/2 ━━━━━━━━━━  4.0 steps/s', '']);
});

test('it is silent when info messages are turned off', async () => {
  const output = fakeOutput({ isTTY: true });
  setVerbosity('warn');
  await trainWithBar({ steps: 2 });
  expect(output.raw).toBe('');
});
