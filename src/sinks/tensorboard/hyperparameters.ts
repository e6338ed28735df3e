// TensorBoard shows the first hyperparameters that it reads for a run, and ignores later ones. So the current ones are
// kept in a file of their own that sorts first, and that file is replaced when they change.
import { replaceFileNow } from '#platform/sinks/log-files';
import type { ParamValue } from '../writer.js';
import {
  EVENT,
  HPARAMS,
  hyperparameterEntry,
  hyperparametersValue,
  METADATA,
  PLUGIN_DATA,
  SUMMARY,
  summaryRecord,
  VALUE,
  versionRecord,
} from './events.js';
import { eventsIn, textAt, valuesAt } from './stored-events.js';

const FILE_NAME = 'events.out.tfevents.0000000000.hparams';

const TO_CONTENT = [EVENT.summary, SUMMARY.value, VALUE.metadata, METADATA.pluginData, PLUGIN_DATA.content];

/** Adds `params` to those that the folder has, and returns the record that holds them all. */
export function storeHyperparameters(folder: string, params: Readonly<Record<string, ParamValue>>): Uint8Array {
  const path = `${folder}/${FILE_NAME}`;
  const kept = eventsIn(path)
    .flatMap((event) => valuesAt<Uint8Array>(event, ...TO_CONTENT, HPARAMS.sessionStartInfo, HPARAMS.entry))
    .filter((entry) => !Object.hasOwn(params, textAt(entry, HPARAMS.key)));
  const entries = [...kept, ...Object.entries(params).map(([key, value]) => hyperparameterEntry(key, value))];
  const record = summaryRecord({ step: 0, values: [hyperparametersValue(entries)] });
  replaceFileNow(path, [versionRecord(), record]);
  return record;
}
