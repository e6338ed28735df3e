import type { SavedState } from '../runtime/saved-state.js';
import type { Value } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';

/** A variable and its value at the checkpoint's step. */
export interface SavedVariable extends VariableInfo {
  readonly value: Value;
}

/** What a checkpoint is made of. */
export interface CheckpointContents {
  /** Exact, also past 2³¹. It is not among `variables`. */
  readonly globalStep: number;
  readonly variables: readonly SavedVariable[];
  /** All that is not a variable: the seed, the input's position and each hook's state. */
  readonly state: Readonly<Record<string, SavedState>>;
  /** The file that it was read from, if any. */
  readonly path?: string | undefined;
}

/** The whole state of a run at one step, in memory. It never changes. */
export class Checkpoint {
  readonly globalStep: number;
  readonly variables: ReadonlyMap<string, SavedVariable>;
  readonly state: Readonly<Record<string, SavedState>>;
  readonly path: string | undefined;

  constructor({ globalStep, variables, state, path }: CheckpointContents) {
    this.globalStep = globalStep;
    this.variables = new Map(variables.map((variable) => [variable.name, variable]));
    this.state = state;
    this.path = path;
  }
}
