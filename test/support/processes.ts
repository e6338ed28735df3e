import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));

/** Node's arguments for running a TypeScript file against the sources. */
export const sourceArguments = ['--conditions=hookstep-source', '--import', import.meta.resolve('tsx')];

/** Environment variables that put a `HealthHook` into each of a script's training sessions, to see that it raises no alarm. */
export const WITH_HEALTH_HOOK = {
  NODE_OPTIONS: [...sourceArguments, '--import', import.meta.resolve('./with-health-hook.ts')].join(' '),
};

/** Starts a TypeScript file in a process of its own. `finished` gives its status and output. */
export function startScript(file, args = [], options = {}) {
  const child = spawn(process.execPath, [...sourceArguments, file, ...args], { cwd: projectRoot, ...options });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) {
    child[stream]?.setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  const finished = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (status, signal) => resolve({ status, signal, ...output }));
  });
  return { child, output, finished };
}

export const runScript = (file, args, options) => startScript(file, args, options).finished;
