// Whether a checkpoint's variables are a model's.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointMismatchError } from '../runtime/errors.js';
import { formatType, sameType } from '../runtime/value.js';
import { isScheduleStart, type VariableInfo } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import { describeCheckpoint } from './run-state.js';

/**
 * Refuses a checkpoint that lacks one of `needed` or has it in another shape. With `known`, also one that has a
 * variable outside it.
 */
export function checkFit(checkpoint: Checkpoint, needed: readonly VariableInfo[], known?: ReadonlySet<string>): void {
  const missing = needed
    .map(({ name }) => name)
    .filter((name) => !checkpoint.variables.has(name) && !isScheduleStart(name));
  const extra = [...checkpoint.variables.keys()].filter((name) => known && !known.has(name) && !isScheduleStart(name));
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
    `${describeCheckpoint(checkpoint)} does not fit the model. ${faults.join(' ')} ` +
      'Use the model and optimizer that wrote it, or train in a new folder and warm-start from this one.',
  );
}
