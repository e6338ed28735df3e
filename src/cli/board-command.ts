// `hookstep board`: serves the dashboard until the process is stopped.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { startBoard } from '../board/server.js';
import { print } from './output.js';
import { untilStopped } from './stop-signal.js';

/** Returns the exit status. */
export function board(folders: readonly string[], flags: { readonly port?: number | undefined }): Promise<number> {
  return untilStopped(async (signal) => {
    const { url, close } = await startBoard(folders, flags.port);
    const missing = folders.filter((folder) => !existsSync(folder));
    const notes = missing.map((folder) => `\nThere is no folder ${folder} yet. Its runs will appear when they start.`);
    print(`The dashboard is at ${url}${notes.join('')}`);
    if (!signal.aborted) await once(signal, 'abort');
    await close();
  });
}
