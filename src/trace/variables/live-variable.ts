// Keeps a user's tf.Variable in step with an engine. Whatever TF.js does with a variable goes through its `dataId`,
// so an accessor there fetches the value when it is wanted and notices an assignment. A step pays nothing.
import type * as tf from '@tensorflow/tfjs';
import { type TensorData, Value } from '../../runtime/value.js';
import { errorAt } from '../call-site.js';
import { store, tfjsEngine } from '../internals.js';
import { isSameData, typeOf } from '../tensors.js';
import type { LiveBinding, LiveOwner, LiveVariable } from '../trace.js';

interface Binding {
  readonly owner: LiveOwner;
  readonly name: string;
  /** The owner's version when the variable last agreed with it. */
  shown?: number | undefined;
  /** What the owner began with, if it hides another. */
  readonly began: TensorData | undefined;
  readonly isUsersOwn: boolean;
}

const links = new WeakMap<tf.Variable, LiveLink>();

/** `tf.disposeVariables()` frees a variable's data without marking the variable as disposed. */
export function isFreed(variable: tf.Variable): boolean {
  return variable.isDisposed || !tfjsEngine().state.tensorInfo.has(links.get(variable)?.dataId ?? variable.dataId);
}

export class LiveLink {
  /** How often the user has assigned to the variable. */
  #assignments = 0;
  readonly #variable: tf.Variable;
  readonly #bindings: Binding[] = [];
  #dataId: object;
  /** An owner that is asked for its value may ask for the initial one, and TF.js asks for `dataId` as it frees. */
  #isRefreshing = false;
  /** For a weight that a trace built: its initializer, for as long as the variable has shown no value. */
  #initial: ((seed: number) => Value) | undefined;

  private constructor(variable: tf.Variable) {
    this.#variable = variable;
    this.#dataId = variable.dataId;
    Object.defineProperty(variable, 'dataId', {
      get: () => {
        this.#refresh();
        return this.#dataId;
      },
      set: (dataId: object) => {
        this.#dataId = dataId;
        this.#assignments++;
        this.#writeThrough();
      },
    });
  }

  static of(variable: tf.Variable): LiveLink {
    const link = links.get(variable) ?? new LiveLink(variable);
    links.set(variable, link);
    return link;
  }

  /** The id of the data that the variable holds, which may be out of date. */
  get dataId(): object {
    return this.#dataId;
  }

  /** The variable as one model sees it, under that model's name for it. */
  as(name: string): LiveVariable {
    let seen = this.#assignments;
    return {
      bind: (owner, { isUsersOwn = false } = {}) => this.#bind(owner, name, isUsersOwn),
      takeAssignment: () => {
        if (this.#bindings.at(-1)?.isUsersOwn) this.#refresh();
        const isNew = seen !== this.#assignments;
        seen = this.#assignments;
        return isNew;
      },
    };
  }

  initializeLazily(initial: (seed: number) => Value): void {
    this.#initial = initial;
  }

  initialValue(seed: number): Value {
    if (isFreed(this.#variable)) throw errorAt(`The variable "${this.#variable.name}" has been disposed.`);
    if (this.#bindings.length > 0) this.#refresh();
    const { shape, dtype } = typeOf(this.#variable);
    return this.#initial?.(seed) ?? new Value(shape, dtype, this.#shownData().slice());
  }

  #bind(owner: LiveOwner, name: string, isUsersOwn: boolean): LiveBinding {
    const hidden = this.#bindings.at(-1);
    const binding: Binding = { owner, name, isUsersOwn, began: hidden && owner.read(name) };
    if (hidden) hidden.shown = undefined;
    this.#bindings.push(binding);
    const bindings = this.#bindings;
    return {
      get isShown() {
        return binding === bindings.at(-1);
      },
      hidesAnother: hidden !== undefined,
      release: () => this.#release(binding),
    };
  }

  /** The variable keeps the owner's last value. If the owner only read it, the previous owner's value is unchanged. */
  #release(binding: Binding): void {
    const bindings = this.#bindings;
    if (!bindings.includes(binding)) return;
    const isShown = binding === bindings.at(-1) && !isFreed(this.#variable);
    if (isShown) this.#refresh();
    bindings.splice(bindings.indexOf(binding), 1);
    if (isShown && binding.began && !isSameData(binding.began, this.#shownData())) this.#writeThrough();
  }

  #shownData(): TensorData {
    return tfjsEngine().readSync(this.#dataId);
  }

  #refresh(): void {
    const binding = this.#bindings.at(-1);
    const isStale = binding ? binding.shown !== binding.owner.version : this.#initial;
    if (!isStale || this.#isRefreshing || isFreed(this.#variable)) return;
    this.#isRefreshing = true;
    try {
      const data = binding ? binding.owner.read(binding.name) : this.#initial!(0).data.slice();
      if (binding?.isUsersOwn && !isSameData(data, this.#shownData())) this.#assignments++;
      this.#show(data);
      this.#initial = undefined;
      if (binding) binding.shown = binding.owner.version;
    } finally {
      this.#isRefreshing = false;
    }
  }

  /** What `Variable.assign` does, without making a tensor: this may run inside a kernel or a trace. */
  #show(data: TensorData): void {
    const engine = tfjsEngine();
    const variable = this.#variable;
    const { backend } = engine.state.tensorInfo.get(this.#dataId)!;
    engine.disposeTensor(variable);
    this.#dataId = store({ ...typeOf(variable), data }, backend);
    engine.trackTensor(variable, backend);
  }

  #writeThrough(): void {
    const binding = this.#bindings.at(-1);
    if (!binding) return;
    binding.owner.write(binding.name, this.#shownData());
    binding.shown = binding.owner.version;
  }
}
