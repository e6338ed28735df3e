// Finds and starts the outside programs that install.sh installs. A missing one is a failure, never a skip.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { onTestFinished, vi } from 'vitest';
import { projectRoot } from '../support/processes.js';

/** A path within one of the environments that install.sh makes: `installed('mlflow', 'bin/mlflow')`. */
export function installed(environment, path) {
  const file = join(process.env.HOOKSTEP_ENVS ?? join(projectRoot, '.envs'), environment, path);
  if (!existsSync(file)) throw new Error(`${file} is missing. Run test/services/install.sh ${environment}.`);
  return file;
}

export function onPath(program) {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, program));
  const file = candidates.find((candidate) => existsSync(candidate));
  if (!file) throw new Error(`${program} is not on the PATH. Run test/services/install.sh.`);
  return file;
}

/** Starts a server and waits until `probe` stops throwing. Gives a function that stops it, with any children. */
export async function startServer(command, args, { probe, cwd, env }) {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env }, detached: true });
  const closed = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => {
      output += text;
    });
  }
  const stop = async () => {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL');
    await closed;
  };
  try {
    await vi.waitFor(() => child.exitCode !== null || probe(), { timeout: 170_000, interval: 250 });
    if (child.exitCode !== null) throw new Error(`It exited with status ${child.exitCode}.`);
  } catch (cause) {
    await stop();
    throw new Error(`${command} did not start:\n${output}`, { cause });
  }
  return stop;
}

/** Debian's Chromium, until the end of the test. It resolves no name but localhost, so it stays on this machine. */
export async function launchChromium(args = []) {
  const browser = await chromium.launch({
    executablePath: onPath('chromium'),
    args: ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1', ...args],
  });
  onTestFinished(() => browser.close());
  return browser;
}
