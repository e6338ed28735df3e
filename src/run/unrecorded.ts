// A checkpoint with no record of its run: one that 0.1.0 wrote, or a manually created session. It is compared on what
// it does hold, and the next save gives it a record.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Input } from '../data/batch.js';
import { jsonText, type SavedState } from '../runtime/saved-state.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Change } from '../session/hook.js';
import { hookStateOf, misfitsOf, sessionStateOf } from '../session/saved-session.js';
import { changedFacts } from './identity.js';
import type { Limit } from './record.js';

const StepLimitSchema = v.object({
  stoppingRule: jsonText(v.object({ numSteps: v.optional(v.number()) })),
  lastStep: v.optional(v.number()),
});

/**
 * The limit of the call that wrote the checkpoint, as far as the checkpoint shows. A finished call did not store its
 * target.
 */
export function unrecordedLimit(checkpoint: Checkpoint, now: Limit): Limit {
  const saved = hookStateOf(checkpoint, 'StepLimitHook', StepLimitSchema);
  const steps = saved?.stoppingRule.numSteps;
  return steps === undefined ? { ...now, steps } : { from: 0, to: saved?.lastStep ?? checkpoint.globalStep, steps };
}

export function unrecordedChanges(
  checkpoint: Checkpoint,
  now: { readonly input: Input; readonly seed: number; readonly variables: readonly VariableInfo[] },
): Change[] {
  const { seed = now.seed, input } = sessionStateOf(checkpoint);
  const fingerprints = [input?.fingerprint, now.input.fingerprint];
  const changes = changedFacts('settings', { seed: String(seed) }, { seed: String(now.seed) });
  if (fingerprints.every(Boolean) && fingerprints[0] !== fingerprints[1]) {
    changes.push({ part: 'data', name: 'input', description: 'its rows or its stages have changed' });
  }
  const slots = now.variables.filter(({ role }) => role === 'optimizer');
  if (misfitsOf(checkpoint, slots).length > 0) {
    changes.push({ part: 'settings', name: 'optimizer', description: 'the optimizer has other slots' });
  }
  return changes;
}

/** hookstep's own early stoppers noted in their state that they had stopped. */
function hasJudged(state: SavedState): boolean {
  if (typeof state !== 'object' || state === null || ArrayBuffer.isView(state)) return false;
  const { hasStopped, stoppedEpoch } = state as { hasStopped?: unknown; stoppedEpoch?: unknown };
  return hasStopped === true || Number(stoppedEpoch) > 0 || Object.values(state).some(hasJudged);
}

/**
 * 0.1.0 did not record who asked for a stop. A built-in stopper judges again when it is restored, so its stop need not
 * be kept. Any other stop is assumed to come from the user's hooks and callbacks that the call has now.
 */
export function unrecordedAskers(checkpoint: Checkpoint, present: readonly string[]): readonly string[] {
  const { stopReason, hooks } = sessionStateOf(checkpoint);
  return stopReason?.kind === 'hook' && !hasJudged(hooks) ? present : [];
}
