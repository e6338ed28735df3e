// Compiles src/ into dist/, and copies what the compiler leaves behind: the dashboard's page and style.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execSync('tsc', { stdio: 'inherit' });
cpSync('src', 'dist', { recursive: true, filter: (path) => !/\.tsx?$/.test(path) });
chmodSync('dist/cli/main.js', 0o755);
