// A source, with what a resumed run must know about it: whether it is the same one, and whether it can be trusted to be.
import type { ArrayTable } from './array-table.js';
import type { Source } from './source.js';
import { mapped } from './stages/transform.js';

/** The key under which a `Dataset` keeps its pipeline, out of its users' way. */
export const PIPELINE = Symbol('pipeline');

export interface Pipeline {
  readonly source: Source<unknown>;
  /** While this is present, the source's elements are numbers of its rows. */
  readonly table?: ArrayTable | undefined;
  /** The stages with their settings: `fromArrays.shuffle(0).batch(32)`. A position means nothing under another. */
  readonly outline: string;
  /** Stands for the data and the user's functions. It may read all the data, so it is asked for only when needed. */
  contents(): string | undefined;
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
