// An engine together with a model's variables, the exact step, and the programs compiled so far.
// It outlives sessions, so that training, evaluating and predicting in turn load and compile nothing twice.
import type { Checkpoint, SavedVariable } from '../checkpoint/checkpoint.js';
import { createEngine, type EngineChoice } from '../engines/create-engine.js';
import type { Engine } from '../engines/engine.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import { InvalidArgumentError, NotFoundError } from '../runtime/errors.js';
import { checkArgument, is } from '../runtime/options.js';
import { formatType, sameType, type TensorData, Value } from '../runtime/value.js';
import { GLOBAL_STEP, type VariableInfo } from '../runtime/variables.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { LiveOwner } from '../trace/trace.js';
import type { VariableStore } from '../trace/variable-store.js';
import { type CachedProgram, ProgramCache } from './program-cache.js';

export interface WorkspaceOptions {
  readonly engine?: EngineChoice | undefined;
  readonly threads?: number | undefined;
  /** Seeds the initializers. */
  readonly seed?: number | undefined;
  /** Whether layers built outside the traced function show this workspace's weights. The default is true. */
  readonly live?: boolean | undefined;
}

export class Workspace implements LiveOwner {
  /** Variables that a hook's extension made. They may come and go between a checkpoint and its resume. */
  readonly hookVariables = new Set<string>();
  /** Increases whenever a variable may have changed, so that live layers know when to read again. */
  version = 0;
  readonly #engine: Engine;
  readonly #programs: ProgramCache;
  readonly #options: WorkspaceOptions;
  readonly #defined = new Set<string>();
  readonly #bindings = new Map<string, { release(): void }>();
  /** Restored values of variables that are not in the engine yet. */
  #waiting = new Map<string, SavedVariable>();
  #globalStep = 0;

  private constructor(
    readonly variables: VariableStore,
    engine: Engine,
    options: WorkspaceOptions,
  ) {
    this.#engine = engine;
    this.#options = options;
    this.#programs = new ProgramCache(engine);
    this.globalStep = 0;
  }

  static async create(variables: VariableStore, options: WorkspaceOptions = {}): Promise<Workspace> {
    return new Workspace(variables, await createEngine(options.engine, { threads: options.threads }), options);
  }

  get globalStep(): number {
    return this.#globalStep;
  }

  set globalStep(step: number) {
    checkArgument('The global step', step, is.nonNegativeInteger);
    this.#globalStep = step;
    this.#store(GLOBAL_STEP, Value.scalar(step | 0, 'int32'));
  }

  /** It starts afresh, or from the checkpoint, whatever an earlier session's hook left under that name. */
  addHookVariable(name: string): void {
    this.hookVariables.add(name);
    if (!this.variables.get(name)!.live) this.#defined.delete(name);
  }

  /**
   * Updates the step after a run. The engine counts steps in 32 bits, and adding the difference keeps the count exact
   * beyond that.
   */
  noteRun(): void {
    this.version++;
    this.#globalStep += (this.#engine.readScalar(GLOBAL_STEP) - this.#globalStep) | 0;
  }

  /** Loads the model's variables and makes outside layers live. Slots wait until they are used, which evaluation never does. */
  loadModel(): void {
    this.#engine.checkRoom?.(this.variables.list());
    for (const { name, role, live } of this.variables.list()) {
      if (role === 'model') this.#define(name);
      if (live && this.#options.live !== false && !this.#bindings.has(name)) this.#bindings.set(name, live.bind(this));
    }
  }

  /** A program that holds the caller's `wanted` and the hooks' `extra`. */
  programFor(wanted: readonly Node[], extra: readonly Node[]): Promise<CachedProgram> {
    this.loadModel();
    for (const node of prune([...wanted, ...extra])) {
      if (node.op === 'variable' || isAssignment(node)) this.#define(node.attrs.name);
    }
    return this.#programs.get(wanted, extra);
  }

  /** Takes the checkpoint's step and each of its variables that fits. The others keep their values. */
  restore({ globalStep, variables }: Checkpoint): void {
    this.globalStep = globalStep;
    this.#waiting = new Map(variables);
    for (const name of variables.keys()) this.#redefine(name);
    this.loadModel();
  }

  /** Returns to step 0 and the initial values. */
  reset(): void {
    this.#waiting.clear();
    for (const name of [...this.#defined]) this.#redefine(name);
    this.globalStep = 0;
  }

  describe(name: string): VariableInfo {
    const variable = this.variables.get(name);
    if (!variable) {
      const known = this.variables.list().map((each) => each.name);
      throw new NotFoundError(
        `There is no variable "${name}".${didYouMean(name, known)} The variables are ${listNames(known)}.`,
      );
    }
    const { shape, dtype, role, trainable, averageOf } = variable;
    return { name, shape, dtype, role, trainable, ...(averageOf === undefined ? {} : { averageOf }) };
  }

  /** A copy of the variable. */
  getValue(name: string): Value {
    const { shape, dtype } = this.describe(name);
    return new Value(shape, dtype, this.read(name));
  }

  setValue(name: string, value: Value): void {
    const variable = this.describe(name);
    if (!sameType(variable, value)) {
      throw new InvalidArgumentError(
        `The variable "${name}" is ${formatType(variable)}, but the new value is ${formatType(value)}.`,
      );
    }
    this.#store(name, value);
  }

  read(name: string): TensorData {
    this.#define(name);
    return this.#engine.read(name);
  }

  write(name: string, data: TensorData): void {
    const { shape, dtype } = this.describe(name);
    this.#store(name, new Value(shape, dtype, data));
  }

  /** Frees the engine. Layers built outside keep the weights that they have now. */
  dispose(): void {
    try {
      for (const binding of this.#bindings.values()) binding.release();
    } finally {
      this.#bindings.clear();
      this.#engine.dispose();
    }
  }

  /** Puts a variable into the engine, unless it is there: with its restored value, or else its initial one. */
  #define(name: string): void {
    if (this.#defined.has(name)) return;
    const variable = this.variables.get(name)!;
    const restored = this.#waiting.get(name);
    const fits = restored && sameType(restored, variable);
    this.#store(name, fits ? restored.value : variable.initialValue(this.#options.seed ?? 0));
  }

  /** Overwrites a variable that is in the engine. Any other variable gets its value on first use. */
  #redefine(name: string): void {
    if (this.#defined.delete(name)) this.#define(name);
  }

  #store(name: string, value: Value): void {
    this.#waiting.delete(name);
    this.#engine.write(name, value);
    this.#defined.add(name);
    this.version++;
  }
}
