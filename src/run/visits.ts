// What this process remembers of each model object's last call on each folder. A model that wrote the folder's newest
// checkpoint continues in its current state, and no model is silently rolled back to older weights.
import { ownValue } from '../runtime/records.js';
import type { Change } from '../session/hook.js';
import type { ModelState } from './call.js';
import { changesBetween, type Identity } from './identity.js';
import type { Facts } from './known-data.js';

export interface Visit {
  /** The folder's stamp after the call, if the model was left at the newest checkpoint. */
  readonly stamp: string | undefined;
  /** Whether the model has taken a step in this folder, in that call or an earlier one. */
  readonly tookSteps: boolean;
  /** The identity at the start of the call (`declared`), and after its hooks and callbacks changed it (`observed`). */
  readonly declared: Identity;
  readonly observed: Identity;
  readonly state: ModelState | undefined;
}

const visits = new WeakMap<object, Map<string, Visit>>();

export function lastVisit(owner: object, modelDir: string): Visit | undefined {
  return visits.get(owner)?.get(modelDir);
}

export function recordVisit(owner: object, modelDir: string, visit: Visit): void {
  visits.set(owner, (visits.get(owner) ?? new Map<string, Visit>()).set(modelDir, visit));
}

/** Returns `now` with the changes that the last call's hooks made reverted to the values that the user declared. */
export function withoutHooksChanges(now: Identity, { declared, observed }: Visit): Identity {
  const undone = (part: 'model' | 'settings'): Facts => {
    const names = new Set([...Object.keys(now[part]), ...Object.keys(declared[part])]);
    const entries = [...names].map((name) => {
      const value = ownValue(now[part], name);
      return [name, value === ownValue(observed[part], name) ? ownValue(declared[part], name) : value];
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  };
  const isUnedited = now.computation?.description.digest === observed.computation?.description.digest;
  const computation = isUnedited ? declared.computation : now.computation;
  return { ...now, computation, model: undone('model'), settings: undone('settings') };
}

/** The settings that the user has edited since the call ended, even if only back to their first values. */
export function editsSince({ observed }: Visit, now: Identity): Change[] {
  return changesBetween(observed, now).filter(({ part }) => part === 'settings');
}

/** What has been done to the model since the call ended. */
export function treatmentSince(
  visit: Visit | undefined,
  now: ModelState | undefined,
): Partial<Record<'isTrainedElsewhere' | 'hasNewWeights' | 'hasNewStates' | 'isRecompiled', boolean>> {
  const before = visit?.state;
  if (!before || !now) return {};
  return {
    isTrainedElsewhere: now.steps !== (now.optimizer === before.optimizer ? before.steps : 0),
    hasNewWeights: now.weights !== before.weights,
    hasNewStates: now.states !== before.states,
    isRecompiled: now.compilation !== before.compilation,
  };
}
