// `hookstep board`: serves the dashboard until the process is stopped.
import { startBoard } from '../board/server.js';

export async function board(
  folders: readonly string[],
  options: { readonly port?: number | undefined },
): Promise<void> {
  const { url } = await startBoard(folders, options.port);
  console.log(`The dashboard is at ${url}`);
}
