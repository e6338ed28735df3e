// One run of a function, turned into a graph kernel by kernel. TF.js's own tape stays open throughout, so its autodiff
// can differentiate any tensor afterwards. listen.ts routes TF.js's calls here.
import * as tf from '@tensorflow/tfjs';
import { Graph, type Node } from '../graph/graph.js';
import { RANDOM_KEY_INPUT } from '../graph/random.js';
import { HookstepError, messageOf, ResourceExhaustedError } from '../runtime/errors.js';
import type { Shape, TensorType, Value } from '../runtime/value.js';
import { formatCount } from '../runtime/wording.js';
import { activeRecording, withRecording } from './active.js';
import { CallSite, errorAt } from './call-site.js';
import type { Summary } from './description.js';
import { type KernelAttrs, type Operands, offTape, type TapeEntry, tfjsEngine } from './internals.js';
import { AppliedLayers } from './layers/applied-layers.js';
import { LOWERINGS, lowerKernel } from './lowerings/lower-kernel.js';
import { Replay } from './replay.js';
import { Sites } from './sites.js';
import { isGraphDType, tensorToValue } from './tensors.js';
import type { Encoder, Extension, Handle, OptimizerStep, Settings } from './trace.js';
import { type KernelCall, mapOperands, type Origin, type Provenance, TracedTensor } from './traced-tensor.js';
import type { VariableStore } from './variable-store.js';
import { Draws } from './variables/draws.js';
import { RecordedVariables } from './variables/recorded-variables.js';

/** About seven times an LSTM of 1,000 time steps with its gradients. */
export const MOST_NODES = 500_000;

/** Even when there is just one result. */
const KERNELS_THAT_GIVE_LISTS = new Set(['Unpack', 'SplitV']);

/** The part of a trace that the function itself made, or that one extension did. */
export interface Section {
  readonly recording: Recording;
  readonly extension: Extension | undefined;
  /** In the order they were made. */
  readonly tensors: TracedTensor[];
  /** What an extension may use of the sections before it. */
  readonly given: ReadonlySet<unknown>;
  /** Each handle in what was returned, by its path there. */
  paths: ReadonlyMap<string, Handle>;
}

export interface RecordingOptions {
  readonly store: VariableStore;
  readonly training: boolean | undefined;
  readonly replicas: number;
  /** Keys the initial values that the function draws as it runs. */
  readonly seed: number;
  /** The same function, recorded once more with another seed. */
  redraw(seed: number): Recording;
  /** The same function and extensions, recorded once more `withSites`. */
  retraceWithSites(): Recording;
  /** Notes the user's line for each kernel. Capturing the stack makes tracing several times slower. */
  readonly withSites?: boolean;
  /**
   * Makes the recording a probe of this full one. A probe is only compared with other probes, so it leaves out the
   * layers and gradients that TF.js alone defines.
   */
  readonly probeOf?: Recording;
  /** In a dry run, the value of each input, variable and random tensor. */
  readonly valueOfLeaf?: (leaf: TracedTensor) => Value;
}

export class Recording {
  readonly graph = new Graph();
  readonly tape: TapeEntry[] = [];
  readonly sections: Section[] = [];
  readonly inputs = new Map<string, TracedTensor>();
  readonly named = new Map<string, Handle>();
  readonly feedables = new Map<string, Value>();
  readonly encoders = new Map<string, Encoder>();
  readonly nameCounts = new Map<string, number>();
  /** Every kernel that the function ran, in order, those of gradients included. */
  readonly calls: KernelCall[] = [];
  /** These four are what a description needs beyond the kernels. */
  readonly summaries = new WeakMap<TracedTensor, Summary>();
  readonly settings: Record<string, Settings[string]> = {};
  readonly losses: TracedTensor[] = [];
  readonly trained = new Set<string>();
  readonly optimizerSteps: OptimizerStep[] = [];
  readonly sites = new Sites(this);
  readonly variables: RecordedVariables;
  readonly layers: AppliedLayers;
  readonly draws: Draws;
  /** How deep the stack is outside the function that is running. */
  stackDepth = 0;
  /** Where `minimize` was called, in a recording `withSites`. */
  settingsSite: CallSite | undefined;
  /** Whether the user's code has defined a gradient, or blocked one. */
  hasCustomGradient = false;
  /** The kernels that those gradients ran. */
  readonly customGradientCalls: KernelCall[] = [];
  readonly #captured = new WeakMap<tf.Tensor, TracedTensor>();
  readonly #replay: Replay;
  #randomSites = 0;

