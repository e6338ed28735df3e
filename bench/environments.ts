// What the contenders need beside Node. The Python peers are installed on demand from conda-forge.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

const PACKAGES = {
  estimator: ['python=3.11', 'tensorflow=2.15.0=cpu*', 'keras=2.15.0'],
  keras: ['tensorflow=2.19.1=cpu*', 'keras>=3.10'],
  torch: ['pytorch=*=cpu_mkl*', 'numpy'],
  jax: ['jaxlib=*=cpu*', 'jax'],
};

export type Framework = keyof typeof PACKAGES;

/** Points the `native` engine to the library that `test/services/install.sh libtensorflow` installs, if it is there. */
export function nativeVariables(): Record<string, string> {
  const folder = resolve('.envs/libtensorflow/lib');
  if (process.env.HOOKSTEP_LIBTENSORFLOW || !existsSync(folder)) return {};
  return { HOOKSTEP_LIBTENSORFLOW: `${folder}/libtensorflow.so`, LD_PRELOAD: `${folder}/libstdc++.so.6` };
}

/** The path of a Python that has the framework. */
export function pythonWith(framework: Framework): string {
  const prefix = resolve('.envs', framework);
  const python = resolve(prefix, 'bin/python');
  if (existsSync(python)) return python;
  console.error(`Installing ${PACKAGES[framework].join(' ')} into ${prefix}.`);
  try {
    const options = ['--yes', '--quiet', '--prefix', prefix, '--channel', 'conda-forge'];
    execFileSync('micromamba', ['create', ...options, ...PACKAGES[framework]], { stdio: ['ignore', 2, 2] });
  } catch (cause) {
    throw new Error(`Could not install ${framework}. The Python peers need micromamba on the PATH.`, { cause });
  }
  return python;
}
