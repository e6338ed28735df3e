import { files } from '#platform/checkpoint/files';
import { readTfConfig } from '../../cluster/tf-config.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import type { RunConfig } from '../run-config.js';

/** Takes TF_CONFIG's `model_dir`, if it has one. */
export function withSharedModelDir(config: RunConfig): RunConfig {
  const { modelDir } = readTfConfig();
  if (modelDir === undefined) return config;
  if (config.modelDir === undefined) return config.replace({ modelDir });
  if (files.resolve(config.modelDir) === files.resolve(modelDir)) return config;
  throw new InvalidArgumentError(
    `TF_CONFIG: "model_dir" is ${modelDir}, but the model folder is given as ${config.modelDir}. Make them the same.`,
  );
}
