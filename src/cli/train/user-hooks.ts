import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { EstimatorHooks } from '../../index.js';
import { UsageError } from '../exit-status.js';

/** Loads the module of `--hooks`. The session checks each hook when it is attached. */
export async function loadHooks(path: string | undefined): Promise<EstimatorHooks> {
  if (path === undefined) return [];
  if (!existsSync(path)) throw new UsageError(`--hooks ${path}: there is no such file.`);
  const { default: hooks } = await import(pathToFileURL(path).href).catch((cause: Error) => {
    throw new UsageError(`--hooks ${path} cannot be loaded: ${cause.message}`, { cause });
  });
  if (Array.isArray(hooks)) return hooks;
  throw new UsageError(`--hooks ${path} must export a list of hooks: export default [{ afterRun() { ... } }].`);
}
