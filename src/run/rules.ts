// The rules for a call on a model folder that already holds a run. docs/resuming.md explains them.
import { RunMismatchError } from '../runtime/errors.js';
import { is, type Rule } from '../runtime/options.js';
import type { Change } from '../session/hook.js';
import type { FrontEnd } from './record.js';

/**
 * What to do when a call is incompatible with the run in its model folder: throw (`'refuse'`), train on from the
 * checkpoint anyway (`'continue'`), or move the old run aside and start again (`'restart'`).
 */
export type IfChanged = 'refuse' | 'continue' | 'restart';

export const isIfChanged: Rule = is.oneOf('refuse', 'continue', 'restart');

export interface Situation {
  readonly frontEnd: FrontEnd;
  /** False if the call's limit is reached, or an earlier stop still applies. */
  readonly hasSteps: boolean;
  readonly lastCallFinished: boolean;
  /** Whether the model object in this process is the one that the folder's newest checkpoint came from. */
  readonly isOwnModel: boolean;
}

const REFUSES: Readonly<Record<Change['part'], (situation: Situation) => boolean>> = {
  settings: ({ hasSteps }) => !hasSteps,
  // With no step to take, `trainAndEvaluate` scores the final weights again. `fit` has only its history to give.
  evaluation: ({ hasSteps, frontEnd }) => !hasSteps && frontEnd === 'fit',
  // As in TensorFlow, an Estimator may be trained on one input after another.
  data: ({ hasSteps, frontEnd, lastCallFinished }) => !hasSteps || frontEnd === 'fit' || !lastCallFinished,
  model: () => true,
};

/** Returns the changes for which the call is refused by default. */
export function refusedAmong(changes: readonly Change[], situation: Situation): Change[] {
  if (situation.frontEnd === 'command') return [...changes];
  if (situation.isOwnModel && situation.hasSteps) return [];
  return changes.filter(({ part }) => REFUSES[part](situation));
}

const MOST_CHANGES_LISTED = 6;

const SUBJECTS: Readonly<Record<Change['part'], (name: string) => string>> = {
  model: () => 'The model',
  data: () => 'The training data',
  evaluation: (name) => (name === 'eval' ? 'The evaluation data' : `The evaluation data "${name}"`),
  settings: () => 'The settings',
};

/** One indented line for each change. */
export function listChanges(changes: readonly Change[]): string {
  const lines = changes.map(({ part, name, description }) => `${SUBJECTS[part](name)}: ${description}`);
  const more = lines.length - MOST_CHANGES_LISTED;
  const shown = more > 1 ? [...lines.slice(0, MOST_CHANGES_LISTED), `And ${more} more`] : lines;
  return shown.map((line) => `\n  ${line.replace(/\.?$/, '.')}`).join('');
}

export function refusal(
  refused: readonly Change[],
  { frontEnd, hasSteps }: Situation,
  { modelDir, globalStep }: { readonly modelDir: string; readonly globalStep: number },
): RunMismatchError {
  const isCommand = frontEnd === 'command';
  const option = (value: IfChanged): string => (isCommand ? `--if-changed ${value}` : `ifChanged: '${value}'`);
  const { part } = refused[0]!;
  return new RunMismatchError(
    `${modelDir} holds a run at step ${globalStep} that is not the one that this call describes.` +
      `${listChanges(refused)}\n` +
      (hasSteps ? '' : 'The call has no step left to take, so it would only report the result of that run. ') +
      `Nothing has been changed. Use another ${isCommand ? '--model-dir' : 'folder'}, or ${option('restart')} to move ` +
      `the old run to previous/ and start afresh, or ${option('continue')} to go on from its weights and step.`,
    part === 'evaluation' ? 'data' : part,
  );
}