  constructor(readonly options: RecordingOptions) {
    this.variables = new RecordedVariables(this);
    this.layers = new AppliedLayers(this);
    this.draws = new Draws(this);
    this.#replay = new Replay(options.valueOfLeaf ?? refuseRead);
  }

  get section(): Section {
    return this.sections.at(-1)!;
  }

  tensor(node: Node, origin: Origin, { id, ...rest }: Partial<Provenance> & { id?: number } = {}): TracedTensor {
    const { section } = this;
    if (this.graph.nodes.length > MOST_NODES) refuseSize();
    const tensor = new TracedTensor({ varies: origin.kind !== 'constant', ...rest, section, node, origin }, id);
    section.tensors.push(tensor);
    return tensor;
  }

  input(name: string, type: TensorType): TracedTensor {
    const tensor = this.tensor(this.graph.input(name, type), { kind: 'input', name });
    this.inputs.set(name, tensor);
    return tensor;
  }

  constant(value: Value, extras: Pick<Provenance, 'refusal'> & { id?: number } = {}): TracedTensor {
    const { graph } = this;
    const { data, shape, dtype } = value;
    // Zeros and ones as large as a batch are common, and need not be stored.
    const isUniform = data.length > 1 && data.every((element) => Object.is(element, data[0]));
    const node = isUniform ? graph.add('broadcast', [graph.scalar(data[0]!, dtype)], { shape }) : graph.constant(value);
    return this.tensor(node, { kind: 'constant', value }, extras);
  }

  /** Fresh numbers in [0, 1) on each step. */
  uniform(shape: Shape): TracedTensor {
    const key = this.graph.input(RANDOM_KEY_INPUT, { shape: [2], dtype: 'int32' });
    const site = this.#randomSites++;
    return this.tensor(this.graph.add('random', [key], { site, shape: [...shape] }), { kind: 'random', site });
  }

  /** What any tensor stands for here: a variable's current version, or a copy of a tensor from outside. */
  traced(tensor: tf.Tensor): TracedTensor {
    if (TracedTensor.is(tensor)) {
      if (tensor.provenance.section.recording === this) return tensor;
      if (tensor.provenance.varies) refuseForeign();
    } else if (tensor instanceof tf.Variable) {
      return this.variables.current(tensor);
    }
    let copy = this.#captured.get(tensor);
    if (!copy) {
      if (tensor.isDisposed) throw errorAt('The function uses a tensor that has been disposed.');
      if (!isGraphDType(tensor.dtype)) throw errorAt(`A step cannot compute with a tensor of dtype ${tensor.dtype}.`);
      copy = this.constant(tensorToValue(tensor), { id: tensor.id });
      this.#captured.set(tensor, copy);
    }
    return copy;
  }

  hasCaptured(tensor: tf.Tensor): boolean {
    return this.#captured.has(tensor);
  }

  nodeOf(tensor: tf.Tensor): Node {
    const { node, refusal } = this.traced(tensor).provenance;
    if (refusal) throw refusal();
    return node;
  }

  runKernel(name: string, given: Operands, attrs: KernelAttrs = {}): tf.Tensor | tf.Tensor[] {
    const operands = mapOperands(given, (operand) => this.traced(operand));
    const all = Object.values(operands) as TracedTensor[];
    const varies = all.some(({ provenance }) => provenance.varies);
    const refusal = all.find(({ provenance }) => provenance.refusal)?.provenance.refusal;
    if (varies && refusal) throw refusal();
    if (this.section.extension) this.#checkGiven(all);

    const outputs: TracedTensor[] = [];
    const site = this.options.withSites ? new CallSite() : undefined;
    const call = { name, operands, attrs, outputs, layer: this.layers.outermost, site };
    this.calls.push(call);
    const firstId = this.graph.nodes.length;
    for (const [output, node] of this.#lower(name, operands, attrs).entries()) {
      outputs.push(this.tensor(node, { kind: 'kernel', call, output }, { varies, refusal }));
    }
    this.sites.note(call, firstId);
    if (outputs[0]?.provenance.node.op === 'hostCall' && !LOWERINGS[name]) this.#warnOfHostCall(name);
    if (tfjsEngine().isTapeOn()) putOnTape(call);
    return outputs.length > 1 || KERNELS_THAT_GIVE_LISTS.has(name) ? [...outputs] : outputs[0]!;
  }

