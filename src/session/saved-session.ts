// What a session keeps in a checkpoint beside the variables, and whether a checkpoint fits a model.
// docs/checkpoints.md describes the format.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointMismatchError } from '../runtime/errors.js';
import { anyNumber, anyState, parseState, recordOf, type SavedState, tensorData } from '../runtime/saved-state.js';
import { formatType, sameType } from '../runtime/value.js';
import { isScheduleStart, type VariableInfo } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import { stateKey } from './hook-states.js';

export const StopReasonSchema = v.object({
  kind: v.picklist(['maxSteps', 'endOfInput', 'hook', 'signal']),
  message: v.string(),
});

export const DirectionSchema = v.picklist(['increase', 'decrease']);

/** Results of evaluations, oldest first, with the metrics' directions by the evaluation's name. */
export const EvaluationsSchema = v.object({
  history: v.array(v.object({ name: v.string(), globalStep: v.number(), metrics: recordOf(anyNumber) })),
  directions: recordOf(recordOf(DirectionSchema)),
});

/** The earlier values of what the end-of-call work changed. A later call that continues training restores them. */
const BeforeEndSchema = v.object({
  variables: recordOf(tensorData),
  hooks: recordOf(anyState),
  /** The names of the evaluations that the end added to the history. */
  evaluations: v.array(v.string()),
});

const SessionStateSchema = v.object({
  seed: v.optional(v.number()),
  /** False while the call that wrote it was running or paused. */
  finished: v.optional(v.boolean(), true),
  stopReason: v.optional(StopReasonSchema),
  /** The signatures of the hooks and callbacks that asked to stop. 0.1.0 did not record them. */
  stoppedBy: v.optional(v.array(v.string())),
  /** The reason that the first of them gave. */
  stopRequest: v.optional(v.string()),
  input: v.optional(v.object({ fingerprint: v.optional(v.string()), position: v.optional(anyState) })),
  hooks: v.optional(recordOf(anyState), {}),
  hookSignatures: v.optional(recordOf(v.string())),
  hookVariables: v.optional(v.array(v.string()), []),
  evaluations: v.optional(EvaluationsSchema),
  beforeEnd: v.optional(BeforeEndSchema),
});

export type SessionState = v.InferOutput<typeof SessionStateSchema>;
export type BeforeEnd = v.InferOutput<typeof BeforeEndSchema>;

export function sessionStateOf(checkpoint: Checkpoint): SessionState {
  const state = parseState('the session', SessionStateSchema, checkpoint.state);
  // In 0.1.0 the hook that scheduled the evaluations kept their history.
  const scheduler = state.hooks[stateKey('EvaluatorHook')];
  if (!state.evaluations && v.is(EvaluationsSchema, scheduler))
    state.evaluations = v.parse(EvaluationsSchema, scheduler);
  return state;
}

/** What the first hook of that name saved. A hook uses it to read its own state where there is no session. */
export function hookStateOf<Schema extends v.GenericSchema>(
  checkpoint: Checkpoint,
  name: string,
  schema: Schema,
): v.InferOutput<Schema> | undefined {
  const state: SavedState = sessionStateOf(checkpoint).hooks[stateKey(name)];
  return parseState(name, v.optional(schema), state);
}

/** Lists the variables of `needed` that the checkpoint lacks or has in another shape, and those outside `known`. */
export function misfitsOf(
  checkpoint: Checkpoint,
  needed: readonly VariableInfo[],
  isKnown: (variable: VariableInfo) => boolean = () => true,
): string[] {
  const namesOf = (variables: readonly VariableInfo[]): string[] =>
    variables.map(({ name }) => name).filter((name) => !isScheduleStart(name));
  const missing = namesOf(needed.filter(({ name }) => !checkpoint.variables.has(name)));
  const extra = namesOf([...checkpoint.variables.values()].filter((variable) => !isKnown(variable)));
  const reshaped = needed.flatMap((variable) => {
    const saved = checkpoint.variables.get(variable.name);
    if (!saved || sameType(saved, variable)) return [];
    return `"${variable.name}" (${formatType(saved)} in the checkpoint, ${formatType(variable)} in the model)`;
  });
  return [
    ...(missing.length > 0 ? [`Missing from the checkpoint: ${listNames(missing)}.`] : []),
    ...(extra.length > 0 ? [`Extra in the checkpoint: ${listNames(extra)}.`] : []),
    ...(reshaped.length > 0 ? [`Reshaped: ${reshaped.join(', ')}.`] : []),
  ];
}

/** Throws if {@link misfitsOf} finds any. */
export function checkFit(...args: Parameters<typeof misfitsOf>): void {
  const misfits = misfitsOf(...args);
  if (misfits.length === 0) return;
  const [{ path, globalStep }] = args;
  throw new CheckpointMismatchError(
    `The checkpoint ${path ?? `of step ${globalStep}`} does not fit the model. ${misfits.join(' ')} ` +
      'Use the model and optimizer that wrote it, or train in a new folder and warm-start from this one.',
  );
}
