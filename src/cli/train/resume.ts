// A run goes on only with the data and the model that it began with. Each checkpoint says what those were.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { type Checkpoint, CheckpointFolder, type Hook } from '../../index.js';
import { countOf, type Examples, type StoredColumn } from '../examples.js';
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { counted, quoted, shellWord, someOf } from '../output.js';
import { type Feature, type Label, taskOf } from '../recipe.js';
import type { Prepared } from './prepare.js';
import { defaultFraction } from './split.js';

const HOOK_NAME = 'RunIdentityHook';

const ColumnSchema = v.object({ name: v.string(), key: v.string(), training: v.string(), heldOut: v.string() });

const IdentitySchema = v.object({
  /** Each flag with its value, whether that was given or is a default. */
  flags: v.array(v.tuple([v.string(), v.string()])),
  rowCount: v.number(),
  /** The label, and then each feature. Digests are of values, so a table may be saved again in another form. */
  columns: v.tupleWithRest([ColumnSchema], ColumnSchema),
});

export type Identity = v.InferOutput<typeof IdentitySchema>;

const digestOf = ({ values, categories = [] }: StoredColumn): string =>
  createHash('sha256').update(values).update(JSON.stringify(categories)).digest('hex').slice(0, 16);

export function identityOf({ recipe, settings, training, heldOut, rowCount }: Prepared, flags: TrainFlags): Identity {
  const { label, features, model } = recipe;
  const network = model.kind === 'linear' ? {} : { '--hidden': model.hidden, '--dropout': model.dropout };
  const values = {
    '--task': taskOf(label),
    '--model': model.kind,
    ...network,
    '--learning-rate': model.learningRate,
    '--batch-size': settings.batchSize,
    '--seed': flags.seed,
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

export const identityHook = (identity: Identity): Hook => ({
  name: HOOK_NAME,
  saveState: () => identity,
  restoreState() {},
});

/** Under the lock, a second trainer is refused before it reads a large table, and a damaged file is set aside. */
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

export function checkResumable(checkpoint: Checkpoint, now: Identity, modelDir: string): void {
  const stored = v.safeParse(v.object({ hooks: v.object({ [`${HOOK_NAME}#0`]: IdentitySchema }) }), checkpoint.state);
  const changes = stored.success
    ? changesBetween(Object.values(stored.output.hooks)[0]!, now)
    : ['"hookstep train" did not start it'];
  if (changes.length === 0) return;
  throw new UsageError(
    `The run in ${modelDir} cannot be resumed: ${changes.join('; ')}. ` +
      `Go on with its own data and flags, or start afresh with another --model-dir, or remove ${shellWord(modelDir)}.`,
  );
}

/** Only causes: another seed, say, also moves the rows between training and evaluation. */
function changesBetween(before: Identity, now: Identity): string[] {
  const [[labelBefore], [labelNow]] = [before.columns, now.columns];
  if (labelBefore.key !== labelNow.key) {
    return [`--label was ${quoted(labelBefore.name)} and is now ${quoted(labelNow.name)}`];
  }
  const flagChanges = changedFlags(new Map(before.flags), new Map(now.flags));
  if (before.rowCount !== now.rowCount) {
    return [`the data had ${counted(before.rowCount, 'row')} and now has ${counted(now.rowCount)}`, ...flagChanges];
  }
  return flagChanges.length > 0 ? flagChanges : changedColumns(before, now);
}

function changedFlags(before: ReadonlyMap<string, string>, now: ReadonlyMap<string, string>): string[] {
  const changes = [...now]
    .filter(([flag, value]) => before.has(flag) && before.get(flag) !== value)
    .map(([flag, value]) => `${flag} was ${before.get(flag)} and is now ${value}`);
  if (before.has('--eval-data') === now.has('--eval-data')) return changes;
  return [...changes, `--eval-data was ${now.has('--eval-data') ? 'not given, and now is' : 'given, and now is not'}`];
}

function changedColumns(before: Identity, now: Identity): string[] {
  const earlier = new Map(before.columns.map((column) => [column.key, column]));
  const keysNow = new Set(now.columns.map(({ key }) => key));
  const differing = (part: 'training' | 'heldOut') =>
    now.columns.filter((column) => (earlier.get(column.key) ?? column)[part] !== column[part]);
  const changed = now.flags.some(([flag]) => flag === '--eval-data')
    ? differing('training')
    : [...new Set([...differing('training'), ...differing('heldOut')])];
  const findings = {
    'by --ignore or the data, the model would no longer use': before.columns.filter(({ key }) => !keysNow.has(key)),
    'by --ignore or the data, the model would now also use': now.columns.filter(({ key }) => !earlier.has(key)),
    'the data has changed in': changed,
    '--eval-data has changed in': changed.length > 0 ? [] : differing('heldOut'),
  };
  return Object.entries(findings)
    .filter(([, columns]) => columns.length > 0)
    .map(([finding, columns]) => `${finding} ${someOf(columns.map(({ name }) => name))}`);
}
