// The hooks that every front end puts around its own and the user's.
import { hasFiles } from '#platform/sinks/log-files';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { CheckpointSaverHook, type CheckpointSaverHookOptions } from '../hooks/checkpoint-saver-hook.js';
import { PauseOnSignalHook } from '../hooks/pause-on-signal-hook.js';
import { warnOfDivergence } from '../hooks/reporting/divergence.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import type { Coordinator, Hook } from '../session/hook.js';
import { SteeringHook, type SteeringOptions } from '../steering/steering-hook.js';

/** A kill loses no more training than this, unless the user has chosen another period. */
export const DEFAULT_SAVE_SECS = 600;

/** How the default saver saves, and where. */
export type Saving = CheckpointSaverHookOptions;

export interface Defaults {
  readonly saving: Saving | undefined;
  /** False in a cluster's other processes, which pause on a signal too, but do not save. */
  readonly isChief?: boolean | undefined;
  /** Left out if one of the hooks handles divergence. */
  readonly guard?: Hook | undefined;
  readonly sinkHook?: Hook | undefined;
  /** The steering commands that this run supports, beyond those that every run does. */
  readonly steering?: Pick<SteeringOptions, 'evaluate' | 'hasPeers'> | undefined;
}

/** Used when no other hook handles divergence, as in a `fit` without a folder. */
export const WARN_OF_DIVERGENCE: Hook = {
  name: 'DivergenceWarning',
  handlesDivergence: false,
  onDivergence({ writer }, diagnosis) {
    const outcome =
      'Training goes on regardless, and may spoil the weights. A NanTensorHook or a DivergenceHook prevents that.';
    warnOfDivergence(writer, diagnosis, { action: 'continue', outcome });
    return 'continue';
  },
};

export const savesIn = ({ savesTo }: Hook, folder: string): boolean =>
  savesTo !== undefined && resolveOutputPath(savesTo) === resolveOutputPath(folder);

/**
 * The guard comes first, so that no other hook sees a diverged step. The saver follows every other hook, so that a
 * checkpoint holds all that its step caused, and the user's own saver for the folder takes its place.
 */
export function withDefaultHooks(hooks: readonly Hook[], defaults: Defaults): Hook[] {
  const { saving, isChief = true, guard, sinkHook, steering } = defaults;
  const own = saving && hooks.find((hook) => savesIn(hook, saving.checkpointDir));
  if (own && saving.listeners?.length) {
    throw new InvalidArgumentError('Your CheckpointSaverHook saves this run, so give it the "savingListeners".');
  }
  const saver = saving && isChief && (own ?? new CheckpointSaverHook(saving));
  const pauser = saving && new PauseOnSignalHook();
  const all = [
    pauser?.opener,
    !hooks.some(({ handlesDivergence }) => handlesDivergence) && guard,
    ...hooks.filter((hook) => hook !== own && (isChief || hook.savesTo === undefined)),
    saver,
    saver && hasFiles && new SteeringHook({ ...steering, saver, modelDir: resolveOutputPath(saving.checkpointDir) }),
    sinkHook,
    // It closes last, since its `close` is where a call that a signal paused rejects.
    pauser,
  ];
  return all.filter((hook): hook is Hook => Boolean(hook));
}

/** The hook that enforces `steps` and `maxSteps`. `fit` stops itself at the end of its last epoch. */
export function stepLimit(lastStep: number): Hook {
  const check = (globalStep: number, { requestStop }: Coordinator): void => {
    if (globalStep >= lastStep) requestStop({ kind: 'maxSteps', message: `reached step ${lastStep}` });
  };
  return {
    name: 'StepLimit',
    afterCreateSession: ({ globalStep }, coordinator) => check(globalStep, coordinator),
    afterRun: (context) => check(context.globalStep, context),
  };
}
