// Runs fetches once, with no hooks: takes a batch if they need one, picks the trace for its shapes, and calls the engine.
import { unlessStalled } from '#platform/runtime/host';
import type { Batch, Signature } from '../data/batch.js';
import { toColumn } from '../data/columns.js';
import { diagnose } from '../debug/diagnose.js';
import type { Program } from '../engines/engine.js';
import { LOSS_LIMIT_INPUT } from '../graph/assertion.js';
import type { Node, NodeOf } from '../graph/graph.js';
import { RANDOM_KEY_INPUT, randomKey, STEP_INPUT } from '../graph/random.js';
import { InvalidArgumentError, isRecoverable, OutOfRangeError } from '../runtime/errors.js';
import { isPromise } from '../runtime/promises.js';
import { type Feed, Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import type { Extension, Target, Trace } from '../trace/trace.js';
import { type Ending, PausedWhileWaiting } from './ending.js';
import { type MergedFeeds, undeclaredFeed } from './feeds.js';
import { type Leaf, LeafResults } from './fetch-tree.js';
import { type Guard, type GuardedPlan, withoutUpdates } from './guard.js';
import type { InputFeed } from './input-feed.js';
import { type Plan, Planner } from './plan.js';
import type { StepChecks } from './step-checks.js';
import type { StepGraph } from './step-graph.js';
import type { Stopwatch } from './stopwatch.js';
import type { Workspace } from './workspace.js';

const NO_COLUMNS: Batch = {};

export interface RunRequest {
  readonly leaves: readonly Leaf[];
  /** For a run with hooks: how many of the leaves are the caller's. The rest are the hooks'. */
  readonly callerCount?: number;
  readonly feeds: MergedFeeds | undefined;
  readonly guard?: Guard | undefined;
  readonly checks?: StepChecks | undefined;
  readonly stopwatch?: Stopwatch | undefined;
  /**
   * By default, a batch is taken when the fetches need one. `peek` leaves it in the input, and `always` takes one
   * regardless.
   */
  readonly batchUse?: 'peek' | 'always' | undefined;
}

export class Executor {
  #seed = 0;
  #randomStepOffset = 0;
  /**
   * Monitored runs since the step last moved. Part of the random key, so that each batch of an evaluation gets new
   * random numbers.
   */
  #draw = 0;
  #batchSize = 0;
  #batchesTaken = 0;
  #loss: number | undefined;
  #isSkipped = false;
  readonly #variableNames = new Set<string>([GLOBAL_STEP]);
  readonly #extensions: Extension[] = [];
  readonly #planners = new WeakMap<Trace, Planner>();
  #planner: Planner;
  #traced: StepGraph['traced'];
  /** The inputs that the planner was chosen for. A graph that began with a guess replaces them. */
  #placeholders: StepGraph['placeholders'];
  /** The inputs whose first axis may be the batch axis. Those with a variable first length come first. */
  readonly #counted: readonly string[];
  readonly #step = Value.scalar(0);
  readonly #lossLimit = Value.scalar(0);

  constructor(
    private readonly graph: StepGraph,
    private readonly workspace: Workspace,
    private readonly input: InputFeed | undefined,
    private readonly ending: Ending,
  ) {
    this.#traced = graph.traced;
    this.#placeholders = graph.placeholders;
    this.#planner = this.#plannerFor(graph.first, graph.firstSignature);
    const isFixed = (name: string): number => Number(graph.placeholders[name]!.shape[0] !== null);
    this.#counted = Object.keys(graph.placeholders).sort((a, b) => isFixed(a) - isFixed(b));
  }

  get seed(): number {
    return this.#seed;
  }

  /** The number of examples in the latest run with hooks. A hook's own runs leave it alone. */
  get batchSize(): number {
    return this.#batchSize;
  }

  /** The loss that the latest run with hooks minimized. */
  get loss(): number | undefined {
    return this.#loss;
  }

  get isSkipped(): boolean {
    return this.#isSkipped;
  }

  /** Batches that were only peeked at do not count. */
  get batchesTaken(): number {
    return this.#batchesTaken;
  }

  /** The variables of every trace that this session has used. */
  get variableNames(): ReadonlySet<string> {
    return this.#variableNames;
  }

  reseed(seed: number, randomStepOffset = 0): void {
    this.#seed = seed;
    this.#randomStepOffset = randomStepOffset;
  }

  /** Adds to the first trace now, and to each later one when it is first used. The next session sees none of it. */
  extend<Added>(extension: Extension<Added>): Added {
    if (this.#traced === this.graph.traced) {
      this.#traced = this.graph.traced.fork();
      this.#planner = this.#plannerFor(this.#traced.trace(this.graph.firstSignature), this.graph.firstSignature);
    }
    const first = this.#planner.trace;
    const before = new Set(first.variables);
    const added = first.extend(extension);
    this.#extensions.push(extension);
    for (const name of first.variables) {
      this.#variableNames.add(name);
      if (!before.has(name)) this.workspace.addHookVariable(name);
    }
    return added;
  }

  /** Moves to a new trace if the function has changed, so that the session has the variables of the step as it is now. */
  followEdits(): void {
    this.graph.traced.noticeEdits();
    const { trace, signature } = this.#planner;
    if (trace.isStale) this.#planner = this.#plannerFor(this.#traced.trace(signature), signature);
  }

  resolve(leaf: Leaf): Target {
    return this.#planner.resolve(leaf);
  }

  tensorNames(): string[] {
    return this.#planner.tensorNames();
  }

  inputsOf(leaves: readonly Leaf[]): readonly string[] {
    this.followEdits();
    return this.#planner.plan(leaves).required;
  }

  async run({ leaves, callerCount, feeds, guard, checks, stopwatch, batchUse }: RunRequest): Promise<LeafResults> {
    // The fetches may be from a newer trace, which this one could not resolve.
    if (this.#planner.trace.isStale) this.followEdits();
    let plan = this.#planner.plan(leaves, callerCount);
    let columns = feeds?.toColumns(this.graph.placeholders, this.#planner.trace.feedables) ?? NO_COLUMNS;

    let batch: Batch | undefined;
    if (this.input && (batchUse === 'always' || this.#needsBatch(plan, columns))) {
      const startMs = stopwatch && performance.now();
      const next = batchUse === 'peek' ? this.input.peek() : this.input.next();
      batch = isPromise(next) ? await this.#waitFor(next, batchUse) : next;
      if (!batch) throw new OutOfRangeError('The input has no more batches.');
      if (batchUse !== 'peek') this.#batchesTaken++;
      columns = feeds ? { ...batch, ...columns } : batch;
      stopwatch?.record({ kind: 'input', name: 'input' }, startMs!);
    }

    // Only now, because a generator that made the batch may have changed the step too.
    checks?.beforeStep();
    this.graph.traced.noticeEdits();
    if (!this.#fits(columns)) {
      columns = this.#retrace(columns);
      plan = this.#planner.plan(leaves, callerCount);
    }
    // Keep a local reference, because another run may change the trace while this one compiles.
    const { trace } = this.#planner;
    const guarded = guard?.protect(plan, this.#planner);
    if (guarded?.isLimited) this.#lossLimit.data[0] = guard!.lossLimit;
    if (callerCount !== undefined) {
      this.#countExamples(columns);
      this.#loss = undefined;
      this.#isSkipped = false;
    }

    try {
      const first = guarded ?? plan;
      while (needsCompiling(first)) await this.#compile(first, trace);
      const stepBefore = this.workspace.globalStep;
      let results: LeafResults;
      try {
        results = this.#execute(first, trace, columns, stopwatch);
        if (guarded) this.#noteLoss(guarded, guarded);
      } catch (error) {
        if (!guarded?.isChecked || !(error instanceof InvalidArgumentError)) throw error;
        const second = await this.#afterFailedCheck(guard!, guarded, plan, trace, columns);
        await this.#compile(second, trace);
        results = this.#execute(second, trace, columns, stopwatch);
        this.#noteLoss(guarded, second);
      }
      if (callerCount !== undefined) this.#draw = this.workspace.globalStep === stepBefore ? this.#draw + 1 : 0;
      return results;
    } catch (error) {
      // A batch is put back for a retry, or if it was taken only to look for a missing feed.
      const isUnspent =
        isRecoverable(error) || !plan.required.some((name) => batch?.[name] ?? trace.encoders.has(name));
      if (batch && batchUse !== 'peek' && isUnspent) this.input?.putBack();
      throw error;
    }
  }

  async #compile(plan: Plan, trace: Trace): Promise<void> {
    // A loop, because another run may push the program out of the cache before this one goes on.
    while (needsCompiling(plan)) plan.compiled = await this.workspace.programFor(plan.wanted, plan.extra);
    if (plan.compiled) plan.compiled.source = trace;
  }

  #noteLoss({ losses: [loss] }: GuardedPlan, { compiled }: Plan): void {
    if (loss?.shape.length === 0) this.#loss = compiled!.program.readScalar(loss);
  }

  /** The plan to run in place of one that threw. If the fault was not the guard's, that plan throws it again. */
  async #afterFailedCheck(guard: Guard, guarded: GuardedPlan, plan: Plan, trace: Trace, batch: Batch): Promise<Plan> {
    const { losses, optimizers, isLimited } = guarded;
    const diagnosis = await diagnose({
      step: this.workspace.globalStep + 1,
      trace,
      losses,
      lossLimit: isLimited ? this.#lossLimit.data[0] : undefined,
      optimizers,
      batch,
      batchSize: this.#batchSize,
      evaluate: async (nodes) => {
        const { program } = await this.workspace.programFor(nodes, []);
        program.run(program.inputs.map((input) => this.#feedFor(input, trace, batch)));
        return (node) => program.read(node);
      },
    });
    const action = diagnosis ? await guard.decide(diagnosis) : 'continue';
    this.#isSkipped = action === 'skip';
    const { leaves, targets, wanted, extra, required } = action === 'continue' ? plan : withoutUpdates(plan);
    return { leaves, targets, wanted: [...wanted, ...losses.slice(0, 1)], extra, required };
  }

  async #waitFor(next: PromiseLike<Batch | undefined>, batchUse: RunRequest['batchUse']): Promise<Batch | undefined> {
    try {
      return await unlessStalled(this.ending.interruptible(next), 'the next batch of the input');
    } catch (error) {
      // The checkpoint of the pause must hold the position before this batch.
      if (error instanceof PausedWhileWaiting && batchUse !== 'peek') this.input!.putBack();
      throw error;
    }
  }

  /** What feature columns compute may come from any column, so it needs a batch unless all of them are fed. */
  #needsBatch({ required }: Plan, fed: Batch): boolean {
    const { encoders } = this.#planner.trace;
    return required.some((name) => (encoders.has(name) ? this.#counted.some((each) => !fed[each]) : !fed[name]));
  }

  #execute({ targets, compiled }: Plan, trace: Trace, columns: Batch, stopwatch?: Stopwatch): LeafResults {
    const program = compiled?.program;
    // With nothing to run, the step can only have been moved by another worker.
    if (!program) this.workspace.noteRun();
    // Variables are read first: a fetch sees the state from before the run's update.
    const results = targets.map((target) => ('variable' in target ? this.readVariable(target.variable) : undefined));
    if (!program) return new LeafResults(results);

    const feeds = program.inputs.map((input) => this.#feedFor(input, trace, columns));
    if (stopwatch) stopwatch.runProgram(program, feeds, trace);
    else program.run(feeds);
    for (let index = 0; index < targets.length; index++) {
      const target = targets[index]!;
      if ('node' in target && target.yieldsValue) results[index] = resultOf(program, target.node);
    }
    this.workspace.noteRun();
    return new LeafResults(results);
  }

  readVariable(name: string): number | Value {
    if (name === GLOBAL_STEP) return this.workspace.globalStep;
    const value = this.workspace.getValue(name);
    return value.shape.length === 0 ? value.data[0]! : value;
  }

  #feedFor({ attrs: { name } }: NodeOf<'input'>, trace: Trace, columns: Batch): Feed {
    const { globalStep } = this.workspace;
    if (name === RANDOM_KEY_INPUT) {
      return new Value([2], 'int32', randomKey(this.#seed, globalStep + this.#randomStepOffset, this.#draw));
    }
    if (name === LOSS_LIMIT_INPUT) return this.#lossLimit;
    if (name === STEP_INPUT) {
      this.#step.data[0] = globalStep;
      return this.#step;
    }
    const feed = name in this.graph.placeholders ? columns[name] : undeclaredFeed(name, trace, columns);
    if (feed) return feed as Feed;
    const source = this.input ? `The batch has only ${listNames(Object.keys(columns))}` : 'The session has no input';
    throw new InvalidArgumentError(`These fetches need the input "${name}", which nothing feeds. ${source}.`);
  }

  #fits(columns: Batch): boolean {
    const planner = this.#planner;
    return !planner.trace.isStale && this.#placeholders === this.graph.placeholders && planner.fits(columns);
  }

  /** Casts the columns to their declared types, and moves to the trace for their shapes. */
  #retrace(columns: Batch): Batch {
    const cast = { ...columns };
    for (const [name, { dtype }] of Object.entries(this.graph.placeholders)) {
      if (columns[name]) cast[name] = toColumn(columns[name], `The input "${name}"`, dtype);
    }
    if (!this.#fits(cast)) {
      this.#placeholders = this.graph.placeholders;
      const signature = this.graph.signatureFor(cast, this.#planner.signature);
      this.#planner = this.#plannerFor(this.#traced.trace(signature), signature);
    }
    return cast;
  }

  #plannerFor(trace: Trace, signature: Signature): Planner {
    let planner = this.#planners.get(trace);
    if (!planner) {
      for (const extension of this.#extensions) trace.extend(extension);
      for (const name of trace.variables) this.#variableNames.add(name);
      planner = new Planner(trace, signature, this.graph);
      this.#planners.set(trace, planner);
    }
    return planner;
  }

  #countExamples(columns: Batch): void {
    for (const name of this.#counted) {
      const count = columns[name]?.shape[0];
      if (count === undefined) continue;
      this.#batchSize = count;
      return;
    }
  }
}

/** Fetches of variables alone need no program. */
function needsCompiling({ wanted, extra, compiled }: Plan): boolean {
  return compiled ? compiled.evicted : wanted.length + extra.length > 0;
}

function resultOf(program: Program, node: Node): number | Value {
  return node.shape.length === 0
    ? program.readScalar(node)
    : new Value([...node.shape], node.dtype, program.read(node));
}
