// Each measurement runs in its own process, in plain Node or Python, so that its peak memory is measured separately.
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

export type Command = readonly [program: string, ...arguments: string[]];

export const TIME_LIMIT_SECS = 45;

/** The path to which bench/tsconfig.json compiles a script of this folder. */
export const compiledScript = (name: string): string => `runs/bench/bench/${name}.js`;

export const nodeCommand = (script: string, ...rest: string[]): Command => [
  process.execPath,
  compiledScript(script),
  ...rest,
];

/** Calls `body` with environment variables for child processes, whose temporary files are removed afterwards. */
export async function withTemporaryFolder<Result>(body: (env: NodeJS.ProcessEnv) => Promise<Result>): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), 'hookstep-bench-'));
  try {
    return await body({ ...process.env, TMPDIR: folder });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** What the command prints. Past the time limit it is killed, and the error has `killed`. */
export function outputOf([program, ...rest]: Command, variables: NodeJS.ProcessEnv = {}): Promise<string> {
  return withTemporaryFolder(async (env) => {
    const limits = { timeout: 1000 * TIME_LIMIT_SECS, killSignal: 'SIGKILL', maxBuffer: 2 ** 28 } as const;
    const { stdout } = await promisify(execFile)(program, rest, { ...limits, env: { ...env, ...variables } });
    return stdout.trim();
  });
}
