// The private parts of TF.js that tracing depends on, and the means to replace them for a while. Several copies of
// TF.js's core may be loaded. They share one engine, so that is where to listen.
import * as tf from '@tensorflow/tfjs';
import { TraceError } from '../runtime/errors.js';
import type { Feed } from '../runtime/value.js';

export type Layer = tf.layers.Layer;

/** A kernel's operands, by name or as a list. An optional one may be absent. */
export type Operands<T = tf.Tensor> = Record<string, T | undefined>;
export type KernelAttrs = Record<string, unknown>;

export interface TapeEntry {
  readonly outputs: readonly tf.Tensor[];
  gradient?: (...dys: unknown[]) => unknown;
}

/** TF.js's engine, with what its own types hide. */
export interface TfjsEngine {
  backendName: string | null;
  backendInstance: tf.KernelBackend | null;
  pendingBackendInit: unknown;
  readonly profiler: unknown;
  readonly state: {
    gradientDepth: number;
    kernelDepth: number;
    activeTape: TapeEntry[] | null;
    readonly scopeStack: readonly { readonly name: string }[];
    readonly numDataMovesStack: number[];
    readonly registeredVariables: Record<string, tf.Variable>;
    readonly tensorInfo: WeakMap<object, { readonly backend: tf.KernelBackend }>;
  };
  runKernel(name: string, operands: Operands, attrs?: KernelAttrs): tf.Tensor | tf.Tensor[];
  makeTensor(values: tf.backend_util.BackendValues, shape: number[], dtype?: tf.DataType): tf.Tensor;
  makeVariable(initial: tf.Tensor, trainable?: boolean, name?: string, dtype?: tf.DataType): tf.Variable;
  disposeVariable(variable: tf.Variable): void;
  disposeTensor(tensor: tf.Tensor): void;
  trackTensor(tensor: tf.Tensor, backend: tf.KernelBackend): void;
  readSync(dataId: object): Feed['data'];
  nextTensorId(): number;
  isTapeOn(): boolean;
  getTensorsForGradient(name: string, operands: Operands, outputs: readonly tf.Tensor[]): tf.Tensor[];
  addTapeNode(
    name: string,
    operands: Operands,
    outputs: readonly tf.Tensor[],
    customGradient: TapeEntry['gradient'] | null,
    saved: tf.Tensor[],
    attrs: KernelAttrs,
  ): void;
  gradients(
    y: () => tf.Tensor,
    xs: tf.Tensor[],
    dy: undefined,
    allowNone: true,
  ): { value: tf.Tensor; grads: (tf.Tensor | undefined)[] };
}

export const tfjsEngine = (): TfjsEngine => tf.engine() as unknown as TfjsEngine;

const OLDEST_MINOR_VERSION = 22;

/** Refuses a TF.js whose internals may differ, or from which a bundler has dropped what tracing needs. */
export function checkTfjs(version: string = tf.version_core): void {
  const [major, minor = 0] = version.split('.').map(Number);
  if (major !== 4 || minor < OLDEST_MINOR_VERSION) {
    throw new TraceError(
      `hookstep needs @tensorflow/tfjs 4.${OLDEST_MINOR_VERSION} or a later 4.x, but found ${version}.`,
    );
  }
  if (!tf.getGradient('Add') || !('matMul' in tf.Tensor.prototype) || !tf.findBackendFactory('cpu')) {
    throw new TraceError(
      'TF.js is loaded without its gradients, chained ops or cpu backend. Import "@tensorflow/tfjs" whole.',
    );
  }
}

/** Temporary replacements of properties on other libraries' objects, which are undone together. */
export class Patches {
  readonly #undos: (() => void)[] = [];

  /** Runs `body` with whatever it patches, and undoes that however it ends. */
  static during<Result>(body: (patches: Patches) => Result): Result {
    const patches = new Patches();
    try {
      return body(patches);
    } finally {
      for (const undo of patches.#undos.reverse()) undo();
    }
  }

  define(target: object, key: PropertyKey, descriptor: PropertyDescriptor): void {
    const own = Object.getOwnPropertyDescriptor(target, key);
    Object.defineProperty(target, key, { configurable: true, ...descriptor });
    this.#undos.push(() => (own ? Object.defineProperty(target, key, own) : Reflect.deleteProperty(target, key)));
  }

  set<Target extends object, Key extends keyof Target>(target: Target, key: Key, value: Target[Key]): void {
    this.define(target, key, { value, writable: true });
  }
}

function cpuBackend(): tf.KernelBackend {
  // On its first use the backend advertises tfjs-node as a faster way to train, which here it is not.
  return Object.assign(tf.findBackend('cpu'), { firstUse: false });
}

/** Runs `body` on the cpu backend, whose epsilon and arithmetic are the same everywhere, with `tape` recording. */
export function onCpu<Result>(tape: TapeEntry[] | null, body: () => Result): Result {
  const engine = tfjsEngine();
  // Debug mode needs the profiler, which TF.js makes when it first chooses a backend.
  if (!engine.profiler && tf.env().getBool('DEBUG')) tf.backend();
  const { state, backendName, backendInstance, pendingBackendInit } = engine;
  const { gradientDepth, kernelDepth, activeTape } = state;
  Object.assign(engine, { backendName: 'cpu', backendInstance: cpuBackend(), pendingBackendInit: null });
  Object.assign(state, { gradientDepth: tape ? 1 : 0, kernelDepth: 0, activeTape: tape });
  try {
    return body();
  } finally {
    Object.assign(engine, { backendName, backendInstance, pendingBackendInit });
    Object.assign(state, { gradientDepth, kernelDepth, activeTape });
  }
}

/** Gradients do not pass through what `body` computes. */
export function offTape<Result>(body: () => Result): Result {
  const { state } = tfjsEngine();
  state.kernelDepth++;
  try {
    return body();
  } finally {
    state.kernelDepth--;
  }
}

/** Puts data on a backend and returns its id. Safe inside a kernel, which is where a lazy `dataId` is asked for. */
export function store({ data, shape, dtype }: Feed, backend: tf.KernelBackend): object {
  const { numDataMovesStack } = tfjsEngine().state;
  // Under IS_TEST, TF.js takes any other data that appears during a kernel for that kernel's leak.
  if (numDataMovesStack.length > 0) numDataMovesStack[numDataMovesStack.length - 1]!++;
  return backend.write(data, [...shape], dtype);
}

/** Like {@link store}, for data that no tensor owns. It is freed when its id is garbage-collected. */
export function storeUncounted(value: Feed): object {
  const info = { backend: cpuBackend(), shape: value.shape, dtype: value.dtype };
  const dataId = store(value, info.backend);
  tfjsEngine().state.tensorInfo.set(dataId, info);
  return dataId;
}

/** The names of the TF.js ops that are running, outermost first: `['dropout', 'randomUniform']`. */
export function runningOps(): string[] {
  const scopes = tfjsEngine().state.scopeStack.filter(({ name }) => name.endsWith(tf.OP_SCOPE_SUFFIX));
  return scopes.map(({ name }) => name.slice(0, -tf.OP_SCOPE_SUFFIX.length));
}

/** The variable behind a layer's weight. */
export function variableOf(weight: tf.Variable | tf.LayerVariable): tf.Variable {
  return weight instanceof tf.LayerVariable ? (weight as unknown as { val: tf.Variable }).val : weight;
}
