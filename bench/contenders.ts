// The contenders, and how to take one measurement of a contender.
import { availableParallelism } from 'node:os';
import type { Measurement } from './contenders/stopwatch.js';
import { type Framework, nativeVariables, pythonWith } from './environments.js';
import { type Command, nodeCommand, outputOf, TIME_LIMIT_SECS } from './processes.js';
import type { Workload } from './specs.js';

export interface Contender {
  readonly label: string;
  readonly variables?: Record<string, string>;
  command(workload: Workload): Command;
}

/** A measurement, or why there is none. */
export type Outcome = Measurement | 'fails' | 'too slow';

const node = (label: string, script: string, choice: string): Contender => ({
  label,
  command: (workload) => nodeCommand(`contenders/${script}`, choice, JSON.stringify(workload)),
});

const python = (label: string, framework: Framework): Contender => ({
  label,
  command: (workload) => [pythonWith(framework), 'bench/contenders/python.py', framework, JSON.stringify(workload)],
});

export const NODE_CONTENDERS = {
  cpu: node('hookstep', 'estimator', 'cpu'),
  fit: node('hookstep, through `fit`', 'fit', 'cpu'),
  avx2: { ...node('hookstep, held to AVX2', 'estimator', 'cpu'), variables: { HOOKSTEP_CPU_TARGET: 'avx2' } },
  wasm: node('hookstep, `wasm`', 'estimator', 'wasm'),
  native: { ...node('hookstep, `native`', 'estimator', 'native'), variables: nativeVariables() },
  'tfjs-cpu': node('TF.js `fit`, cpu', 'tfjs', 'cpu'),
  'tfjs-wasm': node('TF.js `fit`, wasm', 'tfjs', 'wasm'),
};

const PYTHON_CONTENDERS = {
  'tf-estimator': python('`tf.estimator` 2.15', 'estimator'),
  keras: python('Keras 3 `fit`', 'keras'),
  torch: python('PyTorch, eager', 'torch'),
  jax: python('JAX, `jit`', 'jax'),
};

export const CONTENDERS = { ...NODE_CONTENDERS, ...PYTHON_CONTENDERS };

export type ContenderName = keyof typeof CONTENDERS;

/** The contenders that are not hookstep. */
export const PEERS = ['tfjs-cpu', 'tfjs-wasm', ...Object.keys(PYTHON_CONTENDERS)] as readonly ContenderName[];

export async function measure(contender: Contender, name: string, workload: Workload): Promise<Outcome> {
  const command = contender.command(workload);
  try {
    const lines = (await outputOf(command, contender.variables)).split('\n');
    const measurement = JSON.parse(lines.at(-1)!) as Measurement;
    console.error(`${name}, ${contender.label}: ${measurement.stepsPerSecond.toFixed(1)} steps a second`);
    return measurement;
  } catch (error) {
    const { killed, stderr } = error as { killed?: boolean; stderr?: string };
    const reason = killed ? `no result in ${TIME_LIMIT_SECS} s` : (stderr?.match(/^\w*Error.*/m)?.[0] ?? error);
    console.error(`${name}, ${contender.label}: ${reason}`);
    return killed ? 'too slow' : 'fails';
  }
}

/** The GFLOP/s of all cores at once. Other work on the machine can only lower it, so the best of a few tries counts. */
export async function measurePeak(): Promise<number> {
  let best = 0;
  for (let tries = 0; tries < 3; tries++) {
    const cores = Array.from({ length: availableParallelism() }, () => outputOf(nodeCommand('contenders/peak')));
    best = Math.max(
      best,
      (await Promise.all(cores)).reduce((sum, gigaflops) => sum + Number(gigaflops), 0),
    );
  }
  return best;
}
