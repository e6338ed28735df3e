// Keeps a `tf.train` optimizer's state in step with an engine. It is copied out when TF.js reads it, as it does to save
// a model or in its own `fit`, and the next call here copies it back in. Otherwise nothing is copied.
import type * as tf from '@tensorflow/tfjs';
import type { Workspace } from '../../session/workspace.js';
import { OptimizerFields, type StatePart } from '../../trace/tfjs/optimizer.js';
import type { ModelRuntime } from '../model/model-runtime.js';

/** Where the state is, and whose it is. */
interface Holder {
  readonly runtime: ModelRuntime;
  readonly weights: readonly tf.LayerVariable[];
  /** The weights' names in the engine. */
  readonly names: readonly string[];
}

const states = new WeakMap<tf.Optimizer, TfjsState>();

export class TfjsState {
  readonly #kind: string;
  readonly #fields: OptimizerFields;
  #holder: Holder | undefined;
  /** The step whose state the fields hold, once it has been copied out. */
  #shownStep: number | undefined;
  /** Whether TF.js has seen the fields, and so may have changed them. */
  #wasShown = true;

  private constructor(optimizer: tf.Optimizer) {
    this.#kind = optimizer.getClassName();
    this.#fields = new OptimizerFields(optimizer, () => this.#show());
  }

  static of(optimizer: tf.Optimizer): TfjsState {
    const state = states.get(optimizer) ?? new TfjsState(optimizer);
    states.set(optimizer, state);
    return state;
  }

  /** Copies the state back into the workspace if TF.js has seen it, and so may have changed it, as `setWeights` does. */
  noticeChange(workspace: Workspace): void {
    if (this.#wasShown) this.lendTo(this.#holder!, workspace);
  }

  /** The workspace has been restored, so whatever the optimizer's fields hold is out of date. */
  discardShown(): void {
    this.#wasShown = false;
    this.#shownStep = undefined;
  }

  /** Copies the state into the optimizer, because another one is about to use the workspace's variables. */
  takeBack(): void {
    this.#show();
    this.#holder = undefined;
  }

  /** From now on the state is in `workspace`. */
  lendTo(holder: Holder, workspace: Workspace): void {
    const previous = this.#holder?.runtime;
    // The model was compiled with another optimizer in between, and this one's state stayed behind.
    if (previous?.model === holder.runtime.model && previous !== holder.runtime) this.#show();
    for (const [part, value] of this.#wasShown ? this.#fields.read(holder.weights) : []) {
      const name = this.#variableFor(part, holder);
      const { shape, dtype } = value;
      // The step has no slots for a weight that is frozen, but they must be there when it is thawed.
      const initialValue = () => this.#fields.unusedSlot(shape);
      workspace.variables.declare({ name, shape, dtype, role: 'optimizer', trainable: false, initialValue });
      workspace.setValue(name, value);
    }
    this.#holder = holder;
    this.#shownStep = undefined;
    this.#wasShown = false;
  }

  #show(): void {
    this.#wasShown = true;
    const holder = this.#holder;
    if (!holder || holder.runtime.globalStep === this.#shownStep) return;
    this.#shownStep = holder.runtime.globalStep;
    this.#fields.write(holder.weights, (part) => holder.runtime.optimizerValue(this.#variableFor(part, holder)));
  }

  #variableFor({ name, index }: StatePart, { names }: Holder): string {
    return index === undefined ? `${this.#kind}/${name}` : `${names[index]}/${this.#kind}/${name}`;
  }
}
