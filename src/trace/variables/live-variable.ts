// Keeps a user's tf.Variable in step with an engine. Whatever TF.js does with a variable goes through its `dataId`,
// so an accessor there fetches the value when it is wanted and notices an assignment. A step pays nothing.
import type * as tf from '@tensorflow/tfjs';
import type { TensorData, Value } from '../../runtime/value.js';
import { eagerly } from '../active.js';
import { errorAt } from '../call-site.js';
import { store, tfjsEngine } from '../internals.js';
import { tensorToValue, typeOf } from '../tensors.js';
import type { LiveOwner } from '../trace.js';

interface Binding {
  readonly owner: LiveOwner;
  readonly name: string;
  /** The owner's version when the variable last agreed with it. */
  shown?: number | undefined;
}

const links = new WeakMap<tf.Variable, LiveLink>();

export class LiveLink {
  readonly #variable: tf.Variable;
  readonly #bindings: Binding[] = [];
  #dataId: object;
  #isBusy = false;
  /** For a weight that a trace built: its initializer, until a seed is known or someone looks. */
  #initial: ((seed: number) => Value) | undefined;

  private constructor(variable: tf.Variable) {
    this.#variable = variable;
    this.#dataId = variable.dataId;
    Object.defineProperty(variable, 'dataId', {
      get: () => {
        this.#refresh();
        return this.#dataId;
      },
      set: (dataId: object) => this.#assigned(dataId),
    });
  }

  static of(variable: tf.Variable): LiveLink {
    const link = links.get(variable) ?? new LiveLink(variable);
    links.set(variable, link);
    return link;
  }

  initializeLazily(initial: (seed: number) => Value): void {
    this.#initial = initial;
  }

  initialValue(seed: number): Value {
    if (this.#initial) return this.#initial(seed);
    if (this.#variable.isDisposed) throw errorAt(`The variable "${this.#variable.name}" has been disposed.`);
    return eagerly(() => tensorToValue(this.#variable));
  }

  bind(owner: LiveOwner, name: string): { release(): void } {
    const bindings = this.#bindings;
    const binding: Binding = { owner, name };
    const previous = bindings.at(-1);
    if (previous) previous.shown = undefined;
    bindings.push(binding);
    this.#initial = undefined;
    return {
      release: () => {
        if (!bindings.includes(binding)) return;
        if (bindings.length === 1) this.#refresh();
        bindings.splice(bindings.indexOf(binding), 1);
      },
    };
  }

  #refresh(): void {
    if (this.#isBusy || this.#variable.isDisposed) return;
    const binding = this.#bindings.at(-1);
    const initial = this.#initial;
    if (binding && binding.shown !== binding.owner.version) {
      this.#show(binding.owner.read(binding.name));
      binding.shown = binding.owner.version;
    } else if (initial) {
      this.#initial = undefined;
      this.#show(initial(0).data.slice());
    }
  }

  /** What `Variable.assign` does, without making a tensor: this may run inside a kernel or a trace. */
  #show(data: TensorData): void {
    const engine = tfjsEngine();
    const variable = this.#variable;
    const { backend } = engine.state.tensorInfo.get(this.#dataId)!;
    this.#isBusy = true;
    engine.disposeTensor(variable);
    this.#dataId = store({ ...typeOf(variable), data }, backend);
    // Tracking counts the buffer only if it is new to the engine.
    engine.state.tensorInfo.delete(this.#dataId);
    engine.trackTensor(variable, backend);
    this.#isBusy = false;
  }

  #assigned(dataId: object): void {
    this.#dataId = dataId;
    const binding = this.#bindings.at(-1);
    if (!binding) return;
    binding.owner.write(binding.name, tfjsEngine().readSync(dataId));
    binding.shown = binding.owner.version;
  }
}
