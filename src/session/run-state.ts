// What a session keeps in a checkpoint beside the variables, and whether a checkpoint fits a model.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointMismatchError, DataLossError } from '../runtime/errors.js';
import type { SavedState } from '../runtime/saved-state.js';
import { formatType, sameType } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import type { StopReason } from './hook.js';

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
  throw new DataLossError(`${describe(checkpoint)} holds state that no session wrote: ${v.summarize(parsed.issues)}`);
}

/**
 * Refuses a checkpoint that lacks one of `needed` or has it in another shape. With `known`, also one that has a
 * variable outside it.
 */
export function checkFit(checkpoint: Checkpoint, needed: readonly VariableInfo[], known?: ReadonlySet<string>): void {
  const missing = needed.map(({ name }) => name).filter((name) => !checkpoint.variables.has(name));
  const extra = [...checkpoint.variables.keys()].filter((name) => known && !known.has(name));
  const reshaped = needed.flatMap((variable) => {
    const saved = checkpoint.variables.get(variable.name);
    if (!saved || sameType(saved, variable)) return [];
    return `"${variable.name}" (${formatType(saved)} in the checkpoint, ${formatType(variable)} in the model)`;
  });
  const faults = [
    missing.length > 0 && `Missing from the checkpoint: ${listNames(missing)}.`,
    extra.length > 0 && `Extra in the checkpoint: ${listNames(extra)}.`,
    reshaped.length > 0 && `Reshaped: ${reshaped.join(', ')}.`,
  ].filter(Boolean);
  if (faults.length === 0) return;
  throw new CheckpointMismatchError(
    `${describe(checkpoint)} does not fit the model. ${faults.join(' ')} ` +
      'Use the model and optimizer that wrote it, or train in a new folder and warm-start from this one.',
  );
}

function describe({ path, globalStep }: Checkpoint): string {
  return `The checkpoint ${path ?? `of step ${globalStep}`}`;
}
