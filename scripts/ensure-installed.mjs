// Lets `npm start` and `npm test` be the first command run in a fresh clone.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync(new URL('../node_modules/.package-lock.json', import.meta.url))) {
  execSync('npm ci --include=dev --no-audit --no-fund', { stdio: 'inherit' });
}
