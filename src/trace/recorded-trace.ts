// A recording as the session sees it: outputs, extensions, and what each handle stands for.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../graph/graph.js';
import { UnknownFetchError } from '../runtime/errors.js';
import { mapValues } from '../runtime/records.js';
import { formatShape, Value } from '../runtime/value.js';
import { errorAt } from './call-site.js';
import { describeStep } from './description.js';
import { findHandles, isVariable } from './handles.js';
import { variableOf } from './internals.js';
import { listen } from './listen.js';
import { twinIn } from './positions.js';
import type { Recording, Section } from './recording.js';
import {
  type Extension,
  type Handle,
  type InputTypes,
  type Site,
  type StepDescription,
  type Target,
  TextInput,
  type Trace,
  UpdateOp,
} from './trace.js';
import { TracedTensor } from './traced-tensor.js';

export type GraphFunction<Outputs> = (inputs: Record<string, tf.Tensor | TextInput>) => Outputs;

/** Shared by the traces that were made while a function stayed the same. */
export interface Lifetime {
  isOver: boolean;
}

export class RecordedTrace<Outputs> implements Trace<Outputs> {
  readonly graph;
  readonly named;
  readonly feedables;
  readonly encoders;
  readonly variables;
  readonly optimizerSteps;
  readonly outputs: Outputs;
  readonly #recording: Recording;
  readonly #lifetime: Lifetime;
  readonly #added = new Map<Extension, unknown>();

  constructor(recording: Recording, fn: GraphFunction<Outputs>, types: InputTypes, lifetime: Lifetime) {
    this.#lifetime = lifetime;
    this.#recording = recording;
    this.graph = recording.graph;
    this.named = recording.named;
    this.feedables = recording.feedables;
    this.encoders = recording.encoders;
    this.variables = recording.variables.used;
    this.optimizerSteps = recording.optimizerSteps;
    const toInput = ({ shape, dtype }: InputTypes[string], name: string): tf.Tensor | TextInput =>
      dtype === 'string' ? new TextInput(name, shape) : recording.input(name, { shape: [...shape], dtype });
    this.outputs = this.#record(undefined, [], () => fn(mapValues(types, toInput)));
  }

  get isStale(): boolean {
    return this.#lifetime.isOver;
  }

