// The session without its hooks: runs, variables, and the whole state into and out of a checkpoint.
import type { LayerVariable, Tensor } from '@tensorflow/tfjs';
import { isReplaying } from '#platform/runtime/replaying';
import { Checkpoint, type SavedVariable } from '../checkpoint/checkpoint.js';
import { toColumn } from '../data/columns.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import { type Clock, completeClock } from '../runtime/clock.js';
import { FailedPreconditionError, InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, is } from '../runtime/options.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP, type VariableInfo } from '../runtime/variables.js';
import type { SessionWriter } from '../sinks/writer.js';
import type { Target } from '../trace/trace.js';
import { NOTHING_OVERWRITTEN, withChangedStates, withChangedVariables } from './before-end.js';
import type { Ending, Stop } from './ending.js';
import { listEvaluations, NO_EVALUATIONS, withEvaluation } from './evaluation-history.js';
import type { Executor } from './executor.js';
import { MergedFeeds } from './feeds.js';
import { ComputedFetch, type Fetches, type Results } from './fetch.js';
import { collectLeaves } from './fetch-tree.js';
import type { Evaluation, Feeds, FeedValue, Mode, Restored, Session, StopReason } from './hook.js';
import type { HookStates } from './hook-states.js';
import type { InputFeed } from './input-feed.js';
import { type BeforeEnd, checkFit, type SessionState, sessionStateOf } from './saved-session.js';
import type { StepChecks } from './step-checks.js';
import type { StepGraph } from './step-graph.js';
import type { Workspace } from './workspace.js';

export interface RawSessionParts {
  readonly graph: StepGraph;
  /** Holds the variables of `graph`. The caller must dispose it. */
  readonly workspace: Workspace;
  /** Fills the placeholders that a run does not feed. The loop closes it. */
  readonly input?: InputFeed | undefined;
  readonly mode?: Mode | undefined;
  readonly isChief?: boolean | undefined;
  readonly modelDir?: string | undefined;
  readonly seed?: number | undefined;
  /** Added to the global step when random numbers are drawn, until a checkpoint is restored. */
  readonly randomStepOffset?: number | undefined;
  readonly clock?: Clock | undefined;
  /** Looks for changes in the values that the graph's function reads. A manually driven session has none. */
  readonly checks?: StepChecks | undefined;
}

/** What the loop shares with its session. */
interface LoopInternals {
  readonly executor: Executor;
  readonly ending: Ending;
  readonly hookStates: () => HookStates;
  readonly writer: SessionWriter;
}

/** What a session is restored from. All but the checkpoint comes from the run module's comparison. */
export interface Start extends Partial<Pick<Restored, 'changes' | 'startsPhase' | 'isRewind'>> {
  readonly checkpoint: Checkpoint;
  /**
   * The stop that still applies, or `null` for none. The default is a stop that a hook requested in an unfinished call.
   */
  readonly stop?: Stop | null;
}

export class RawSession implements Session {
  readonly mode: Mode;
  readonly isChief: boolean;
  readonly isReplay = isReplaying();
  readonly modelDir: string | undefined;
  readonly clock: Required<Clock>;
  readonly writer: SessionWriter;

  readonly #parts: RawSessionParts;
  readonly #executor: Executor;
  readonly #ending: Ending;
  readonly #hookStates: () => HookStates;
  #restoredFrom: Restored | undefined;
  #evaluations = NO_EVALUATIONS;
  /** The values that the end-of-call work overwrote. They are valid only at that step. */
  #overwritten: { readonly step: number; readonly values: BeforeEnd } | undefined;
  #variablesBeforeEnd: readonly SavedVariable[] | undefined;
  #isClosed = false;
  #hasWarnedOfBatch = false;

  constructor(parts: RawSessionParts, { executor, ending, hookStates, writer }: LoopInternals) {
    this.#parts = parts;
    this.#executor = executor;
    this.#ending = ending;
    this.#hookStates = hookStates;
    this.mode = parts.mode ?? 'train';
    this.isChief = parts.isChief ?? true;
    this.modelDir = parts.modelDir;
    this.clock = completeClock(parts.clock);
    this.writer = writer;
    executor.reseed(parts.seed ?? 0, parts.randomStepOffset);
  }

  get globalStep(): number {
    return this.#parts.workspace.globalStep;
  }

  get stopReason(): StopReason | undefined {
    return this.#ending.reason;
  }

  get restoredFrom(): Restored | undefined {
    return this.#restoredFrom;
  }

