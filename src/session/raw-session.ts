// The session without its hooks: runs, variables, and the whole state into and out of a checkpoint.
import type { LayerVariable, Tensor } from '@tensorflow/tfjs';
import { Checkpoint } from '../checkpoint/checkpoint.js';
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
import { checkFit } from './checkpoint-fit.js';
import { Ending } from './ending.js';
import type { Executor } from './executor.js';
import { MergedFeeds } from './feeds.js';
import { ComputedFetch, type Fetches, type Results } from './fetch.js';
import { collectLeaves } from './fetch-tree.js';
import type { Feeds, FeedValue, Mode, Restored, Session, StopReason } from './hook.js';
import type { HookList } from './hook-list.js';
import type { SessionParts } from './parts.js';
import { type RunState, runStateOf } from './run-state.js';

export class RawSession implements Session {
  readonly mode: Mode;
  readonly isChief: boolean;
  readonly modelDir: string | undefined;
  readonly clock: Required<Clock>;
  readonly writer: SessionWriter;
  readonly ending = new Ending();
  restoredFrom: Restored | undefined;
  closed = false;
  readonly #parts: SessionParts;
  readonly #executor: Executor;
  readonly #hooks: HookList;
  #hasWarnedOfBatch = false;

  constructor(parts: SessionParts, executor: Executor, hooks: HookList, writer: SessionWriter) {
    this.#parts = parts;
    this.#executor = executor;
    this.#hooks = hooks;
    this.mode = parts.mode ?? 'train';
    this.isChief = parts.isChief ?? true;
    this.modelDir = parts.modelDir;
    this.clock = completeClock(parts.clock);
    this.writer = writer;
    executor.seed = parts.seed ?? 0;
  }

  get globalStep(): number {
    return this.#parts.workspace.globalStep;
  }

  get stopReason(): StopReason | undefined {
    return this.ending.reason;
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
    const hooks = await this.#hooks.saveStates();
    const state: RunState = {
      seed: this.#executor.seed,
      finished: this.ending.finished,
      stopReason: this.ending.stop,
      input: input?.saveState(),
      hooks,
      hookVariables: [...workspace.hookVariables],
    };
    const variables = this.variables
      .filter(({ role }) => role !== 'step')
      .map((variable) => ({ ...variable, value: workspace.getValue(variable.name) }));
    return new Checkpoint({ globalStep: this.globalStep, variables, state });
  }

  /** Takes the checkpoint's variables and, in training, everything else that `snapshot` kept. */
  async restore(checkpoint: Checkpoint): Promise<void> {
    const { workspace, input, seed } = this.#parts;
    const saved = runStateOf(checkpoint);
    this.#checkFit(checkpoint, saved);
    workspace.restore(checkpoint);

    const { finished, stopReason } = saved;
    this.restoredFrom = { path: checkpoint.path, globalStep: checkpoint.globalStep, finished, stopReason };
    this.#executor.seed = seed ?? saved.seed ?? 0;
    if (this.mode !== 'train') return;
    // A step limit is not kept: its hook decides again, and the limit may have been raised.
    if (!finished && stopReason?.kind === 'hook') this.ending.stop ??= stopReason;
    await input?.resume(checkpoint);
    await this.#hooks.restoreStates(saved.hooks);
  }

  checkOpen(): void {
    if (this.closed) throw new FailedPreconditionError('The session is closed. Create a new one to run again.');
  }

  /** Hooks' variables may come and go. Training needs every other variable, and a checkpoint with no more. */
  #checkFit(checkpoint: Checkpoint, saved: RunState): void {
    const { hookVariables, variables } = this.#parts.workspace;
    const own = this.variables.filter(({ name, role }) => role !== 'step' && !hookVariables.has(name));
    if (this.mode === 'train') {
      checkFit(checkpoint, own, new Set([...this.#executor.variableNames, ...saved.hookVariables]));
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
    if (this.mode === 'train' || this.ending.stop || this.#hasWarnedOfBatch) return;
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
