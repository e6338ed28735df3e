// An estimator's engines. They outlive its calls, so that nothing is compiled twice.
import type { EngineChoice } from '../engines/create-engine.js';
import { Workspace } from '../session/workspace.js';
import type { VariableStore } from '../trace/variable-store.js';
import type { RunConfig } from './run-config.js';

/** One for training and another for evaluating and predicting, so that neither disturbs the other's weights. */
export class Workspaces {
  #training: Workspace | undefined;
  #idle: Workspace | undefined;

  constructor(
    private readonly variables: VariableStore,
    private readonly config: RunConfig,
  ) {}

  /** With `isFresh`, one whose variables have no values yet. */
  async forTraining({ isFresh }: { readonly isFresh: boolean }): Promise<Workspace> {
    if (this.#training && !isFresh) return this.#training;
    // An idle one may be showing its weights in the user's layers, which is the trainer's part from now on.
    this.dispose();
    this.#training = await this.#create({ live: true });
    return this.#training;
  }

  /** One on the engine of a cluster, which is the caller's to dispose. */
  forCluster(engine: EngineChoice | undefined): Promise<Workspace> {
    this.dispose();
    return this.#create({ engine, live: true });
  }

  /** The caller's alone until it is given back: a half-read prediction keeps its weights through an evaluation. */
  async borrow(): Promise<Workspace> {
    const idle = this.#idle;
    this.#idle = undefined;
    return idle ?? this.#create({ live: !this.#training });
  }

  giveBack(workspace: Workspace): void {
    if (this.#idle) workspace.dispose();
    else this.#idle = workspace;
  }

  dispose(): void {
    this.#idle?.dispose();
    this.#training?.dispose();
    this.#idle = this.#training = undefined;
  }

  #create(options: { readonly live: boolean; readonly engine?: EngineChoice | undefined }): Promise<Workspace> {
    const { engine, threads, seed } = this.config;
    return Workspace.create(this.variables, { engine, threads, seed, ...options });
  }
}
