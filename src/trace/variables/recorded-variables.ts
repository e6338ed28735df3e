// The variables of one trace: making them, naming them on first use, and following what the function assigns.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import { formatType, sameShape, type TensorType, Value } from '../../runtime/value.js';
import type { VariableInfo } from '../../runtime/variables.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import { eagerly } from '../active.js';
import { CallSite, callsBelow, errorAt } from '../call-site.js';
import { type Layer, tfjsEngine, variableOf } from '../internals.js';
import { type Constraint, constraintOf, weightsOf } from '../layers/structure.js';
import type { Recording } from '../recording.js';
import { typeOf, valueToTensor } from '../tensors.js';
import type { TracedVariable } from '../trace.js';
import type { TracedTensor } from '../traced-tensor.js';
import type { VariableStore } from '../variable-store.js';
import type { Initial } from './initializers.js';
import { isFreed, LiveLink } from './live-variable.js';
import type { Birthplace } from './name-history.js';
import { Names } from './names.js';
import { StandIn } from './stand-in.js';

/** A variable that this trace made. */
interface Declaration {
  initial: Initial;
  readonly layer?: Layer;
  readonly birthplace?: Birthplace | undefined;
}

/** A variable that this trace has named. */
interface Entry {
  readonly name: string;
  readonly variable: tf.Variable;
  weight?: tf.LayerVariable | undefined;
  /** Its value at this point of the function. Absent until it is first read. */
  version?: TracedTensor;
  assignedAt?: CallSite;
}

export class RecordedVariables {
  /** The variables that the function read, assigned or made. */
  readonly used = new Set<string>();
  readonly #recording: Recording;
  readonly #store: VariableStore;
  readonly #declarations = new Map<tf.Variable, Declaration>();
  readonly #entries = new Map<tf.Variable, Entry>();
  readonly #byName = new Map<string, Entry>();
  readonly #versions = new WeakSet<TracedTensor>();
  readonly #listed: string[] = [];
  readonly #names: Names;
  #nextWeight: Declaration | undefined;
  #areUpdatesCarried = false;

  constructor(recording: Recording) {
    this.#recording = recording;
    this.#store = recording.options.store;
    this.#names = new Names(this.#store);
  }

  /** The next variable that TF.js makes is this layer's. */
  expectWeight(layer: Layer, initial: Initial): void {
    this.#nextWeight = { layer, initial };
  }

