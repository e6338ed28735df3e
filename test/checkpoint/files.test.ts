import { promises, readdirSync, readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { files } from '../../src/checkpoint/files.node.js';
import { scratchFolder } from '../support/folders.js';

function failRenames(...codes) {
  const rename = vi.spyOn(promises, 'rename');
  for (const code of codes) rename.mockRejectedValueOnce(Object.assign(new Error(code), { code }));
  syncBuiltinESMExports();
  onTestFinished(() => {
    rename.mockRestore();
    syncBuiltinESMExports();
  });
  return rename;
}

test('a write is retried while a virus scanner holds its file open', async () => {
  const [path, rename] = [join(scratchFolder(), 'file'), failRenames('EPERM', 'EBUSY', 'EACCES')];
  await files.write(path, 'saved');
  expect([readFileSync(path, 'utf8'), rename.mock.calls.length]).toEqual(['saved', 4]);
});

test('any other failure to rename is reported at once, and leaves nothing behind', async () => {
  const [folder, rename] = [scratchFolder(), failRenames('EROFS')];
  await expect(files.write(join(folder, 'file'), 'saved')).rejects.toThrow('EROFS');
  expect([readdirSync(folder), rename.mock.calls.length]).toEqual([[], 1]);
});
