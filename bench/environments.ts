// What the contenders need beside Node. The Python peers are installed on demand from conda-forge.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';

// The same folder as for test/services/install.sh.
const ENVIRONMENTS = process.env.HOOKSTEP_ENVS ?? '.envs';

const PACKAGES = {
  estimator: ['python=3.11', 'tensorflow=2.15.0=cpu*', 'keras=2.15.0'],
  keras: ['tensorflow=2.19.1=cpu*', 'keras>=3.10'],
  torch: ['pytorch=*=cpu_mkl*', 'numpy'],
  jax: ['jaxlib=*=cpu*', 'jax'],
};

export type Framework = keyof typeof PACKAGES;

/** Points the `native` engine to the library that `test/services/install.sh libtensorflow` installs, if it is there. */
export function nativeVariables(): Record<string, string> {
  const folder = resolve(ENVIRONMENTS, 'libtensorflow/lib');
  if (process.env.HOOKSTEP_LIBTENSORFLOW || !existsSync(folder)) return {};
  return { HOOKSTEP_LIBTENSORFLOW: `${folder}/libtensorflow.so`, LD_PRELOAD: `${folder}/libstdc++.so.6` };
}

function install(prefix: string, packages: readonly string[]): void {
  console.error(`Installing ${packages.join(' ')} into ${prefix}.`);
  rmSync(prefix, { recursive: true, force: true });
  const options = ['--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  try {
    execFileSync('micromamba', ['create', ...options, ...packages], { stdio: ['ignore', 2, 2] });
  } catch (cause) {
    throw new Error(`Could not install ${packages.join(' ')}. It takes micromamba, on the PATH.`, { cause });
  }
}

/** The path of a Python that has the framework. */
export function pythonWith(framework: Framework): string {
  const prefix = resolve(ENVIRONMENTS, framework);
  // This file is written last, so an install that was interrupted, or that has other versions, is repeated.
  const record = resolve(prefix, '.specs');
  const specs = PACKAGES[framework].join(' ');
  if (!existsSync(record) || readFileSync(record, 'utf8') !== specs) {
    install(prefix, PACKAGES[framework]);
    writeFileSync(record, specs);
  }
  return resolve(prefix, 'bin/python');
}
