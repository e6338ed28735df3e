// What tracing gives the rest of hookstep. Nothing outside this folder touches TF.js's internals.
import type { LayerVariable, Tensor } from '@tensorflow/tfjs';
import type { Graph, Node, NodeOf } from '../graph/graph.js';
import type { SourceLine } from '../runtime/diagnosis.js';
import type { Json } from '../runtime/saved-state.js';
import type { DType, Feed, Shape, TensorData, Value } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { ModelDescription } from './model-description.js';

/** The type of each input of a traced function. A string input gets a {@link TextInput} instead of a tensor. */
export type InputTypes = Readonly<Record<string, { readonly shape: Shape; readonly dtype: DType | 'string' }>>;

/** Named settings in a form that can be stored, compared with `===` and shown in a message. */
export type Settings = Readonly<Record<string, string | number | boolean>>;

/** What a training step computes, in the two parts that a run compares separately. */
export interface StepDescription {
  readonly model: ModelDescription;
  /** Each optimizer's settings, dropout and noise, batch norm's momentum, constraints, and what is frozen. */
  readonly settings: Settings;
}

/** A placeholder for a column of strings in a model function. Only feature columns accept it. */
export class TextInput {
  readonly dtype = 'string';
  readonly shape: Shape;
  /** @internal The input's name in a batch. */
  readonly key: string;

  /** @internal */
  constructor(key: string, shape: Shape) {
    this.key = key;
    this.shape = shape;
  }
}

/** Computes one input of the graph from a batch, on the host. */
export interface Encoder {
  /** Enough to make the same encoder again from an export. Absent when it holds a closure. */
  readonly spec: Json | undefined;
  encode(batch: Readonly<Record<string, Feed | { shape: Shape; dtype: 'string'; data: readonly string[] }>>): Feed;
}

/** An op that changes variables when it is fetched, and only then. `Result` is the result of fetching it. */
export class UpdateOp<Result = unknown> {
  /** For the type checker only. */
  declare readonly resultType: Result;
  /** @internal Leads to every assignment. */
  readonly tensor: Tensor;
  /** @internal False when fetching it gives `undefined`. */
  readonly yieldsValue: boolean;

  /** @internal */
  constructor(tensor: Tensor, yieldsValue: boolean) {
    this.tensor = tensor;
    this.yieldsValue = yieldsValue;
  }
}

/** A value of a traced function that can be fetched. */
export type Handle = Tensor | LayerVariable | UpdateOp;

/** What a handle stands for in one trace. */
export type Target = { readonly node: Node; readonly yieldsValue: boolean } | { readonly variable: string };

/** Where a node came from. */
export interface Site {
  /** The TF.js kernel. In the backward pass, it is the kernel whose gradient the node is part of. */
  readonly kernel: string;
  readonly direction: 'forward' | 'backward';
  /** The innermost layer, named as in its variables' names. */
  readonly layer: string | undefined;
  /** The kernel's operands in the forward pass. */
  readonly operands: readonly Node[];
  /** The user's own call, if there is one. The first use traces the function again. */
  source(): SourceLine | undefined;
}

/** What one `minimize` added to a trace. */
export interface OptimizerStep {
  /** `adam`, as in its slots' names. */
  readonly name: string;
  /** The train op's node. */
  readonly node: Node;
  readonly loss: Node;
  readonly rate: Node;
  /** The number of steps after which the rate's schedule is over. It is infinite if there is no known end. */
  readonly scheduleLength: number;
  /** The variables that it was to train, whether or not the loss depends on them. */
  readonly variables: readonly string[];
  /** By variable name, before clipping. */
  readonly gradients: ReadonlyMap<string, Node>;
  /** The same gradients, but of a row-sparse one only the rows that the batch looked up. */
  readonly gradientRows: readonly Node[];
  /** To the weights and the optimizer's state. */
  readonly assignments: readonly (NodeOf<'assign'> | NodeOf<'assignRows'>)[];
  /** With accumulated gradients, whether this run applies them. */
  readonly gate: Node | undefined;
  /**
   * A run that includes one of these throws, and assigns nothing, if the step may diverge. `limited` also bounds the
   * loss. Synchronous replicas have none, since one that threw would leave the others waiting.
   */
  readonly guards: { readonly finite: Node; readonly limited: Node } | undefined;
}

/** Adds operations to a finished trace. It is given the named tensors and the inputs. */
export type Extension<Outputs = unknown> = (tensors: Readonly<Record<string, Tensor>>) => Outputs;

/** One run of a function, for one set of input types, as a graph. */
export interface Trace<Outputs = unknown> {
  readonly graph: Graph;
  /** What the function returned. Its tensors are handles: they have a shape and no values. */
  readonly outputs: Outputs;
  /** What `named` marked. */
  readonly named: ReadonlyMap<string, Handle>;
  /** The default of each input that `feedable` made. */
  readonly feedables: ReadonlyMap<string, Value>;
  /** How to compute each input that `encodedInput` made. */
  readonly encoders: ReadonlyMap<string, Encoder>;
  /** The variables that the function read, assigned or made. */
  readonly variables: ReadonlySet<string>;
  readonly optimizerSteps: readonly OptimizerStep[];
  /** `<layer>/output`, `gradients/<variable>` and `learning_rate`. */
  readonly automaticNames: ReadonlyMap<string, Node>;
  /** Absent for a node that no kernel made, such as an input or an optimizer's arithmetic. */
  siteOf(node: Node): Site | undefined;
  /** The innermost layer that holds the variable, or whose variable it is a slot of. */
  layerOfVariable(name: string): string | undefined;
  /** True once the function is known to compute something else now. Trace it again. */
  readonly isStale: boolean;
  /** Describes the computation up to the loss. The result depends on the input shapes. */
  describe(): StepDescription;
  /**
   * Finds a handle from this or another trace of the same function: by its name, by its path in what the function or
   * an extension returned, or by its position when the ops that lead to it are the same. It never guesses.
   */
  resolve(handle: Handle): Target;
  /**
   * Runs `extension` on this trace and returns its result. Later calls with the same extension return the cached
   * result.
   */
  extend<Added>(extension: Extension<Added>): Added;
}

/** A variable as tracing knows it. An engine holds its current value. */
export interface TracedVariable extends VariableInfo {
  /** The initializer's result for this seed, or the own value of a variable that was built outside. */
  initialValue(seed: number): Value;
  /** Present on a variable that was built outside the traced function, where users can still reach it. */
  readonly live?: LiveVariable;
}

/** Keeps a user's `tf.Variable` in step with an engine, at no cost until the variable is read. */
export interface LiveVariable {
  /**
   * Until `release`, the variable shows `owner`'s value, and assigning to it writes there. The newest owner wins. With
   * `isUsersOwn`, as under `fit`, what the owner changes counts as the user's assignment.
   */
  bind(owner: LiveOwner, options?: { readonly isUsersOwn?: boolean }): LiveBinding;
  /** Whether the user has assigned to the variable since this was last asked, or since it was first traced. */
  takeAssignment(): boolean;
}

export interface LiveBinding {
  /** False while a newer owner has the variable. */
  readonly isShown: boolean;
  /** Whether it took the variable from another owner. */
  readonly hidesAnother: boolean;
  release(): void;
}

export interface LiveOwner {
  /** Changes whenever the owner's variables may have. */
  readonly version: number;
  read(name: string): TensorData;
  write(name: string, data: TensorData): void;
}