  /** Makes descriptions show `summary` in place of the kernels that computed `tensor`. Returns the tensor. */
  summarize<Result extends tf.Tensor>(tensor: Result, { operands, ...rest }: Summary): Result {
    if (TracedTensor.is(tensor) && !operands.includes(tensor)) {
      this.summaries.set(tensor, { ...rest, operands: operands.map((operand) => this.traced(operand)) });
    }
    return tensor;
  }

  /** The value of a tensor that has one: a constant, or anything in a dry run. */
  read(tensor: TracedTensor): Value {
    const { varies, refusal } = tensor.provenance;
    if (varies && !this.options.valueOfLeaf) refuseRead();
    if (refusal && activeRecording()) throw refusal();
    return this.#replay.valueOf(tensor);
  }

  #lower(name: string, operands: Operands<TracedTensor>, attrs: KernelAttrs): Node[] {
    const nodes: Record<string, Node> = {};
    for (const key in operands) nodes[key] = operands[key]!.provenance.node;
    try {
      return withRecording(undefined, () => offTape(() => lowerKernel(this.graph, name, nodes, attrs)));
    } catch (cause) {
      const message = cause instanceof HookstepError ? cause.message : `${name} failed: ${messageOf(cause)}`;
      throw errorAt(message, new CallSite(), { cause });
    }
  }

  #warnOfHostCall(kernel: string): void {
    // One warning covers an op and its gradient kernels.
    this.options.store.warnOnce(
      `host call ${kernel.replace(/(Grad|Backprop\w+)$/, '')}`,
      () =>
        `${kernel} is not compiled, so each step makes a host call into TF.js for it. ` +
        'The result is the same, but slower. See docs/operations.md for what is compiled.',
    );
  }

  /** A tensor that an extension has closed over would work in this trace and in no later one. */
  #checkGiven(operands: readonly TracedTensor[]): void {
    const { section } = this;
    const isAllowed = (operand: TracedTensor): boolean => {
      const { varies, section: home } = operand.provenance;
      return !varies || home === section || section.given.has(operand) || this.variables.isVersion(operand);
    };
    if (operands.every(isAllowed)) return;
    // A gradient reaches back to whatever the loss was computed from.
    const isInGradient = tfjsEngine().state.scopeStack.some(({ name }) => name === 'backward');
    if (!isInGradient) refuseForeign();
  }
}

function putOnTape({ name, operands, attrs, outputs }: KernelCall): void {
  const engine = tfjsEngine();
  // Nothing here is ever freed or overwritten, so the tape can keep the tensors themselves instead of clones.
  engine.addTapeNode(name, operands, outputs, null, engine.getTensorsForGradient(name, operands, outputs), attrs);
  const entry = engine.state.activeTape!.at(-1);
  if (entry?.outputs !== outputs || entry.gradient) return;
  const site = new CallSite();
  entry.gradient = () => {
    const remedy = 'Wrap its result in stopGradient(), or give it a gradient with tf.customGrad().';
    throw errorAt(`The loss depends on a variable through ${name}, which has no gradient. ${remedy}`, site);
  };
}

function refuseRead(): never {
  throw errorAt(
    activeRecording()
      ? 'A model function cannot read the value of a tensor: it runs once, to build the step, before there are ' +
          'values. Fetch the tensor in a hook, choose with tf.where() instead of "if", or look with dryRun().'
      : 'This tensor is part of a traced step and holds no value. Fetch it, with session.run() or in a hook.',
  );
}

function refuseForeign(): never {
  throw errorAt(
    'This tensor belongs to another run of a graph or model function. Do not keep tensors between runs, and in ' +
      'graph.extend() use only the tensors that it gives you: named() adds to those.',
  );
}

function refuseSize(): never {
  throw new ResourceExhaustedError(
    `The step has more than ${formatCount(MOST_NODES)} operations, which is the limit. Loops and recurrent ` +
      `layers are unrolled, so cut long sequences into shorter ones. (at ${new CallSite()})`,
  );
}
