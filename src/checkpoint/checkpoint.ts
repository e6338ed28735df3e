import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex } from '@noble/hashes/utils';
import { checkArgument, is, type Rule, rule } from '../runtime/options.js';
import type { SavedState } from '../runtime/saved-state.js';
import { bytesOf } from '../runtime/value.js';
import { checkFinite } from './finite.js';
import { type CheckpointContents, type SavedVariable, writeCheckpointFile } from './format.js';
import { copyState } from './state.js';

export type { SavedVariable } from './format.js';

/** A checkpoint that is safely on disk. */
export interface SavedCheckpoint {
  readonly path: string;
  readonly globalStep: number;
}

/** The complete state of a run at one step, held in memory. A checkpoint is immutable. */
export class Checkpoint {
  readonly globalStep: number;
  /** The variables by name, not including the global step. */
  readonly variables: ReadonlyMap<string, SavedVariable>;
  /** Everything other than variables: the seed, the input's position and each hook's state. */
  readonly state: Readonly<Record<string, SavedState>>;
  /** The file that it was read from, if any. */
  readonly path: string | undefined;

  /** @internal Takes ownership of the variables' values, and copies the state. */
  constructor({ globalStep, variables, state, path }: CheckpointContents) {
    this.globalStep = globalStep;
    this.variables = new Map(variables.map((variable) => [variable.name, variable]));
    this.state = copyState(state);
    this.path = path;
  }

  /** Writes one safetensors file atomically. Throws `NanLossError` if a variable holds NaN or infinity. */
  async save(path: string): Promise<void> {
    checkArgument('Checkpoint.save: the path', path, is.nonEmptyString);
    await checkFinite(this);
    await writeCheckpointFile(path, { ...this, variables: [...this.variables.values()] });
  }

  /**
   * Returns the checkpoint that evaluation and export use. It has only the model's variables, each replaced by its
   * running average if it has one.
   */
  forInference(): Checkpoint {
    const all = [...this.variables.values()];
    const averages = new Map(all.map(({ averageOf, value }) => [averageOf, value]));
    const variables = all
      .filter(({ role }) => role === 'model')
      .map((variable) => ({ ...variable, value: averages.get(variable.name) ?? variable.value }));
    return new Checkpoint({ globalStep: this.globalStep, variables, state: this.state });
  }

  /** The SHA-256, in hexadecimal, of the bytes of the model's variables in the order of their names. */
  weightsSha256(): string {
    const hash = sha256.create();
    for (const name of [...this.variables.keys()].sort()) {
      const { role, value } = this.variables.get(name)!;
      if (role === 'model') hash.update(bytesOf(value.data));
    }
    return bytesToHex(hash.digest());
  }
}

export const isCheckpoint: Rule = rule(
  'a Checkpoint, such as loadCheckpoint gives',
  (value) => value instanceof Checkpoint,
);
