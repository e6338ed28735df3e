import { readFileSync } from 'node:fs';
import { format } from 'node:util';
import { parse } from 'csv-parse/sync';
import { vi } from 'vitest';
import { runCommandLine } from '../../src/cli/program.js';

/** Runs the command in this process, which spares loading TF.js again. */
export async function hookstep(...args) {
  const output = { stdout: '', stderr: '' };
  const collect = (stream, text) => {
    output[stream] += text;
    return true;
  };
  const spies = [
    vi.spyOn(console, 'log').mockImplementation((...parts) => collect('stdout', `${format(...parts)}\n`)),
    vi.spyOn(console, 'error').mockImplementation((...parts) => collect('stderr', `${format(...parts)}\n`)),
    ...['stdout', 'stderr'].map((stream) =>
      vi.spyOn(process[stream], 'write').mockImplementation((text) => collect(stream, text)),
    ),
  ];
  try {
    return { status: await runCommandLine(args.map(String)), ...output };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

async function succeed(args) {
  const result = await hookstep(...args);
  if (result.status !== 0)
    throw new Error(`hookstep ${args.join(' ')} gave status ${result.status}:\n${result.stderr}`);
  return result;
}

/** The object that a command prints with --json, and what it said on the way. */
export async function hookstepJson(...args) {
  const { stdout, stderr } = await succeed([...args, '--json']);
  return { ...JSON.parse(stdout), stderr };
}

export async function predictions(...args) {
  return parse((await succeed(['predict', ...args])).stdout, { columns: true });
}

export const readCsv = (path) => parse(readFileSync(path), { columns: true });
