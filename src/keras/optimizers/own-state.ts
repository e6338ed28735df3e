// The state of hookstep's optimizers under one model. An `Optimizer` holds none, and in the engine all that have one
// rule share their variables, so each one's values are put aside while another trains.
import type { Optimizer } from '../../optimizers/optimizer.js';
import { lengthOfSchedule } from '../../optimizers/schedules.js';
import { filterValues } from '../../runtime/records.js';
import { Value } from '../../runtime/value.js';
import { isScheduleStart } from '../../runtime/variables.js';
import type { Workspace } from '../../session/workspace.js';
import type { Trace } from '../../trace/trace.js';
import { ownRateOwner, type RateOwner, scheduledRate, stepsOfSchedule } from './shared-rate.js';

/** A schedule of the user's own has no known length, and may reach 0 only to within rounding. */
const SPENT_SHARE = 1e-6;

interface State {
  readonly rate: RateOwner;
  /** While another optimizer is in use: this one's variables, and the global step at which it left off. */
  setAside?: { readonly values: ReadonlyMap<string, Value>; readonly globalStep: number };
}

/** Returns the variables of the rule `kind` to their state before any step, also those of weights that are frozen now. */
export function resetOptimizer(workspace: Workspace, kind: string, trace: Trace): void {
  for (const { name, role, averageOf, initialValue } of workspace.variables.list()) {
    if (role === 'model' || role === 'step' || !(trace.variables.has(name) || name.includes(`/${kind}/`))) continue;
    if (isScheduleStart(name)) workspace.setValue(name, Value.scalar(workspace.globalStep));
    else workspace.setValue(name, averageOf === undefined ? initialValue(0) : workspace.getValue(averageOf));
  }
}

interface Current {
  readonly optimizer: Optimizer;
  readonly state: State;
  /** Its latest trace, and the variables of all its traces. */
  trace: Trace;
  readonly names: Set<string>;
}

/** A custom schedule is known by what it computes, which only a trace shows. */
function settingsOf(optimizer: Optimizer, trace: Trace): string {
  const rates = optimizer.hasCustomRate
    ? filterValues(trace.describe().settings, (_, name) => name.startsWith('rate of '))
    : {};
  return JSON.stringify([optimizer.settings, rates]);
}

/** A loop may make an equal optimizer for each call. Once its schedule is over, it can only mean a new start. */
function continues(current: Current, optimizer: Optimizer, trace: Trace, workspace: Workspace): boolean {
  if (optimizer === current.optimizer) return true;
  const { rate } = current.state;
  const isSpent =
    stepsOfSchedule(rate.name, workspace) >= lengthOfSchedule(current.optimizer.rule.learningRate) ||
    (rate.hasSchedule && scheduledRate(rate, workspace) < rate.rateAt!(0) * SPENT_SHARE);
  return !isSpent && settingsOf(optimizer, trace) === settingsOf(current.optimizer, current.trace);
}

export class OwnStates {
  readonly #states = new WeakMap<Optimizer, State>();
  #current: Current | undefined;

  /** Puts the state of `optimizer` into the workspace, and returns its rate. Without one, it only sets the last aside. */
  use(optimizer: Optimizer | undefined, workspace: Workspace, trace: Trace): RateOwner | undefined {
    if (this.#current && !(optimizer && continues(this.#current, optimizer, trace, workspace)))
      this.#setAside(workspace);
    if (!optimizer) return undefined;
    this.#current ??= { optimizer, state: this.#bringIn(optimizer, workspace, trace), trace, names: new Set() };
    this.#current.trace = trace;
    this.#states.set(optimizer, this.#current.state);
    for (const name of trace.variables) this.#current.names.add(name);
    return this.#current.state.rate;
  }

  #setAside(workspace: Workspace): void {
    const { state, names } = this.#current!;
    const own = workspace.variables
      .list()
      .filter(({ name, role }) => role !== 'model' && role !== 'step' && names.has(name));
    const values = new Map(own.map(({ name }) => [name, workspace.getValue(name)]));
    state.setAside = { values, globalStep: workspace.globalStep };
    this.#current = undefined;
  }

  #bringIn(optimizer: Optimizer, workspace: Workspace, trace: Trace): State {
    const { rate = ownRateOwner(optimizer), setAside } = this.#states.get(optimizer) ?? {};
    resetOptimizer(workspace, optimizer.rule.name, trace);
    for (const [name, value] of setAside?.values ?? []) {
      const stepsAway = workspace.globalStep - setAside!.globalStep;
      workspace.setValue(name, isScheduleStart(name) ? Value.scalar(value.data[0]! + stepsAway) : value);
    }
    return { rate };
  }
}
