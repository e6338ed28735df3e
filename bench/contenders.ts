// Who is measured. Each run is a process of its own, in plain Node or Python, so that its memory is its own too.
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { HookSet } from './contenders/estimator.js';
import type { Measurement } from './contenders/stopwatch.js';
import { type Framework, nativeVariables, pythonWith } from './environments.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

type Command = readonly [program: string, ...arguments: string[]];

export interface Contender {
  readonly label: string;
  readonly variables?: Record<string, string>;
  command(workload: WorkloadName): Command;
}

/** A measurement, or why there is none. */
export type Outcome = Measurement | 'fails' | 'too slow';

export const TIME_LIMIT_SECS = 45;

/** bench/tsconfig.json says where the scripts are compiled to. */
const script = (name: string, ...rest: string[]): Command => [
  process.execPath,
  `.envs/bench/bench/contenders/${name}.js`,
  ...rest,
];

const node = (label: string, name: string, choice: string, ...rest: string[]): Contender => ({
  label,
  command: (workload) => script(name, choice, workload, ...rest),
});

const python = (label: string, framework: Framework): Contender => ({
  label,
  command: (workload) => [
    pythonWith(framework),
    'bench/contenders/python.py',
    framework,
    JSON.stringify(WORKLOADS[workload]),
  ],
});

export const NODE_CONTENDERS = {
  wasm: node('hookstep `Estimator`, `wasm`', 'estimator', 'wasm'),
  fit: node('hookstep `fit`, `wasm`', 'fit', 'wasm'),
  native: { ...node('hookstep `Estimator`, `native`', 'estimator', 'native'), variables: nativeVariables() },
  'tfjs-cpu': node('TF.js `fit`, cpu', 'tfjs', 'cpu'),
  'tfjs-wasm': node('TF.js `fit`, wasm', 'tfjs', 'wasm'),
};

export const PYTHON_CONTENDERS = {
  'tf-estimator': python('`tf.estimator` 2.15', 'estimator'),
  keras: python('Keras 3 `fit`', 'keras'),
  torch: python('PyTorch, eager', 'torch'),
  jax: python('JAX, `jit`', 'jax'),
};

export const CONTENDERS = { ...NODE_CONTENDERS, ...PYTHON_CONTENDERS };

export type ContenderName = keyof typeof CONTENDERS;

export const withHooks = (hooks: HookSet): Contender => node(`hooks: ${hooks}`, 'estimator', 'wasm', hooks);

/** The last line that the command prints. Its temporary files go with it. */
async function lastLineOf([program, ...rest]: Command, variables: Contender['variables'] = {}): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'hookstep-bench-'));
  try {
    const options = { timeout: 1000 * TIME_LIMIT_SECS, killSignal: 'SIGKILL', maxBuffer: 2 ** 28 } as const;
    const { stdout } = await promisify(execFile)(program, rest, {
      ...options,
      env: { ...process.env, ...variables, TMPDIR: folder },
    });
    return stdout.trim().split('\n').at(-1)!;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export async function measure(contender: Contender, workload: WorkloadName): Promise<Outcome> {
  const command = contender.command(workload);
  try {
    const measurement = JSON.parse(await lastLineOf(command, contender.variables)) as Measurement;
    console.error(`${workload}, ${contender.label}: ${measurement.stepsPerSecond.toFixed(1)} steps a second`);
    return measurement;
  } catch (error) {
    const { killed, stderr } = error as { killed?: boolean; stderr?: string };
    const reason = killed ? `no result in ${TIME_LIMIT_SECS} s` : (stderr?.match(/^\w*Error.*/m)?.[0] ?? error);
    console.error(`${workload}, ${contender.label}: ${reason}`);
    return killed ? 'too slow' : 'fails';
  }
}

/** The GFLOP/s of all cores at once. */
export async function measurePeak(): Promise<number> {
  const lines = await Promise.all(Array.from({ length: availableParallelism() }, () => lastLineOf(script('peak'))));
  return lines.reduce((sum, line) => sum + Number(line), 0);
}
