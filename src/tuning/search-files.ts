// What a search keeps in its folder beside the trials' own runs: `search.json`, and a `trial.json` for each trial.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { DataLossError, messageOf, UnsupportedVersionError } from '../runtime/errors.js';

const VERSION = 1;

export const SEARCH_FILE = 'search.json';
export const TRIAL_FILE = 'trial.json';

export const trialFolder = (dir: string, index: number): string =>
  files.join(dir, `trial-${String(index).padStart(2, '0')}`);

/** The settings that must stay the same for a search to resume, each as text. */
export const searchSchema = v.object({ settings: v.record(v.string(), v.string()) });

export const trialSchema = v.object({
  status: v.picklist(['unfinished', 'finished', 'lost']),
  steps: v.number(),
  stoppedEarly: v.boolean(),
  evaluations: v.array(v.object({ step: v.number(), score: v.number() })),
});

export type TrialRecord = v.InferOutput<typeof trialSchema>;

export function writeRecord(path: string, record: object): Promise<void> {
  return files.write(path, `${JSON.stringify({ version: VERSION, ...record })}\n`);
}

/** Returns `undefined` if there is no such file. */
export async function readRecord<Stored>(path: string, schema: v.GenericSchema<Stored>): Promise<Stored | undefined> {
  if (!(await files.kindOf(path))) return undefined;
  const text = await files.readText(path);
  try {
    const stored = v.parse(v.looseObject({ version: v.number() }), JSON.parse(text));
    if (stored.version <= VERSION) return v.parse(schema, stored);
  } catch (cause) {
    throw new DataLossError(`${path} is damaged (${messageOf(cause)}). Remove its folder to do that work again.`, {
      cause,
    });
  }
  throw new UnsupportedVersionError(`${path} was written by a newer hookstep. Upgrade to go on with this search.`);
}
