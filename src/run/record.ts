// What each checkpoint says about its run: the identity of the current phase, and a short entry for each earlier one.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { anyState, type SavedState } from '../runtime/saved-state.js';
import type { Stop } from '../session/ending.js';
import { hookStateOf, StopReasonSchema } from '../session/saved-session.js';
import { type Identity, IdentitySchema } from './identity.js';

/** The record is saved as the state of a hook with this name. */
export const RECORD_HOOK = 'Run';

const FRONT_ENDS = ['fit', 'train', 'trainAndEvaluate', 'command'] as const;

export type FrontEnd = (typeof FRONT_ENDS)[number];

/** How far a call trains. `fit` counts in epochs, and the others in steps. */
const LimitSchema = v.object({
  /** `initialEpoch`, or else 0. */
  from: v.number(),
  /** `Infinity` without a limit. */
  to: v.number(),
  /** Present if `to` was worked out from a number of steps to add. */
  steps: v.optional(v.number()),
});

export type Limit = v.InferOutput<typeof LimitSchema>;

/** A phase is a series of calls that train with one identity. This is all that is kept of one that has ended. */
export interface EarlierPhase {
  readonly key: string;
  /** The limit of its last call. */
  readonly limit: Limit;
  /** Where it ended, in the limit's unit and as a global step. */
  readonly progress: number;
  readonly globalStep: number;
  /** What its front end needs to give the same result again. */
  readonly result: SavedState;
  /** Absent if it reached its limit, or was abandoned before it finished. */
  readonly stop: Stop | undefined;
  readonly firstBatches: readonly string[] | undefined;
}

/** A loop may make thousands of phases, so each is stored as a list, whose last part is mostly absent. */
const StoredPhaseSchema = v.pipe(
  v.tuple([
    v.string(),
    v.number(),
    v.number(),
    v.number(),
    v.number(),
    anyState,
    v.optional(
      v.object({
        steps: v.optional(v.number()),
        stop: v.optional(v.object({ reason: StopReasonSchema, by: v.array(v.string()) })),
        firstBatches: v.optional(v.array(v.string())),
      }),
      {},
    ),
  ]),
  v.transform(
    ([key, from, to, progress, globalStep, result, { steps, stop, firstBatches }]): EarlierPhase => ({
      key,
      limit: { from, to, steps },
      progress,
      globalStep,
      result,
      stop,
      firstBatches,
    }),
  ),
);

function toStoredPhase({ key, limit, progress, globalStep, result, stop, firstBatches }: EarlierPhase): SavedState {
  const rare = Object.entries({ steps: limit.steps, stop, firstBatches }).filter(([, value]) => value !== undefined);
  const always = [key, limit.from, limit.to, progress, globalStep, result ?? null];
  return rare.length === 0 ? always : [...always, Object.fromEntries(rare) as SavedState];
}

const RecordSchema = v.object({
  identity: IdentitySchema,
  /** The digest of the last call's own identity. `identity` also has the evaluations of the calls before it. */
  key: v.string(),
  frontEnd: v.picklist(FRONT_ENDS),
  limit: LimitSchema,
  earlier: v.array(StoredPhaseSchema),
});

export interface RunRecord {
  readonly identity: Identity;
  readonly key: string;
  readonly frontEnd: FrontEnd;
  readonly limit: Limit;
  readonly earlier: readonly EarlierPhase[];
}

/** Returns `undefined` for a checkpoint from 0.1.0 or from a manually created session. */
export function runRecordOf(checkpoint: Checkpoint): RunRecord | undefined {
  return hookStateOf(checkpoint, RECORD_HOOK, RecordSchema);
}

export function toStoredRecord(record: RunRecord): object {
  return { ...record, earlier: record.earlier.map(toStoredPhase) };
}
