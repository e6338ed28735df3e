// The run log's format: a JSON text sequence (RFC 7464) whose records carry a checksum. docs/logging.md describes it.
// Each record begins with a separator, so one that a kill cut short cannot spoil what is appended after it.
import crc32 from 'crc-32';
import * as v from 'valibot';
import { is, type Rule } from '../../runtime/options.js';
import { mapValues } from '../../runtime/records.js';
import { EVENT_LEVELS, type RunEvent } from '../event.js';
import type { ParamValue } from '../writer.js';

export const RUN_LOG_FILE = 'run-log.json-seq';
export const RUN_LOG_VERSION = 1;
/** The subfolder that holds logged images. Each file is named by the digest of its bytes. */
export const IMAGE_FOLDER = 'images';
export const SEPARATOR = '\x1e';

/** Valibot's own `record` would drop a user's name that is also JavaScript's, such as `prototype`. */
const byName = <Item>(item: Rule) => v.custom<Record<string, Item>>(is.recordOf(item).accepts);

const isSpelledNumber = is.oneOf('NaN', 'Infinity', '-Infinity');
const isStoredNumber = is.either(is.anyNumber, isSpelledNumber);

const step = v.pipe(v.number(), v.safeInteger());
const number = v.pipe(v.custom<number>(isStoredNumber.accepts), v.transform(Number));
const numbers = v.pipe(
  byName<number>(isStoredNumber),
  // Nearly all of a long log passes through here, and nearly none of it needs the copy.
  v.transform((values) => (Object.values(values).some(isSpelledNumber.accepts) ? mapValues(values, Number) : values)),
);

const mediaSchema = v.variant('kind', [
  v.object({
    kind: v.literal('histogram'),
    min: v.number(),
    max: v.number(),
    mean: number,
    /** Of buckets of equal width, from `min` to `max`. */
    counts: v.pipe(v.array(v.number()), v.nonEmpty()),
  }),
  v.object({
    kind: v.literal('image'),
    /** One for each image of a batch. */
    files: v.array(v.pipe(v.string(), v.regex(/^[0-9a-f]+\.png$/))),
    width: v.number(),
    height: v.number(),
  }),
  v.object({ kind: v.literal('text'), text: v.string() }),
]);

/** What a histogram, an image or a text was at one step. */
export type Media = v.InferOutput<typeof mediaSchema>;

const record = <const Type extends string, Entries extends v.ObjectEntries>(type: Type, entries: Entries) =>
  v.object({ type: v.literal(type), time: v.number(), ...entries });

export const recordSchema = v.variant('type', [
  record('scalars', { step, evaluation: v.optional(v.string()), values: numbers }),
  record('open', {
    version: v.literal(RUN_LOG_VERSION),
    mode: v.picklist(['train', 'eval', 'predict']),
    step,
    restoredFrom: v.optional(v.string()),
    process: v.optional(
      v.object({ host: v.string(), pid: v.number(), start: v.optional(v.string()), scope: v.optional(v.string()) }),
    ),
  }),
  record('params', { values: byName<ParamValue>(is.either(is.string, is.number, is.boolean)) }),
  record('evaluation', {
    step,
    name: v.string(),
    metrics: numbers,
    directions: v.optional(byName<'increase' | 'decrease'>(is.oneOf('increase', 'decrease'))),
    isOnDemand: v.optional(v.boolean()),
  }),
  record('media', { step, tag: v.string(), content: mediaSchema }),
  record('event', {
    step,
    kind: v.string(),
    message: v.string(),
    name: v.optional(v.string()),
    level: v.optional(v.picklist(EVENT_LEVELS)),
    details: v.optional(v.custom<RunEvent['details']>(is.object.accepts)),
  }),
  record('checkpoint', { step, path: v.string() }),
  record('export', { step, name: v.string(), path: v.string() }),
  record('vitals', { step, stepsPerSec: number, memoryBytes: v.optional(v.number()), msPerStep: numbers }),
  record('close', {
    step: v.optional(step),
    status: v.picklist(['finished', 'paused', 'failed']),
    message: v.string(),
  }),
]);

/** What a later hookstep may add within this version. */
export const unknownRecordSchema = v.object({
  type: v.pipe(v.string(), v.notValues(recordSchema.options.map(({ entries }) => entries.type.literal))),
});

export const newerOpeningSchema = v.object({
  type: v.literal('open'),
  version: v.pipe(v.number(), v.gtValue(RUN_LOG_VERSION)),
});

export type RunRecord = v.InferOutput<typeof recordSchema>;

const checksumEnding = (body: string): string => `,"crc":"${(crc32.str(body) >>> 0).toString(16).padStart(8, '0')}"}`;

const ENDING_LENGTH = checksumEnding('').length;

const spellNonFinite = (_key: string, value: unknown): unknown =>
  typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;

export function encodeRecord(content: RunRecord): string {
  const body = JSON.stringify(content, spellNonFinite).slice(0, -1);
  return `${SEPARATOR}${body}${checksumEnding(body)}\n`;
}

/** Whether `json`, a record without its separator and line feed, is as it was written. */
export function isIntact(json: string): boolean {
  return json.endsWith(checksumEnding(json.slice(0, -ENDING_LENGTH)));
}
