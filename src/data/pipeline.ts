// A source, with what a resumed run must know about it: whether it is the same source, and whether it will repeat
// exactly.
import type { ArrayTable } from './array-table.js';
import type { InputOutline } from './batch.js';
import { digestOfText } from './fingerprint.js';
import type { Source } from './source.js';
import { mapped } from './stages/transform.js';

/** The private key under which a `Dataset` keeps its pipeline. */
export const PIPELINE = Symbol('pipeline');

export interface Pipeline {
  readonly source: Source<unknown>;
  /** If there is a table, the source's elements are row indices into it. */
  readonly table?: ArrayTable | undefined;
  /**
   * The stages with their settings: `fromArrays.shuffle(0).batch(32)`. A saved position is valid only for the same
   * outline.
   */
  readonly outline: string;
  /** Identifies the data and the user's functions. It may read all the data, so it is called only when needed. */
  contents(): string | undefined;
  /** Identifies all of the source's data, without the functions. Absent for an iterable with no id. */
  readonly origin?: (() => string) | undefined;
  /** The stages of `outline`, one by one. */
  readonly stages?: readonly string[] | undefined;
  /** The code of each `map` and `filter` since the source or its id. */
  readonly functions?: readonly string[] | undefined;
  readonly readsOnce?: boolean | undefined;
  readonly shardCount?: number | undefined;
  readonly inexactBecause?: string | undefined;
  /** How many of its stages are a user's `map`. */
  readonly mapCount?: number | undefined;
  /**
   * Present while the elements come from a file, in its order. It is `'varying'` when a stage may keep
   * other elements on each pass.
   */
  readonly fileOrder?: 'fixed' | 'varying' | undefined;
}

/** The elements as users see them. */
export function elementsOf({ source, table }: Pipeline): Source<unknown> {
  return table ? mapped(source as Source<number>, table.row) : source;
}

export function outlineOf({ origin, stages = [], functions = [] }: Pipeline): InputOutline {
  // Reading ahead changes no batch, and a cluster may be resumed with another number of workers.
  const named = stages
    .filter((stage) => !/^(prefetch|shard\(\d+,0\))$/.test(stage))
    .map((stage) => stage.replace(/^shard\(\d+,/, 'shard(n,').replace(/,(undefined|false)\)$/, ')'));
  // Before batching or repeating, `take` and `skip` hold rows out. Later they only limit the run.
  const firstLate = named.findIndex((stage) => /^(batch|bucket|repeat)/.test(stage));
  const onRows = firstLate < 0 ? named : named.slice(0, firstLate);
  const selecting = onRows.slice(0, onRows.findLastIndex((stage) => /^(take|skip)/.test(stage)) + 1);
  let contents: string | undefined;
  return {
    contents: origin && (() => (contents ??= origin())),
    selection: selecting.filter((stage) => /^(take|skip|shuffle)/.test(stage)).join('.') || 'all',
    stages: named.join('.') || 'none',
    functions: functions.length === 0 ? 'none' : `#${digestOfText(functions.join('\n'))}`,
  };
}