  get evaluations(): Evaluation[] {
    return listEvaluations(this.#evaluations);
  }

  get variables(): VariableInfo[] {
    const { workspace } = this.#parts;
    const used = workspace.variables.list().filter(({ name }) => this.#executor.variableNames.has(name));
    return used.map(({ name }) => workspace.describe(name));
  }

  run<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    return this.#run(fetches, feeds);
  }

  peek<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    return this.#run(fetches, feeds, 'peek');
  }

  fetchNames(): string[] {
    return [...new Set([...this.#executor.tensorNames(), ...this.variables.map(({ name }) => name)])];
  }

  inputsOf(fetches: Fetches): readonly string[] {
    return this.#executor.inputsOf(collectLeaves(fetches));
  }

  nameOf(fetch: Fetches): string | undefined {
    if (fetch instanceof ComputedFetch) return typeof fetch.from === 'string' ? fetch.from : undefined;
    if (typeof fetch === 'string') return fetch;
    const target = this.#targetOf(fetch);
    if (!target || 'variable' in target) return target?.variable;
    const { graph } = this.#parts;
    return [...graph.namesIn(graph.first).keys()].find((name) => {
      const candidate = this.#executor.resolve(name);
      return 'node' in candidate && candidate.node === target.node;
    });
  }

  rankOf(fetch: Fetches): number {
    const target = this.#targetOf(fetch);
    if (!target || fetch instanceof ComputedFetch) return 0;
    return ('node' in target ? target.node : this.#parts.workspace.describe(target.variable)).shape.length;
  }

  getVariable(variable: string | Tensor | LayerVariable): number | Value {
    this.checkOpen();
    return this.#executor.readVariable(this.#variableName(variable));
  }

  setVariable(variable: string | Tensor | LayerVariable, value: FeedValue): void {
    this.checkOpen();
    const name = this.#variableName(variable);
    const { workspace } = this.#parts;
    if (name === GLOBAL_STEP) workspace.globalStep = value as number;
    else workspace.setValue(name, toColumn(value, `The value for "${name}"`, workspace.describe(name).dtype) as Value);
  }

  setLearningRate(rate: number): void {
    this.checkOpen();
    checkArgument('setLearningRate: the rate', rate, is.nonNegative);
    const rates = this.variables.filter(({ role }) => role === 'learningRate');
    if (rates.length === 0) throw new FailedPreconditionError('setLearningRate needs a graph that has an optimizer.');
    for (const { name } of rates) this.#parts.workspace.setValue(name, Value.scalar(rate));
  }

  describeGraph(): ReturnType<Session['describeGraph']> {
    const { nodes } = this.#parts.graph.first.graph;
    const assignments = nodes.filter(isAssignment);
    const nameOf = (node: Node): string =>
      node.op === 'variable' || node.op === 'input' ? node.attrs.name : `${node.op}_${node.id}`;
    const shown = assignments.length > 0 ? prune(assignments) : nodes;
    return shown.map((node) => ({ name: nameOf(node), op: node.op, inputs: node.inputs.map(nameOf) }));
  }

  async snapshot(): Promise<Checkpoint> {
    this.checkOpen();
    const { workspace, input } = this.#parts;
    const { states, signatures } = await this.#hookStates().save();
    this.#executor.followEdits();
    const variables = this.#copyVariables();
    const { stop, isFinished } = this.#ending;
    const overwritten = withChangedVariables(this.#beforeEnd, this.#variablesBeforeEnd ?? [], variables);
    const state: SessionState = {
      seed: this.#executor.seed,
      finished: isFinished,
      stopReason: stop?.reason,
      stoppedBy: stop && [...stop.by],
      stopRequest: stop?.request,
      input: input?.saveState(),
      hooks: states,
      hookSignatures: signatures,
      hookVariables: [...workspace.hookVariables],
      evaluations: this.#evaluations,
      beforeEnd: overwritten,
    };
    return new Checkpoint({ globalStep: this.globalStep, variables, state });
  }

  /** Takes the checkpoint's variables and, in training, everything else that `snapshot` kept. */
  async restore(start: Start, { isRecovery }: { readonly isRecovery: boolean }): Promise<void> {
    const { workspace, input, seed } = this.#parts;
    const { checkpoint, changes = [], startsPhase = false, isRewind = false } = start;
    const { path, globalStep } = checkpoint;
    const saved = sessionStateOf(checkpoint);
    const { finished, stopReason, stoppedBy = [] } = saved;
    const savedHooks = { states: saved.hooks, signatures: saved.hookSignatures };
    this.#executor.followEdits();
    this.#checkFit(checkpoint, saved, isRecovery);
    if (this.mode === 'train') this.#hookStates().check(savedHooks);

    workspace.restore(checkpoint);
    this.#restoredFrom = { path, globalStep, finished, stopReason, changes, startsPhase, isRewind };
    this.#evaluations = saved.evaluations ?? NO_EVALUATIONS;
    this.#executor.reseed(seed ?? saved.seed ?? 0);
    if (this.mode !== 'train') return;

    // A step limit is not kept: its hook decides again, and the limit may have been raised.
    const { stop = !finished && stopReason?.kind === 'hook' ? { reason: stopReason, by: stoppedBy } : null } = start;
    if (stop) this.#ending.requestStop(stop);
    this.#overwritten = saved.beforeEnd && { step: globalStep, values: saved.beforeEnd };
    await (isRecovery ? input?.rewind(checkpoint) : input?.resume(checkpoint));
    await this.#hookStates().restore(savedHooks, { isRecovery });
  }

  endEpoch(): void {
    this.#parts.checks?.endEpoch();
  }

  recordEvaluation(evaluation: Evaluation): void {
    this.#evaluations = withEvaluation(this.#evaluations, evaluation);
  }

  /** Runs `work`, and keeps in later snapshots of this step what it changed in variables, hooks and evaluations. */
  async keepWhatIsOverwritten(work: () => unknown): Promise<void> {
    const before = await this.snapshot();
    await work();
    const after = await this.snapshot();
    const { beforeEnd: known = NOTHING_OVERWRITTEN } = sessionStateOf(before);
    const values = withChangedVariables(known, before.variables.values(), [...after.variables.values()]);
    this.#overwritten = { step: this.globalStep, values: withChangedStates(values, before, after) };
  }

  /** Later snapshots also hold the present value of each variable that has changed by then. */
  keepVariablesFromNowOn(): void {
    this.#variablesBeforeEnd = this.#copyVariables();
  }

  close(): void {
    this.#isClosed = true;
  }

  checkOpen(): void {
    if (this.#isClosed) throw new FailedPreconditionError('The session is closed. Create a new one to run again.');
  }

  get #beforeEnd(): BeforeEnd {
    return this.#overwritten?.step === this.globalStep ? this.#overwritten.values : NOTHING_OVERWRITTEN;
  }

  #copyVariables(): SavedVariable[] {
    const saved = this.variables.filter(({ role }) => role !== 'step');
    return saved.map((variable) => ({ ...variable, value: this.#parts.workspace.getValue(variable.name) }));
  }

  /**
   * Hooks' variables may be added or removed. For training, all other variables must match the checkpoint's exactly.
   */
  #checkFit(checkpoint: Checkpoint, saved: SessionState, isRecovery: boolean): void {
    const { hookVariables, variables } = this.#parts.workspace;
    // A step that has been edited since the checkpoint may have gained variables of its optimizer.
    const isEdited = isRecovery && this.#parts.graph.first.isStale;
    const own = this.variables.filter(
      ({ name, role }) => (isEdited ? role === 'model' : role !== 'step') && !hookVariables.has(name),
    );
    if (this.mode === 'train') {
      checkFit(
        checkpoint,
        own,
        ({ name }) => this.#executor.variableNames.has(name) || saved.hookVariables.includes(name),
      );
      return;
    }
    // A layer that was built outside the model function, and that training never used, keeps its own weights.
    const isNeeded = ({ name, role }: VariableInfo): boolean =>
      checkpoint.variables.has(name) || (role === 'model' && !variables.get(name)?.live);
    checkFit(checkpoint, own.filter(isNeeded));
  }

  async #run<F extends Fetches>(fetches: F, given?: Feeds, batchUse?: 'peek'): Promise<Results<F>> {
    this.checkOpen();
    const feeds = given && new MergedFeeds().add(given, 'the caller');
    const { batchesTaken } = this.#executor;
    const results = await this.#executor.run({ leaves: collectLeaves(fetches), feeds, batchUse });
    if (this.#executor.batchesTaken > batchesTaken) this.#warnOfTakenBatch();
    return results.of(fetches, 0) as Results<F>;
  }

  #warnOfTakenBatch(): void {
    if (this.mode === 'train' || this.#ending.stop || this.#hasWarnedOfBatch) return;
    this.#hasWarnedOfBatch = true;
    log.warn(
      "A hook's session.run() took a batch of the input, which the results now lack. Fetch in beforeRun, or use " +
        'session.peek().',
    );
  }

  #variableName(variable: string | Tensor | LayerVariable): string {
    if (typeof variable === 'string') return variable;
    const target = this.#targetOf(variable);
    if (target && 'variable' in target) return target.variable;
    throw new InvalidArgumentError("Only a variable, or a variable's name, can be read or set. Fetch other tensors.");
  }

  #targetOf(fetch: Fetches): Target | undefined {
    return collectLeaves(fetch).map((leaf) => this.#executor.resolve(leaf))[0];
  }
}
