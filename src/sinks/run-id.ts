import { hasFiles, readOrCreateFile } from '#platform/sinks/log-files';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';

const RUN_ID_FILE = 'run-id';

/**
 * The id of the run in a model folder, or without a folder a new one. It is kept beside the checkpoints and not in them,
 * so that two runs of one job still save the same bytes.
 */
export function runIdOf(modelDir: string | undefined): string {
  const fresh = Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join('');
  if (modelDir === undefined || !hasFiles) return fresh;
  try {
    return /\w+/.exec(readOrCreateFile(`${modelDir}/${RUN_ID_FILE}`, `${fresh}\n`))?.[0] ?? fresh;
  } catch (error) {
    log.debug(`The run's id is not kept: ${messageOf(error)}`);
    return fresh;
  }
}