  /** `tf.variable`, and the making of a weight. */
  make(initial: tf.Tensor, trainable: boolean, name = ''): tf.Variable {
    const { draws, layers } = this.#recording;
    if (!this.#nextWeight) layers.refuseSecondCopy();
    const declaration = this.#nextWeight ?? { initial: draws.initialFrom(() => initial), birthplace: this.here() };
    this.#nextWeight = undefined;
    const isInside = declaration.layer ? layers.birthplaceOf(declaration.layer) : declaration.birthplace;
    const type = typeOf(initial);
    const variable = isInside
      ? this.#makeStandIn(type, trainable, name)
      : this.#makeLive(type, trainable, name, declaration);
    this.#declarations.set(variable, declaration);
    return variable;
  }

  /** hookstep's `variable`. The initializer runs only if its value is not known from an earlier trace. */
  declare(name: string, initialize: () => tf.Tensor, trainable: boolean): tf.Variable {
    const { draws, options } = this.#recording;
    const known = options.seed === 0 ? this.#store.get(name) : undefined;
    const initial: Initial = known ? known.initialValue : draws.initialFrom(initialize, name);
    const type = known ?? initial(options.seed, name);
    const variable = this.#makeStandIn(type, trainable && type.dtype === 'float32', name);
    this.#declarations.set(variable, { initial, birthplace: { site: new CallSite(), calls: [] } });
    this.nameOf(variable);
    return variable;
  }

  /** An optimizer's slot or counter. */
  declareState(info: VariableInfo, fill: number | { copyOf: string }): Node {
    const initialValue = (seed: number): Value => {
      if (typeof fill !== 'number') return this.initialValue(fill.copyOf, seed);
      const value = Value.zeros(info);
      value.data.fill(fill);
      return value;
    };
    this.#store.declare({ ...info, initialValue });
    this.used.add(info.name);
    return this.#recording.graph.variable(info.name, info);
  }

  /**
   * Where the current object is being created, or `undefined` if a layer from outside the function is creating it, and
   * will keep it.
   */
  here(): Birthplace | undefined {
    const { layers, stackDepth } = this.#recording;
    return layers.isInOutsideLayer() ? undefined : { site: new CallSite(), calls: callsBelow(stackDepth) };
  }

  /** Setting a weight that was just built to fixed numbers initializes it. Returns whether that was the case. */
  initialize(weight: tf.LayerVariable, value: tf.Tensor): boolean {
    const declaration = this.#declarations.get(variableOf(weight));
    if (!declaration || this.#recording.traced(value).provenance.varies) return false;
    const constraint = constraintOf(weight);
    const cast = () => this.#recording.traced(value).cast(weight.dtype);
    declaration.initial = this.#recording.draws.initialFrom(() => (constraint ? constraint.apply(cast()) : cast()));
    return true;
  }

  nameOf(variable: tf.Variable): string {
    return this.#entryOf(variable).name;
  }

  /** The variable of that name, which need not have been used in this trace so far. */
  find(name: string): tf.Variable {
    if (!this.#byName.has(name)) this.#nameTheRest();
    const entry = this.#byName.get(name);
    if (entry) return entry.variable;
    const known = this.#store.get(name);
    if (known) return this.#enter(new StandIn(known, known.trainable, name), name).variable;
    const names = this.#store.list().map((variable) => variable.name);
    throw errorAt(`There is no variable "${name}".${didYouMean(name, names)} There are ${listNames(names)}.`);
  }

  /** Gives each of the layer's weights its name. */
  adopt(layer: Layer): void {
    for (const { path, variable, weight } of weightsOf(layer)) {
      if (!this.#entries.has(variable)) {
        const key = this.#names.ofLayer(layer, this.#recording.layers.birthplaceOf(layer));
        this.#register(variable, `${key}/${path}`);
      }
      const entry = this.#entries.get(variable)!;
      entry.weight = weight;
      // So that a hook that labels a weight by its name shows the stable one.
      if (weight && StandIn.is(variable)) Object.assign(weight, { name: entry.name });
    }
  }

  current(variable: tf.Variable): TracedTensor {
    const entry = this.#entryOf(variable);
    const { name } = entry;
    const recording = this.#recording;
    if (entry.version) return entry.version;
    const node = recording.graph.variable(name, typeOf(variable));
    return this.#setVersion(entry, recording.tensor(node, { kind: 'variable', name }, { id: variable.id }));
  }

  isVersion(tensor: TracedTensor): boolean {
    return this.#versions.has(tensor);
  }

  /** `Variable.assign`: the rest of the function sees the new value, and a train op stores it. */
  assign(variable: tf.Variable, value: tf.Tensor): void {
    const entry = this.#entryOf(variable);
    const recording = this.#recording;
    checkAssignment(entry.name, variable, value);
    const { origin } = recording.traced(value).provenance;
    this.#setVersion(entry, recording.tensor(recording.nodeOf(value), origin, { id: variable.id, varies: true }));
    entry.assignedAt ??= new CallSite();
  }

  forwardUpdates(): Node[] {
    this.#areUpdatesCarried = true;
    const { graph } = this.#recording;
    return this.#assigned().map(({ name, version }) => graph.add('assign', [version!.provenance.node], { name }));
  }

  /** Those that this trace has named and that are not frozen at this moment. */
  trainable(): tf.Variable[] {
    const frozen = this.#recording.layers.frozen();
    const all = [...this.#entries.keys()];
    return all.filter((variable) => variable.trainable && variable.dtype === 'float32' && !frozen.has(variable));
  }

  constraintOf(name: string): Constraint | undefined {
    const weight = this.#byName.get(name)?.weight;
    return weight && constraintOf(weight);
  }

  initialValue(name: string, seed: number): Value {
    const value = seed === this.#recording.options.seed ? this.declaredValue(name) : undefined;
    return value ?? this.#store.get(name)!.initialValue(seed);
  }

  /** The initial value for this recording's seed, of a variable that it made. */
  declaredValue(name: string): Value | undefined {
    const entry = this.#byName.get(name);
    return entry && this.#declarations.get(entry.variable)?.initial(this.#recording.options.seed, name);
  }

  /** Called when the function, or an extension, has returned. */
  finish(): void {
    this.#nameTheRest();
    this.#names.finish();
    const trainable = new Set(this.trainable());
    for (const { name, variable } of this.#entries.values()) this.#store.setTrainable(name, trainable.has(variable));
    const [lost] = this.#areUpdatesCarried ? [] : this.#assigned();
    if (!lost) return;
    this.#store.warnOnce(
      'lost updates',
      () =>
        `The function changes "${lost.name}" (at ${lost.assignedAt}), but no update op stores the change. ` +
        "An optimizer's minimize() does; without one, return forwardUpdates() and fetch it.",
    );
  }

  /** Takes the stand-ins off TF.js's list of variables. */
  unlist(): void {
    for (const key of this.#listed.splice(0)) delete tfjsEngine().state.registeredVariables[key];
  }

  #makeStandIn(type: TensorType, trainable: boolean, name: string): tf.Variable {
    const variable = new StandIn(type, trainable, name);
    // tf.variableGrads searches this list when it is given no variables.
    const key = `stand-in ${variable.id}`;
    tfjsEngine().state.registeredVariables[key] = variable;
    this.#listed.push(key);
    return variable;
  }

  #makeLive(type: TensorType, trainable: boolean, name: string, declaration: Declaration): tf.Variable {
    const variable = eagerly(() => tf.variable(valueToTensor(Value.zeros(type)), trainable, name));
    const { names } = this.#store.history;
    LiveLink.of(variable).initializeLazily((seed) => declaration.initial(seed, names.get(variable) ?? name));
    return variable;
  }

  #entryOf(variable: tf.Variable): Entry {
    const declaration = this.#declarations.get(variable);
    // Outermost first, so that a cell's or a sublayer's weights are named after the layer that holds it.
    if (!this.#entries.has(variable)) this.#recording.layers.adoptApplying();
    if (!this.#entries.has(variable) && declaration?.layer) this.#recording.layers.adoptHolderOf(declaration.layer);
    const entry = this.#entries.get(variable);
    if (entry) return entry;
    this.#recording.layers.refuseSecondCopy();
    const known = StandIn.is(variable) && !declaration && this.#store.history.names.get(variable);
    return this.#register(variable, known || this.#names.ofVariable(variable, declaration?.birthplace));
  }

  #nameTheRest(): void {
    // An unnamed variable that nothing uses, such as one of a compiled model's optimizer, is not part of the model.
    for (const [variable, { layer }] of this.#declarations) if (layer || variable.name) this.#entryOf(variable);
  }

  #register(variable: tf.Variable, freshName: string): Entry {
    const store = this.#store;
    const known = store.history.names.get(variable);
    const name = known ?? freshName;
    if (this.#byName.has(name)) throw errorAt(`Two variables are both named "${name}". Rename one.`);
    if (known === undefined) {
      const info = { name, ...typeOf(variable), role: 'model', trainable: variable.trainable } as const;
      store.declare({ ...info, ...this.#sourceOf(variable, name) });
    }
    return this.#enter(variable, name);
  }

  #sourceOf(variable: tf.Variable, name: string): Pick<TracedVariable, 'initialValue' | 'live'> {
    if (!StandIn.is(variable)) {
      if (isFreed(variable)) throw errorAt(`The variable "${name}" has been disposed.`);
      const link = LiveLink.of(variable);
      return { initialValue: (seed) => link.initialValue(seed), live: link.as(name) };
    }
    const declaration = this.#declarations.get(variable);
    if (!declaration) {
      throw errorAt(`"${variable.name}" was made inside another model's function. Build it outside both.`);
    }
    variable.name = name;
    return { initialValue: (seed) => copyOf(declaration.initial(seed, name)) };
  }

  #enter(variable: tf.Variable, name: string): Entry {
    const entry = { name, variable };
    this.#store.history.names.set(variable, name);
    this.#entries.set(variable, entry);
    this.#byName.set(name, entry);
    this.used.add(name);
    return entry;
  }

  #setVersion(entry: Entry, version: TracedTensor): TracedTensor {
    entry.version = version;
    this.#versions.add(version);
    return version;
  }

  #assigned(): Entry[] {
    return [...this.#entries.values()].filter(({ assignedAt }) => assignedAt);
  }
}

const copyOf = ({ shape, dtype, data }: Value): Value => new Value(shape, dtype, data.slice());

export function checkAssignment(name: string, variable: tf.Tensor, value: tf.Tensor): void {
  if (value.dtype === variable.dtype && sameShape(value.shape, variable.shape)) return;
  const [has, got] = [variable, value].map(formatType);
  throw errorAt(`"${name}" is ${has}, and cannot be assigned a ${got}.`);
}
