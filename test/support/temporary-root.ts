import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Gives the whole test run one temporary folder, so that it leaves nothing behind: an estimator keeps what it makes. */
export default function setup() {
  const root = mkdtempSync(join(tmpdir(), 'hookstep-'));
  process.env.TMPDIR = root;
  return () => rmSync(root, { recursive: true, force: true, maxRetries: 3 });
}
