// The identity of a `hookstep train` run, in terms of its flags and columns. The run module compares it with the
// folder's.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { type Change, type Checkpoint, CheckpointFolder } from '../../index.js';
import type { OwnIdentity } from '../../run/call.js';
import type { Identity } from '../../run/identity.js';
import { countOf, type Examples, type StoredColumn } from '../examples.js';
import type { TrainFlags } from '../flags.js';
import { counted, someOf } from '../output.js';
import { type Feature, type Label, taskOf } from '../recipe.js';
import type { Prepared } from './prepare.js';
import { defaultFraction } from './split.js';

const ColumnSchema = v.object({ name: v.string(), key: v.string(), training: v.string(), heldOut: v.string() });

const SummarySchema = v.object({
  /** Each flag with its value, whether that was given or is a default. */
  flags: v.array(v.tuple([v.string(), v.string()])),
  rowCount: v.number(),
  /** The label, and then each feature. The digests cover parsed values, so the table's format may change. */
  columns: v.tupleWithRest([ColumnSchema], ColumnSchema),
});

type Summary = v.InferOutput<typeof SummarySchema>;

/** The checkpoints of release 0.1.0 hold the summary itself. */
const FirstFormatSchema = v.object({ hooks: v.object({ 'RunIdentityHook#0': SummarySchema }) });

const FRONT_END = 'the front end';
const ROW_COUNT = 'the number of rows';
const COLUMN = 'column ';
const MODEL_FLAGS = ['--task', '--model', '--hidden'];
const DATA_FLAGS = ['--eval-data', '--eval-fraction'];

const digestOf = ({ values, categories = [] }: StoredColumn): string =>
  createHash('sha256').update(values).update(JSON.stringify(categories)).digest('hex').slice(0, 16);

function summaryOf({ recipe, settings, training, heldOut, rowCount }: Prepared, flags: TrainFlags): Summary {
  const { label, features, model } = recipe;
  const network = model.kind === 'linear' ? {} : { '--hidden': model.hidden, '--dropout': model.dropout };
  const values = {
    '--task': taskOf(label),
    '--model': model.kind,
    ...network,
    '--learning-rate': model.learningRate,
    '--batch-size': settings.batchSize,
    '--seed': flags.seed,
    ...(label.kind === 'categorical' && label.positive !== undefined && { '--positive': label.positive }),
    ...(flags.evalData
      ? { '--eval-data': 'a file' }
      : { '--eval-fraction': flags.evalFraction ?? defaultFraction(countOf(training) + countOf(heldOut)) }),
  };
  const columnOf = ({ name, key }: Feature | Label, from: (examples: Examples) => StoredColumn) => ({
    name,
    key,
    training: digestOf(from(training)),
    heldOut: digestOf(from(heldOut)),
  });
  return {
    flags: Object.entries(values).map(([flag, value]) => [flag, String(value)]),
    rowCount,
    columns: [
      columnOf(label, ({ labels }) => labels),
      ...features.map((feature) => columnOf(feature, (examples) => examples.features[feature.name]!)),
    ],
  };
}

function identityOf({ flags, rowCount, columns }: Summary): Identity {
  const given = (isWanted: (flag: string) => boolean) => Object.fromEntries(flags.filter(([flag]) => isWanted(flag)));
  const ofColumns = (value: (column: Summary['columns'][number]) => string) =>
    Object.fromEntries(columns.map((column) => [COLUMN + column.key, `#${value(column)}`]));
  const hasEvalFile = flags.some(([flag]) => flag === '--eval-data');
  return {
    model: {
      [FRONT_END]: 'hookstep train',
      '--label': JSON.stringify(columns[0].key),
      ...given((flag) => MODEL_FLAGS.includes(flag)),
      ...ofColumns(() => 'used'),
    },
    data: {
      facts: {
        [ROW_COUNT]: counted(rowCount),
        ...given((flag) => flag === '--eval-fraction'),
        '--eval-data': hasEvalFile ? 'given' : 'not given',
        ...ofColumns(({ training, heldOut }) => (hasEvalFile ? training : training + heldOut)),
      },
    },
    evaluations: { eval: { facts: ofColumns(({ heldOut }) => heldOut) } },
    settings: given((flag) => !MODEL_FLAGS.includes(flag) && !DATA_FLAGS.includes(flag)),
  };
}

/** Reduces a list of changes to their causes. A new seed, for example, changes the split and so every column too. */
function causesAmong(changes: readonly Change[], { columns }: Summary): Change[] {
  const named = (wanted: string): Change | undefined => changes.find(({ name }) => name === wanted);
  const [frontEnd, label] = [named(FRONT_END), named('--label')];
  if (frontEnd) return [{ ...frontEnd, description: '"hookstep train" did not start it' }];
  if (label) return [label];
  const ofFlags = changes
    .filter(({ name }) => name.startsWith('--') && !(name === '--eval-fraction' && named('--eval-data')))
    .map(({ description }) => description);
  const general = changes.filter(({ name }) => name === ROW_COUNT);
  if (ofFlags.length > 0) general.push({ part: 'settings', name: 'flags', description: ofFlags.join('; ') });
  if (general.length > 0) return general;

  const names = new Map(columns.map(({ key, name }) => [key, name]));
  const keysIn = (wanted: Change['part']): string[] =>
    changes.filter(({ part }) => part === wanted).map(({ name }) => name.slice(COLUMN.length));
  const [usedOrNot, edited] = [keysIn('model'), keysIn('data')];
  const findings: [Change['part'], string, string[]][] = [
    ['model', 'by --ignore or the data, it would no longer use', usedOrNot.filter((key) => !names.has(key))],
    ['model', 'by --ignore or the data, it would now also use', usedOrNot.filter((key) => names.has(key))],
    ['data', 'the data has changed in', edited.filter((key) => !usedOrNot.includes(key))],
  ];
  const causes = findings
    .filter(([, , keys]) => keys.length > 0)
    .map(([part, finding, keys]) => ({
      part,
      name: 'columns',
      description: `${finding} ${someOf(keys.map((key) => names.get(key) ?? key))}`,
    }));
  return causes.length > 0 ? causes : [{ part: 'evaluation', name: 'eval', description: '--eval-data has changed' }];
}

export function runIdentityOf(prepared: Prepared, flags: TrainFlags): OwnIdentity {
  const summary = summaryOf(prepared, flags);
  const now = identityOf(summary);
  return {
    now,
    of({ state }) {
      const stored = v.safeParse(FirstFormatSchema, state);
      if (stored.success) return identityOf(stored.output.hooks['RunIdentityHook#0']);
      return { ...now, model: { [FRONT_END]: 'a program' } };
    },
    causesAmong: (changes) => causesAmong(changes, summary),
  };
}

/**
 * Loads the newest checkpoint under the folder's lock. So a second trainer is refused before it reads a large table,
 * and a damaged file can be set aside.
 */
export async function findCheckpoint(modelDir: string): Promise<Checkpoint | undefined> {
  const folder = new CheckpointFolder(modelDir);
  if ((await folder.steps()).length === 0) return undefined;
  // The tasks of a cluster share the folder, and the lock is their chief's.
  const lock = process.env.TF_CONFIG ? undefined : await folder.lock();
  try {
    return await folder.loadLatest();
  } finally {
    await lock?.release();
  }
}
