// The run log's format: a JSON text sequence (RFC 7464) whose records carry a checksum. docs/logging.md describes it.
// Each record begins with a separator, so one that a kill cut short cannot spoil what is appended after it.
import crc32 from 'crc-32';
import * as v from 'valibot';

export const RUN_LOG_FILE = 'run-log.json-seq';
export const RUN_LOG_VERSION = 1;
export const SEPARATOR = '\x1e';

const step = v.pipe(v.number(), v.safeInteger());
const number = v.union([v.number(), v.pipe(v.picklist(['NaN', 'Infinity', '-Infinity']), v.transform(Number))]);
const numbers = v.record(v.string(), number);

const record = <const Type extends string, Entries extends v.ObjectEntries>(type: Type, entries: Entries) =>
  v.object({ type: v.literal(type), time: v.number(), ...entries });

export const recordSchema = v.variant('type', [
  record('scalars', { step, evaluation: v.optional(v.string()), values: numbers }),
  record('open', {
    version: v.literal(RUN_LOG_VERSION),
    mode: v.picklist(['train', 'eval', 'predict']),
    step,
    restoredFrom: v.optional(v.string()),
    process: v.optional(v.object({ host: v.string(), pid: v.number() })),
  }),
  record('params', { values: v.record(v.string(), v.union([v.string(), v.number(), v.boolean()])) }),
  record('evaluation', {
    step,
    name: v.string(),
    metrics: numbers,
    directions: v.optional(v.record(v.string(), v.picklist(['increase', 'decrease']))),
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
