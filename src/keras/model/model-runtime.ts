// The state that is kept for one model between calls: its traces, and an engine with its variables and compiled
// programs.
import type * as tf from '@tensorflow/tfjs';
import { DEFAULT_ENGINE, type EngineChoice, isEngineChoice } from '../../engines/create-engine.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { is, type Rules } from '../../runtime/options.js';
import type { Value } from '../../runtime/value.js';
import { Workspace } from '../../session/workspace.js';
import { variableOf } from '../../trace/internals.js';
import type { LiveBinding } from '../../trace/trace.js';
import { VariableStore } from '../../trace/variable-store.js';
import { isFreed } from '../../trace/variables/live-variable.js';

/** Where a model's steps run. */
export interface EngineArgs {
  /**
   * The engine that runs the steps. The default is `cpu` for `fit` and `fitDataset`, and otherwise the engine that the
   * model last ran on.
   */
  readonly engine?: EngineChoice | undefined;
  /** The most threads that a step may use. It does not change the result. */
  readonly threads?: number | undefined;
}

export const ENGINE_RULES: Rules<EngineArgs> = { engine: isEngineChoice, threads: is.positiveInteger };

// An engine holds memory and perhaps threads, and there is no signal for when its model is no longer needed.
const MOST_IDLE_ENGINES = 16;

const runtimes = new WeakMap<tf.LayersModel, ModelRuntime>();
/** The least recently used first. */
const withEngines = new Set<ModelRuntime>();

const isSameList = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((each, index) => each === b[index]);

export class ModelRuntime {
  readonly variables = new VariableStore();
  readonly #weights: ReadonlySet<tf.LayerVariable>;
  readonly #optimizer: tf.Optimizer | undefined;
  readonly #kept = new Map<string, { readonly dependencies: readonly unknown[]; readonly value: unknown }>();
  readonly #bindings = new Map<string, LiveBinding>();
  #choice: EngineArgs = {};
  #starting: Promise<Workspace> | undefined;
  #workspace: Workspace | undefined;
  /** The optimizer's state and step while there is no engine. */
  #parked = { values: new Map<string, Value>(), globalStep: 0 };
  /** How many calls are using the engine: more than one while a callback evaluates or predicts. */
  #calls = 0;

  private constructor(readonly model: tf.LayersModel) {
    this.#weights = new Set(model.weights);
    this.#optimizer = model.optimizer;
  }

  /** A model gets a new one when it is compiled with another optimizer, or gains or loses a layer. */
  static of(model: tf.LayersModel): ModelRuntime {
    const known = runtimes.get(model);
    const runtime = known && (known.#calls > 0 || known.#isCurrent()) ? known : new ModelRuntime(model);
    if (runtime.#isDisposed()) throw new FailedPreconditionError(`The model "${model.name}" has been disposed.`);
    if (known && known !== runtime) known.#stopEngine();
    runtimes.set(model, runtime);
    return runtime;
  }

  get globalStep(): number {
    return (this.#workspace ?? this.#parked).globalStep;
  }

  /** A copy of one of the optimizer's variables, if it has that one. */
  optimizerValue(name: string): Value | undefined {
    return this.variables.get(name) && (this.#workspace?.getValue(name) ?? this.#parked.values.get(name));
  }

  /** Whether a callback of another call has made this one. */
  get isNestedCall(): boolean {
    return this.#calls > 1;
  }

  /** Caches the result of `make` under `key`, until one of `dependencies` changes. */
  keep<Kept>(key: string, dependencies: readonly unknown[], make: (old: Kept | undefined) => Kept): Kept {
    const kept = this.#kept.get(key);
    if (kept && isSameList(kept.dependencies, dependencies)) return kept.value as Kept;
    const value = make(kept?.value as Kept | undefined);
    this.#kept.set(key, { dependencies, value });
    return value;
  }

  /**
   * Runs `body` with an engine that holds the model's weights, and to which the model's variables are bound. Trace
   * first.
   */
  async use<Result>(choice: EngineArgs, body: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    // A call from a callback joins the engine of the call that is under way.
    if (this.#calls++ === 0) this.#choose(choice);
    try {
      this.#starting ??= this.#startEngine();
      const workspace = await this.#starting;
      this.#bindWeights(workspace);
      return await body(workspace);
    } finally {
      if (--this.#calls === 0) this.#idle();
    }
  }

  #choose({ engine = this.#choice.engine ?? DEFAULT_ENGINE, threads = this.#choice.threads }: EngineArgs): void {
    if (engine !== this.#choice.engine || threads !== this.#choice.threads) this.#stopEngine();
    this.#choice = { engine, threads };
    withEngines.delete(this);
    for (const other of withEngines) {
      if (withEngines.size > MOST_IDLE_ENGINES || other.#isDisposed()) other.#evict();
    }
  }

  /** This happens during another model's call, which must not fail if this model's state cannot be read. */
  #evict(): void {
    withEngines.delete(this);
    try {
      this.#stopEngine();
    } catch (error) {
      log.debug(`The model "${this.model.name}" keeps its engine: ${String(error)}`);
    }
  }

  async #startEngine(): Promise<Workspace> {
    const workspace = await Workspace.create(this.variables, { ...this.#choice, live: false });
    workspace.globalStep = this.#parked.globalStep;
    for (const [name, value] of this.#parked.values) workspace.setValue(name, value);
    this.#parked.values.clear();
    this.#workspace = workspace;
    return workspace;
  }

  #stopEngine(): void {
    const workspace = this.#workspace;
    if (!workspace) return;
    const state = this.variables.list().filter(({ role }) => role !== 'model' && role !== 'step');
    const values = new Map(state.map(({ name }) => [name, workspace.getValue(name)]));
    this.#parked = { values, globalStep: workspace.globalStep };
    for (const binding of this.#bindings.values()) binding.release();
    this.#bindings.clear();
    withEngines.delete(this);
    this.#workspace = this.#starting = undefined;
    workspace.dispose();
  }

  /** Only a weight that something else has held since the last call is copied. */
  #bindWeights(workspace: Workspace): void {
    for (const { name, live, initialValue } of this.variables.list()) {
      const binding = this.#bindings.get(name);
      if (!live || binding?.isShown) continue;
      const value = initialValue(0);
      binding?.release();
      workspace.setValue(name, value);
      this.#bindings.set(name, live.bind(workspace, { isUsersOwn: true }));
    }
  }

  /** A layer that is shared goes back to the model that held it, which may be in the middle of training. */
  #idle(): void {
    for (const [name, binding] of this.#bindings) {
      if (!binding.hidesAnother) continue;
      binding.release();
      this.#bindings.delete(name);
    }
    if (this.#workspace) withEngines.add(this);
    else this.#forgetFailedStart();
  }

  #forgetFailedStart(): void {
    this.#starting = undefined;
    this.#choice = {};
  }

  #isCurrent(): boolean {
    const { weights, optimizer } = this.model;
    const hasSameWeights = new Set(weights).size === this.#weights.size && weights.every((w) => this.#weights.has(w));
    return hasSameWeights && optimizer === this.#optimizer;
  }

  #isDisposed(): boolean {
    return [...this.#weights].some((weight) => isFreed(variableOf(weight)));
  }
}
