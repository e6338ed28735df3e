// Turns the folder's newest checkpoint into the state that a call resumes from.
import { Checkpoint, type SavedVariable } from '../checkpoint/checkpoint.js';
import { sameType, Value } from '../runtime/value.js';
import { isScheduleStart, SCHEDULE_START, type VariableInfo } from '../runtime/variables.js';
import { beforeItsEnd } from '../session/before-end.js';
import type { Start } from '../session/raw-session.js';
import { checkFit, sessionStateOf } from '../session/saved-session.js';
import type { StepGraph } from '../session/step-graph.js';
import type { Workspace } from '../session/workspace.js';
import type { Trace } from '../trace/trace.js';
import { wasFlushed } from './flush.js';
import { isRateChange } from './identity.js';
import type { GoOn } from './verdict.js';

interface Target {
  readonly graph: StepGraph;
  readonly workspace: Workspace;
  readonly seed: number;
}

export function startFrom(newest: Checkpoint, verdict: GoOn, target: Target): Start {
  const { stop, changes, startsPhase, keepsEnd } = verdict;
  const rescored = changes.filter(({ part }) => part === 'evaluation').map(({ name }) => name);
  const keepsVariables = keepsEnd && (stop !== undefined || !wasFlushed(newest));
  // A call with no step to take keeps the hooks' final states, unless it has to evaluate the weights again.
  const from = stop && rescored.length === 0 ? newest : beforeItsEnd(newest, { keepsVariables });
  const { evaluations } = sessionStateOf(from);
  const history = evaluations?.history.filter(({ name }) => !rescored.includes(name));
  const state = { ...from.state, evaluations: evaluations && { ...evaluations, history } };
  if (!stop) Object.assign(state, { beforeEnd: undefined }, verdict.skipsAhead && { input: undefined });
  const variables = variablesFor(from, verdict, target);
  return { checkpoint: new Checkpoint({ ...from, variables, state }), stop: stop ?? null, changes, startsPhase };
}

/**
 * A value for each variable of the graph. The model's own must be in the checkpoint, but the optimizer is a setting: its
 * variables start afresh where the checkpoint has none that fit.
 */
export function variablesFor(
  checkpoint: Checkpoint,
  { changes, keepsOwn }: Pick<GoOn, 'changes' | 'keepsOwn'>,
  { graph, workspace, seed }: Target,
): SavedVariable[] {
  const { hookVariables } = sessionStateOf(checkpoint);
  // The checkpoint's edits may have given the step another optimizer, or more to train.
  const traces = [graph.first, graph.traced.trace(graph.firstSignature)];
  const used = workspace.variables
    .list()
    .filter(({ name, role }) => role !== 'step' && traces.some(({ variables }) => variables.has(name)));
  if (keepsOwn !== 'everything') {
    const isKnown = ({ name, role }: VariableInfo): boolean =>
      role !== 'model' || graph.first.variables.has(name) || hookVariables.includes(name);
    checkFit(
      checkpoint,
      used.filter(({ role }) => role === 'model'),
      isKnown,
    );
  }

  const isRateEdited = changes.some(isRateChange);
  const startingValue = (name: string): Value => {
    const variable = workspace.variables.get(name)!;
    const { role, averageOf } = variable;
    if (isScheduleStart(name)) {
      const startsOver = keepsOwn === 'everything' || startsNewSchedule(name, checkpoint, graph.first, isRateEdited);
      if (startsOver) return Value.scalar(checkpoint.globalStep, variable.dtype);
    }
    if (keepsOwn === 'everything' || (keepsOwn === 'weights' && role === 'model')) return workspace.getValue(name);
    const saved = checkpoint.variables.get(name);
    const isOutdated = (role === 'learningRate' && isRateEdited) || (role === 'average' && keepsOwn === 'weights');
    if (saved && sameType(saved, variable) && !isOutdated) return saved.value;
    return averageOf === undefined ? variable.initialValue(seed) : startingValue(averageOf);
  };
  const ofHooks = [...checkpoint.variables.values()].filter(({ name }) => hookVariables.includes(name));
  return [...ofHooks, ...used.map(({ name }) => ({ ...workspace.describe(name), value: startingValue(name) }))];
}

/**
 * A new kind of optimizer starts its schedule at step 0. An edited schedule continues from the run's step, as when it is
 * stretched to a raised limit, unless it follows a finished call and would already be over.
 */
function startsNewSchedule(startName: string, checkpoint: Checkpoint, trace: Trace, isRateEdited: boolean): boolean {
  const { scheduleLength } = trace.optimizerSteps.find((step) => step.name + SCHEDULE_START === startName) ?? {};
  if (!checkpoint.variables.has(startName.replace(SCHEDULE_START, '/learning_rate'))) return true;
  const stepsTaken = checkpoint.globalStep - (checkpoint.variables.get(startName)?.value.data[0] ?? 0);
  return (
    isRateEdited && sessionStateOf(checkpoint).finished && stepsTaken >= (scheduleLength ?? Number.POSITIVE_INFINITY)
  );
}
