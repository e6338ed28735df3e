// The built engine in processes of its own, under the limits that servers put on them.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const JOB = fileURLToPath(new URL('job.mjs', import.meta.url));

/** Rejects unless the job exits with status 0. `before` is a shell command. */
async function runJob({ before = 'true', flags = [], ending = 'return', delayMs = 0 }) {
  const command = [process.execPath, ...flags, JOB, ending, String(delayMs)];
  const { stdout, stderr } = await promisify(execFile)('bash', ['-c', `${before} && exec "$@"`, '-', ...command]);
  return { ...JSON.parse(stdout), stderr };
}

const QUIET_SUCCESS = { result: 128, stderr: '' };

test('200 processes that end while their workers are starting all exit cleanly', async () => {
  // A worker takes some tens of milliseconds to start, and loads koffi at the end of them.
  for (let job = 0; job < 200; job++) {
    const ending = ['exit', 'return', 'dispose'][job % 3];
    expect(await runJob({ ending, delayMs: job % 70 })).toMatchObject(QUIET_SUCCESS);
  }
});

test('without native addons it silently runs as WebAssembly', async () => {
  const reason = expect.stringMatching(/koffi|no machine code/);
  expect(await runJob({ flags: ['--no-addons'] })).toMatchObject({ ...QUIET_SUCCESS, target: 'wasm', reason });
});

test('it runs in 16 GB of address space', async () => {
  expect(await runJob({ before: 'ulimit -v 16000000' })).toMatchObject(QUIET_SUCCESS);
});

test('in 8 GB of address space it says what to do, and that works', async () => {
  const before = 'ulimit -v 8000000';
  await expect(runJob({ before })).rejects.toThrow(/ResourceExhaustedError.*ulimit -v.*--disable-wasm-trap-handler/);
  expect(await runJob({ before, flags: ['--disable-wasm-trap-handler'] })).toMatchObject({ result: 128 });
});
