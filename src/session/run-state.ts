// What a session keeps in a checkpoint beside the variables.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { DataLossError } from '../runtime/errors.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { StopReason } from './hook.js';
import { stateKey } from './state-keys.js';

export type InputState = { readonly fingerprint?: string | undefined; readonly position?: SavedState };

export type RunState = {
  readonly seed?: number | undefined;
  /** False while the call that wrote it was still running, or paused. */
  readonly finished: boolean;
  readonly stopReason?: { readonly kind: StopReason['kind']; readonly message: string } | undefined;
  readonly input?: InputState | undefined;
  /** By the hook's name and its place among those of that name: `StopAtStepHook#0`. */
  readonly hooks: Readonly<Record<string, SavedState>>;
  readonly hookVariables: readonly string[];
};

const runState = v.object({
  seed: v.optional(v.number()),
  finished: v.optional(v.boolean(), true),
  stopReason: v.optional(
    v.object({ kind: v.picklist(['maxSteps', 'endOfInput', 'hook', 'signal']), message: v.string() }),
  ),
  input: v.optional(v.object({ fingerprint: v.optional(v.string()), position: v.optional(v.unknown()) })),
  hooks: v.optional(v.record(v.string(), v.unknown()), {}),
  hookVariables: v.optional(v.array(v.string()), []),
});

export function runStateOf(checkpoint: Checkpoint): RunState {
  const parsed = v.safeParse(runState, checkpoint.state);
  if (parsed.success) return parsed.output as RunState;
  throw new DataLossError(
    `${describeCheckpoint(checkpoint)} holds state that no session wrote: ${v.summarize(parsed.issues)}`,
  );
}

/** What the first hook of that name saved. */
export function hookStateOf<State extends SavedState>(checkpoint: Checkpoint, name: string): State | undefined {
  return runStateOf(checkpoint).hooks[stateKey(name)] as State | undefined;
}

/** How a message about it starts. */
export function describeCheckpoint({ path, globalStep }: Checkpoint): string {
  return `The checkpoint ${path ?? `of step ${globalStep}`}`;
}
