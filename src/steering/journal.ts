// `commands.json`: the commands that a resume or a replay must repeat. It is a stored format, so it has a version.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { DataLossError, UnsupportedVersionError } from '../runtime/errors.js';

export const JOURNAL_FILE = 'commands.json';
const VERSION = 1;

const step = v.pipe(v.number(), v.safeInteger());

const journalSchema = v.object({
  version: v.literal(VERSION),
  /** Those that change training, in order of step. */
  commands: v.array(
    v.variant('action', [
      v.object({ step, action: v.literal('rate'), value: v.pipe(v.number(), v.gtValue(0)) }),
      v.object({ step, action: v.literal('stop') }),
    ]),
  ),
  watched: v.array(v.string()),
});

const newerSchema = v.object({ version: v.pipe(v.number(), v.gtValue(VERSION)) });

export type Journal = Omit<v.InferOutput<typeof journalSchema>, 'version'>;

/** A command that changes training, with the step after which it took effect. */
export type RecordedCommand = Journal['commands'][number];

export const EMPTY_JOURNAL: Journal = { commands: [], watched: [] };

export async function readJournal(modelDir: string): Promise<Journal> {
  const path = files.join(modelDir, JOURNAL_FILE);
  if (!(await files.kindOf(path))) return EMPTY_JOURNAL;
  const json = v.safeParse(v.pipe(v.string(), v.trim(), v.parseJson()), await files.readText(path));
  if (v.is(newerSchema, json.output)) {
    throw new UnsupportedVersionError(
      `${path} has format version ${json.output.version}, and this hookstep reads up to ${VERSION}. Upgrade hookstep.`,
    );
  }
  const parsed = json.success ? v.safeParse(journalSchema, json.output) : json;
  if (!parsed.success) {
    throw new DataLossError(
      `${path} is damaged (${parsed.issues[0].message}), so the run cannot repeat the commands that it was given. ` +
        'Repair the file, or delete it to go on without them.',
    );
  }
  const { commands, watched } = parsed.output as Journal;
  return { commands: commands.toSorted((a, b) => a.step - b.step), watched };
}

/** Resolves once the file is on disk. */
export function writeJournal(modelDir: string, journal: Journal): Promise<void> {
  const text = JSON.stringify({ version: VERSION, ...journal }, undefined, 2);
  return files.write(files.join(modelDir, JOURNAL_FILE), `${text}\n`);
}
