// Starts the processes of a test job, and follows what they print.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, vi } from 'vitest';
import { projectRoot, sourceArguments } from '../support/processes.js';

const JOB = fileURLToPath(new URL('job.ts', import.meta.url));

/** Node on a TypeScript file, behind `prefix` if there is one. It is killed when the test ends. */
export function startNode(args, { prefix = [], env = {}, cwd = projectRoot } = {}) {
  const [command, ...rest] = [...prefix, process.execPath, ...sourceArguments, ...args];
  const child = spawn(command, rest, { cwd, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { lines: [], stderr: '' };
  createInterface({ input: child.stdout }).on('line', (line) => output.lines.push(line));
  child.stderr.on('data', (text) => {
    output.stderr += text;
  });
  const exited = new Promise((resolve) => child.on('close', (status, signal) => resolve(status ?? signal)));
  return { child, output, exited };
}

/** With no `tfConfig`, the job runs in this one process. */
export function startTask(options, tfConfig?, prefix?) {
  const { child, output, exited } = startNode([JOB, JSON.stringify(options)], {
    prefix,
    env: { TF_CONFIG: JSON.stringify(tfConfig ?? {}) },
  });
  const all = (name) => output.lines.map((line) => JSON.parse(line)).filter(({ event }) => event === name);
  const story = () =>
    [
      JSON.stringify(tfConfig?.task),
      ...output.lines.filter((line) => !line.includes('"step"')).slice(-12),
      output.stderr,
    ].join('\n');
  return {
    all,
    kill: (signal = 'SIGKILL') => child.kill(signal) && exited,
    /** Waits for an event, and fails at once if the process exits without it. */
    async until(name, accepts = (_event) => true) {
      const hasCome = () => all(name).some(accepts);
      await vi.waitUntil(() => hasCome() || child.stdout.closed, 120_000).catch(() => {});
      expect(hasCome(), story()).toBe(true);
    },
    /** Waits for the exit, checks its status, and gives the result or the failure. */
    async ends(status = 0) {
      expect(await exited, story()).toBe(status);
      return all(status === 0 ? 'result' : 'failure')[0];
    },
  };
}
