import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from './processes.js';

/** Type-checks modules, by file name, as a user's strict project would. Gives the compiler's complaints. */
export function typeErrors(modules) {
  // Inside the project, where `hookstep` resolves by the package's own name.
  const parent = join(projectRoot, 'runs');
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, 'types-'));
  try {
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
    const compiler = join(projectRoot, 'node_modules/typescript/bin/tsc');
    const { stdout, stderr } = spawnSync(process.execPath, [compiler], { cwd: folder, encoding: 'utf8' });
    return (stdout + stderr).trim();
  } finally {
    rmSync(folder, { recursive: true });
  }
}
