// Keeps a `tf.train` optimizer's slots in step with an engine. Accessors on its fields copy them out when TF.js looks,
// as it does to save a model or in its own `fit`, and the next call here copies them back in. Otherwise nothing moves.
import * as tf from '@tensorflow/tfjs';
import { sameShape, Value } from '../../runtime/value.js';
import type { Workspace } from '../../session/workspace.js';
import { tensorToValue, valueToTensor } from '../../trace/tensors.js';
import type { ModelRuntime } from '../model/model-runtime.js';
import { type StockRule, stockRuleOf } from './stock-rules.js';

type Slots = { readonly originalName: string; readonly variable: tf.Variable }[];

/** TF.js finds a slot by its weight's place among the trainable ones. */
export interface TrainedWeights {
  readonly runtime: ModelRuntime;
  readonly weights: readonly tf.LayerVariable[];
  readonly names: readonly string[];
}

const links = new WeakMap<tf.Optimizer, StockState>();

export class StockState {
  readonly #name: string;
  readonly #rule: StockRule;
  /** What the optimizer's fields really hold. */
  readonly #fields: Record<string, Slots | tf.Variable> = {};
  #holder: TrainedWeights | undefined;
  #shownStep: number | undefined;
  #wasTouched = true;

  private constructor(optimizer: tf.Optimizer) {
    this.#name = optimizer.getClassName();
    this.#rule = stockRuleOf(optimizer);
    for (const field of Object.keys({ ...this.#rule.slots, ...this.#rule.counters })) {
      this.#fields[field] = Reflect.get(optimizer, field);
      Object.defineProperty(optimizer, field, {
        get: () => this.#touch()[field],
        set: (value) => {
          this.#touch()[field] = value;
        },
      });
    }
  }

  /** From now on the state is in `workspace`. */
  static lend(optimizer: tf.Optimizer, holder: TrainedWeights, workspace: Workspace): void {
    const link = links.get(optimizer) ?? new StockState(optimizer);
    links.set(optimizer, link);
    const previous = link.#holder?.runtime;
    // The model was compiled with another optimizer in between, and this one's state stayed behind.
    if (previous?.model === holder.runtime.model && previous !== holder.runtime) link.#touch();
    if (link.#wasTouched) link.#copyIn(holder, workspace);
    link.#holder = holder;
    link.#shownStep = undefined;
    link.#wasTouched = false;
  }

  #touch(): Record<string, Slots | tf.Variable> {
    this.#wasTouched = true;
    const holder = this.#holder;
    if (holder && holder.runtime.globalStep !== this.#shownStep) {
      this.#shownStep = holder.runtime.globalStep;
      tf.tidy(() => this.#copyOut(holder));
    }
    return this.#fields;
  }

  #copyOut({ runtime, weights, names }: TrainedWeights): void {
    for (const [field, slot] of Object.entries(this.#rule.slots)) {
      const slots = this.#fields[field] as Slots;
      tf.dispose(slots.splice(0).map(({ variable }) => variable));
      for (const [place, { name, shape }] of weights.entries()) {
        const stored = runtime.optimizerValue(`${names[place]}/${this.#name}/${slot}`);
        const value = stored ?? Value.zeros({ shape: shape as number[], dtype: 'float32' });
        slots.push({ originalName: `${name}/${slot}`, variable: valueToTensor(value).variable(false) });
      }
    }
    for (const [variable, name] of this.#counters()) variable.assign(valueToTensor(runtime.optimizerValue(name)!));
  }

  /** Slots that TF.js made for another set of weights are left aside. */
  #copyIn({ weights, names }: TrainedWeights, workspace: Workspace): void {
    const fits = ({ variable }: Slots[number], place: number): boolean =>
      !variable.isDisposed && sameShape(variable.shape, weights[place]!.shape as number[]);
    const lists = Object.entries(this.#rule.slots).map(
      ([field, slot]) => [slot, this.#fields[field] as Slots] as const,
    );
    if (!lists.every(([, slots]) => slots.length === weights.length && slots.every(fits))) return;
    for (const [slot, slots] of lists) {
      for (const [place, { variable }] of slots.entries()) {
        const name = `${names[place]}/${this.#name}/${slot}`;
        if (workspace.variables.get(name)) workspace.setValue(name, tensorToValue(variable));
      }
    }
    for (const [variable, name] of this.#counters()) workspace.setValue(name, tensorToValue(variable));
  }

  #counters(): (readonly [variable: tf.Variable, name: string])[] {
    return Object.keys(this.#rule.counters ?? {})
      .map((field) => [this.#fields[field] as tf.Variable, `${this.#name}/${field}`] as const)
      .filter(([variable]) => !variable.isDisposed);
  }
}
