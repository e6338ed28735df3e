// Who is measured, and one measurement of one of them.
import { availableParallelism } from 'node:os';
import type { Measurement } from './contenders/stopwatch.js';
import { type Framework, nativeVariables, pythonWith } from './environments.js';
import { type Command, nodeCommand, outputOf, TIME_LIMIT_SECS } from './processes.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

export interface Contender {
  readonly label: string;
  readonly variables?: Record<string, string>;
  command(workload: WorkloadName): Command;
}

/** A measurement, or why there is none. */
export type Outcome = Measurement | 'fails' | 'too slow';

const node = (label: string, script: string, choice: string): Contender => ({
  label,
  command: (workload) => nodeCommand(`contenders/${script}`, choice, workload),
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

const PYTHON_CONTENDERS = {
  'tf-estimator': python('`tf.estimator` 2.15', 'estimator'),
  keras: python('Keras 3 `fit`', 'keras'),
  torch: python('PyTorch, eager', 'torch'),
  jax: python('JAX, `jit`', 'jax'),
};

export const CONTENDERS = { ...NODE_CONTENDERS, ...PYTHON_CONTENDERS };

export type ContenderName = keyof typeof CONTENDERS;

export async function measure(contender: Contender, workload: WorkloadName): Promise<Outcome> {
  const command = contender.command(workload);
  try {
    const lines = (await outputOf(command, contender.variables)).split('\n');
    const measurement = JSON.parse(lines.at(-1)!) as Measurement;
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
  const cores = Array.from({ length: availableParallelism() }, () => outputOf(nodeCommand('contenders/peak')));
  return (await Promise.all(cores)).reduce((sum, gigaflops) => sum + Number(gigaflops), 0);
}
