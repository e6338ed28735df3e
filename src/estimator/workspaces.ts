// An estimator's engines. They outlive its calls, so that nothing is compiled twice.
import type { EngineChoice } from '../engines/create-engine.js';
import { Workspace } from '../session/workspace.js';
import type { VariableStore } from '../trace/variable-store.js';
import type { RunConfig } from './run-config.js';

/** Keeps separate workspaces for training and for inference, so that neither disturbs the other's weights. */
export class Workspaces {
  #training: Workspace | undefined;
  #idle: Workspace | undefined;

  constructor(
    private readonly variables: VariableStore,
    private readonly config: RunConfig,
  ) {}

  /** Returns the training workspace. With `isFresh`, its variables have no values yet. */
  async forTraining({ isFresh }: { readonly isFresh: boolean }): Promise<Workspace> {
    if (this.#training && !isFresh) return this.#training;
    // The user's layers may be showing an idle workspace's weights. From now on they must show the training weights.
    this.dispose();
    this.#training = await this.#create({ live: true });
    return this.#training;
  }

  /** Creates a workspace on a cluster's engine. The caller must dispose it. */
  forCluster(engine: EngineChoice | undefined): Promise<Workspace> {
    this.dispose();
    return this.#create({ engine, live: true });
  }

  /**
   * The caller has sole use of the workspace until it gives it back, so an evaluation cannot change the weights of a
   * prediction that is still being read.
   */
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
