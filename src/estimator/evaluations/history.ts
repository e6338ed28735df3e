// The results of a run's scheduled evaluations, which travel in its checkpoints.
import type { Evaluation } from '../../session/hook.js';

/** One result in the history of a run. */
export type PastEvaluation = Pick<Evaluation, 'name' | 'globalStep' | 'metrics'>;

export type HistoryState = {
  /** Oldest first. */
  readonly history: readonly PastEvaluation[];
  /** By evaluation. */
  readonly directions: Readonly<Record<string, Evaluation['directions']>>;
};

export class History {
  #state: HistoryState;

  constructor({ history = [], directions = {} }: Partial<HistoryState> = {}) {
    this.#state = { history, directions };
  }

  get state(): HistoryState {
    return this.#state;
  }

  /** Takes the place of an earlier result of the same name and step. */
  add({ name, globalStep, metrics, directions }: Evaluation): void {
    const others = this.#state.history.filter((past) => past.name !== name || past.globalStep !== globalStep);
    this.#state = {
      history: [...others, { name, globalStep, metrics: { ...metrics } }],
      directions: { ...this.#state.directions, [name]: directions },
    };
  }

  /** A copy of the last result of the evaluation called `name`. */
  latest(name: string): Evaluation | undefined {
    const past = this.#state.history.findLast((each) => each.name === name);
    return past && { ...past, metrics: { ...past.metrics }, directions: this.#state.directions[name]! };
  }

  /** -1 before the first. */
  latestStep(name: string): number {
    return this.latest(name)?.globalStep ?? -1;
  }
}
