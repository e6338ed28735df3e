import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from './processes.js';

/** Runs tsc and returns its diagnostics. Throws if it ends without a verdict, as when it is killed or crashes. */
export function runCompiler(args, options) {
  const compiler = join(projectRoot, 'node_modules/typescript/bin/tsc');
  const result = spawnSync(process.execPath, [compiler, '--pretty', 'false', ...args], {
    encoding: 'utf8',
    ...options,
  });
  const output = `${result.stdout ?? ''}${result.stderr ?? ''}`.trim();
  if (result.status === 0 || (result.status !== null && /error TS\d+/.test(output))) return output;
  const ending = result.signal ?? result.error?.code ?? `status ${result.status}`;
  throw new Error(`The compiler died with ${ending}.\n${output}`);
}

/** Gives `body` a new folder inside the project, where packages resolve, and `hookstep` does by its own name. */
export function inProjectFolder(body) {
  const parent = join(projectRoot, 'runs');
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, 'types-'));
  try {
    return body(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Type-checks modules, by file name, as a user's strict project would. Returns the compiler's errors. */
export function typeErrors(modules) {
  return inProjectFolder((folder) => {
    for (const [name, source] of Object.entries(modules)) writeFileSync(join(folder, name), source);
    const compilerOptions = {
      noEmit: true,
      declaration: false,
      rootDir: '../..',
      moduleDetection: 'force',
      noImplicitOverride: false,
    };
    const config = { extends: '../../tsconfig.json', compilerOptions, include: ['.'] };
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
    return runCompiler([], { cwd: folder });
  });
}