  get automaticNames(): Map<string, Node> {
    const names = new Map<string, Node>();
    for (const [name, { provenance }] of this.#layerOutputs()) names.set(name, provenance.node);
    for (const [index, { gradients, rate }] of this.optimizerSteps.entries()) {
      // Where two optimizers train a variable, the first one's gradient has the name.
      for (const [variable, node] of gradients) {
        if (!names.has(`gradients/${variable}`)) names.set(`gradients/${variable}`, node);
      }
      names.set(index === 0 ? 'learning_rate' : `learning_rate_${index}`, rate);
    }
    return names;
  }

  siteOf(node: Node): Site | undefined {
    return this.#recording.sites.of(node);
  }

  layerOfVariable(name: string): string | undefined {
    const layers = [...this.#recording.layers.applications.outputs().keys()];
    return layers.filter((layer) => name.startsWith(`${layer}/`)).sort((a, b) => b.length - a.length)[0];
  }

  describe(): StepDescription {
    return describeStep(this.#recording);
  }

  extend<Added>(extension: Extension<Added>): Added {
    if (!this.#added.has(extension)) {
      const tensors = this.#namedTensors();
      const given = [...Object.values(tensors), ...this.#layerOutputs().values()];
      const added = this.#record(extension, given, () => extension(this.#withAutomaticNames(tensors)));
      this.#added.set(extension, added);
    }
    return this.#added.get(extension) as Added;
  }

  resolve(handle: Handle): Target {
    if (isVariable(handle)) return { variable: this.#nameOf(handle) };
    const own = this.#counterpartOf(handle);
    if (isVariable(own)) return { variable: this.#nameOf(own) };
    if (own instanceof UpdateOp) return { node: this.#recording.nodeOf(own.tensor), yieldsValue: own.yieldsValue };
    return { node: this.#recording.nodeOf(own), yieldsValue: true };
  }

  #nameOf(variable: tf.Variable | tf.LayerVariable): string {
    const name = this.#recording.options.store.history.names.get(variableOf(variable));
    if (name !== undefined) return name;
    throw new UnknownFetchError(`The variable "${variable.name}" cannot be fetched: the graph does not use it.`);
  }

  #record<Result>(extension: Extension | undefined, given: readonly tf.Tensor[], body: () => Result): Result {
    const recording = this.#recording;
    const section: Section = { recording, extension, tensors: [], given: new Set(given), paths: new Map() };
    recording.sections.push(section);
    try {
      return listen(recording, () => {
        const result = body();
        refusePromise(result);
        section.paths = findHandles(result);
        for (const handle of [...section.paths.values(), ...recording.named.values()]) this.#admit(handle);
        recording.variables.finish();
        return result;
      });
    } catch (error) {
      recording.sections.pop();
      throw error;
    } finally {
      recording.variables.unlist();
    }
  }

  /** Names a returned variable, copies a tensor from outside while it still exists, and refuses frozen randomness. */
  #admit(handle: Handle): void {
    const recording = this.#recording;
    if (handle instanceof UpdateOp) return;
    if (isVariable(handle)) recording.variables.nameOf(variableOf(handle));
    else if (TracedTensor.is(handle) ? handle.provenance.refusal : !handle.isDisposed) recording.nodeOf(handle);
  }

  /** The inputs, the top-level outputs and what `named` marked. */
  #namedTensors(): Record<string, tf.Tensor> {
    const { inputs, named } = this.#recording;
    const outputs = this.outputs instanceof tf.Tensor ? [] : Object.entries(this.outputs ?? {});
    const tensors = [...inputs, ...outputs, ...named].map(([name, handle]) => [
      name,
      handle instanceof tf.LayerVariable ? variableOf(handle) : handle,
    ]);
    return Object.fromEntries(tensors.filter(([, tensor]) => tensor instanceof tf.Tensor));
  }

  #layerOutputs(): Map<string, TracedTensor> {
    const outputs = [...this.#recording.layers.applications.outputs()];
    return new Map(outputs.map(([layer, output]) => [`${layer}/output`, output]));
  }

  /** They are not enumerable, so an extension that goes through all of its tensors meets only those that were named. */
  #withAutomaticNames(tensors: Record<string, tf.Tensor>): Record<string, tf.Tensor> {
    const outputs = this.#layerOutputs();
    for (const [name, node] of this.automaticNames) {
      const get = () => outputs.get(name) ?? this.#recording.tensor(node, { kind: 'graph' });
      if (!Object.hasOwn(tensors, name)) Object.defineProperty(tensors, name, { get });
    }
    return tensors;
  }

  #counterpartOf(handle: tf.Tensor | UpdateOp): Handle {
    const recording = this.#recording;
    const tensor = handle instanceof UpdateOp ? handle.tensor : handle;
    const what = handle instanceof UpdateOp ? 'An update op' : `A tensor of shape ${formatShape(tensor.shape)}`;
    if (!TracedTensor.is(tensor)) {
      if (recording.hasCaptured(tensor)) return handle;
      throw new UnknownFetchError(`${what} cannot be fetched: it was not made by the graph or model function.`);
    }
    const home = tensor.provenance.section;
    if (home.recording === recording) return handle;
    if (home.recording.options.store !== recording.options.store) {
      throw new UnknownFetchError(`${what} cannot be fetched: it belongs to another graph.`);
    }

    if (home.extension) this.extend(home.extension);
    const found = this.#findByKey(handle, home.recording);
    if (found) return found;
    const twin = twinIn(this.#sectionLike(home)!, tensor);
    if (twin) return handle instanceof UpdateOp ? new UpdateOp(twin, handle.yieldsValue) : twin;
    // The weight has been frozen since.
    const isGradient = [...home.paths].some(([path, held]) => held === handle && path.includes('["gradients"]'));
    if (isGradient) return recording.constant(Value.zeros(tensor.provenance.node));
    throw new UnknownFetchError(
      `${what} comes from an earlier run of the function, and this run, for other input shapes or another mode, ` +
        "computes nothing that is surely the same. Mark it with named('someName', tensor), or return it.",
    );
  }

  /**
   * Finds the handle here that has the same name as `handle` has in `other`, or else the same path among the outputs.
   */
  #findByKey(handle: Handle, other: Recording): Handle | undefined {
    const tables = [
      { theirs: other.named, ours: this.#recording.named },
      ...other.sections.map((section) => ({ theirs: section.paths, ours: this.#sectionLike(section)?.paths })),
    ];
    const isOp = handle instanceof UpdateOp;
    for (const { theirs, ours } of tables) {
      for (const [key, candidate] of theirs) {
        const found = candidate === handle ? ours?.get(key) : undefined;
        if (found && isOp === found instanceof UpdateOp) return found;
      }
    }
    return undefined;
  }

  #sectionLike({ extension }: Section): Section | undefined {
    return this.#recording.sections.findLast((own) => own.extension === extension);
  }
}

function refusePromise(result: unknown): void {
  if (!(result instanceof Promise)) return;
  // Whatever follows its first `await` runs outside the trace and fails for that reason alone.
  result.catch(() => {});
  throw errorAt(
    'A graph or model function cannot be async or return a promise: it only describes the step. Load what it needs ' +
      'beforehand, and replace async ops such as tf.booleanMaskAsync() with a mask and tf.where().',
  );
}
