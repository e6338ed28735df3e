// Weights that the user has set on an estimator's layers since it last trained. They replace the newest checkpoint's
// weights in every call, until training has adopted them and saved the result.
import * as v from 'valibot';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { digestOfData } from '../data/fingerprint.js';
import { parseState } from '../runtime/saved-state.js';
import { sameType, type Value } from '../runtime/value.js';
import type { Hook } from '../session/hook.js';
import { hookStateOf } from '../session/saved-session.js';
import type { VariableStore } from '../trace/variable-store.js';

const NAME = 'SetWeights';

/** A digest of the weights that the run last adopted. */
const StateSchema = v.string();

export class SetWeights {
  readonly #values = new Map<string, Value>();
  #hasTrained = false;

  constructor(private readonly variables: VariableStore) {}

  /** Copies what has been set. Call it before anything can restore a checkpoint into the layers. */
  collect(): void {
    for (const { name, live, initialValue } of this.variables.list()) {
      if (live?.takeAssignment()) this.#values.set(name, initialValue(0));
    }
  }

  /** The checkpoint with those weights, which also replace their averages. */
  applyTo(checkpoint: Checkpoint): Checkpoint {
    this.#dropIfTakenUp(hookStateOf(checkpoint, NAME, StateSchema));
    if (this.#values.size === 0) return checkpoint;
    const variables = [...checkpoint.variables.values()].map((variable) => {
      const value = this.#values.get(variable.averageOf ?? variable.name);
      return value && sameType(value, variable) ? { ...variable, value } : variable;
    });
    return new Checkpoint({ ...checkpoint, variables });
  }

  /** The hook that gives them to a training session. A model with no layers from outside needs none. */
  hooks(): Hook[] {
    if (!this.variables.list().some(({ live }) => live)) return [];
    let [takenUp, firstStep]: [string | undefined, number | undefined] = [undefined, undefined];
    const hook: Hook = {
      name: NAME,
      restoreState(state) {
        takenUp = parseState(NAME, v.optional(StateSchema), state);
      },
      afterCreateSession: (session) => {
        firstStep ??= session.globalStep;
        this.#dropIfTakenUp(takenUp);
        if (this.#values.size === 0 || session.globalStep !== firstStep) return;
        takenUp = this.#digest();
        for (const { name, averageOf = name } of session.variables) {
          const value = this.#values.get(averageOf);
          if (value) session.setVariable(name, value);
        }
      },
      saveState: () => takenUp,
      afterCheckpoint: (_, { globalStep }) => {
        if (globalStep === firstStep) return;
        this.#values.clear();
        this.#hasTrained = true;
      },
      // What hooks set during the run is in its checkpoints.
      close: () => this.variables.list().map(({ live }) => live?.takeAssignment()),
    };
    return [hook];
  }

  #digest(): string {
    return digestOfData(Object.fromEntries(this.#values));
  }

  /** A script that is run again sets the same weights again, but its run has already trained past them. */
  #dropIfTakenUp(takenUp: string | undefined): void {
    if (!this.#hasTrained && this.#values.size > 0 && takenUp === this.#digest()) this.#values.clear();
  }
}
