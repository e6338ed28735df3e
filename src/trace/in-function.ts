// What users call inside a graph or model function.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../graph/graph.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { type NestedNumbers, sameType, type TensorData, Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { activeRecording, recordingFor } from './active.js';
import { errorAt } from './call-site.js';
import { currentTrace, type TraceContext, type VariableLike } from './current-trace.js';
import { isHandle, isTensor, isVariable } from './handles.js';
import { offTape } from './internals.js';
import { penaltiesOf } from './layers/regularizers.js';
import { isLayer } from './layers/structure.js';
import { isSameData, tensorToValue, valueToTensor } from './tensors.js';
import { type Handle, UpdateOp } from './trace.js';
import { checkAssignment } from './variables/recorded-variables.js';

/** A tensor, or numbers to make one from. */
type TensorLike = tf.Tensor | Value | TensorData | NestedNumbers | boolean;

/** Options of {@link variable}. */
interface VariableOptions {
  /** Whether optimizers change it. Default: true, for float32. */
  readonly trainable?: boolean | undefined;
}

const isName = rule(
  'a string that is not empty and does not start with "@"',
  (value) => typeof value === 'string' && /^[^@]/.test(value),
);
const isVariableLike = rule(
  "a variable, a layer's weight or the name of one",
  (value) => typeof value === 'string' || isVariable(value),
);
const isTensorLike = rule(
  'a tensor, a number or a list of numbers',
  (value) =>
    ['number', 'boolean'].includes(typeof value) ||
    Array.isArray(value) ||
    ArrayBuffer.isView(value) ||
    value instanceof Value ||
    value instanceof tf.Tensor,
);

function toTensor(value: TensorLike, dtype?: tf.DataType): tf.Tensor {
  if (value instanceof tf.Tensor) return value;
  return value instanceof Value ? valueToTensor(value) : tf.tensor(value as tf.TensorLike, undefined, dtype);
}

/**
 * Declares a variable, which keeps its value from step to step. Random numbers in `initialize` depend on the seed and
 * the variable's name.
 */
export function variable<R extends tf.Rank = tf.Rank>(
  name: string,
  initialize: () => tf.Tensor<R>,
  options: VariableOptions = {},
): tf.Variable<R> {
  checkArgument('variable: the name', name, isName);
  checkArgument('variable: the initializer, such as () => tf.zeros([2]),', initialize, is.function);
  checkOptions('variable', options, { trainable: is.boolean });
  return recordingFor('variable()').variables.declare(name, initialize, options.trainable ?? true) as tf.Variable<R>;
}

/** The number of steps completed before this one, as an int32 variable. */
export function globalStep(): tf.Variable<tf.Rank.R0> {
  return recordingFor('globalStep()').variables.find(GLOBAL_STEP) as tf.Variable<tf.Rank.R0>;
}

/** The result of fetching an assignment to `V`. */
type Assigned<V> =
  V extends tf.Variable<infer R>
    ? tf.Rank extends R
      ? number | Value
      : R extends tf.Rank.R0
        ? number
        : Value
    : number | Value;

function update<V extends VariableLike>(
  caller: string,
  target: V,
  given: TensorLike,
  combine: (old: tf.Tensor, value: tf.Tensor) => tf.Tensor,
): UpdateOp<Assigned<V>> {
  checkArgument(`${caller}: the variable`, target, isVariableLike);
  checkArgument(`${caller}: the value`, given, isTensorLike);
  const trace = currentTrace(`${caller}()`);
  const old = trace.variableOf(target);
  const name = trace.nameOf(old);
  if (old.dtype === 'int32' && typeof given === 'number') {
    checkArgument(`${caller}: the value for "${name}"`, given, is.integer);
  }
  const value = typeof given === 'number' ? tf.fill(old.shape, given, old.dtype) : toTensor(given, old.dtype);
  checkAssignment(name, old, value);
  const node = trace.graph.add('assign', [trace.nodeOf(combine(old, value))], { name });
  return new UpdateOp(trace.tensorOf(node), true);
}

/** An update op that sets the variable when it is fetched, and yields the new value. */
export function assign<V extends VariableLike>(target: V, value: TensorLike): UpdateOp<Assigned<V>> {
  return update('assign', target, value, (_, replacement) => replacement);
}

/** An update op that adds to the variable when it is fetched, and yields the new value. */
export function assignAdd<V extends VariableLike>(target: V, value: TensorLike): UpdateOp<Assigned<V>> {
  return update('assignAdd', target, value, tf.add);
}

function runAll(trace: TraceContext, nodes: readonly Node[]): UpdateOp<undefined> {
  return new UpdateOp(trace.tensorOf(trace.graph.add('after', [trace.graph.scalar(0), ...nodes])), false);
}

/** One update op that runs all of `ops`, and yields nothing. */
export function group(...ops: readonly (UpdateOp | tf.Tensor)[]): UpdateOp<undefined> {
  const isOp = rule('an update op or a tensor', (op) => op instanceof UpdateOp || op instanceof tf.Tensor);
  for (const op of ops) checkArgument('group: each argument', op, isOp);
  const trace = currentTrace('group()');
  const nodes = ops.map((op) => trace.nodeOf(op instanceof UpdateOp ? op.tensor : op));
  return runAll(trace, nodes);
}

/**
 * An update op that stores what the function has changed so far: batch norm's moving averages, a stateful layer's
 * state, and any `variable.assign()`. `minimize` includes it.
 */
export function forwardUpdates(): UpdateOp<undefined> {
  const trace = currentTrace('forwardUpdates()');
  return runAll(trace, trace.forwardUpdates());
}

/** Makes a tensor, variable or update op fetchable by name, and returns it. */
export function named<H extends Handle>(name: string, handle: H): H {
  checkArgument('named: the name', name, isName);
  checkArgument('named: the second argument', handle, rule('a tensor, a variable or an update op', isHandle));
  const { named: names } = recordingFor('named()');
  if (name === GLOBAL_STEP || (names.get(name) ?? handle) !== handle) {
    throw errorAt(`The name "${name}" is already taken. Choose another.`);
  }
  names.set(name, handle);
  return handle;
}

/** A tensor that a caller or a hook may feed by name. If a run does not feed it, it is `defaultValue`. */
export function feedable(name: string, defaultValue: TensorLike): tf.Tensor {
  checkArgument('feedable: the name', name, isName);
  checkArgument('feedable: the default', defaultValue, isTensorLike);
  const recording = recordingFor('feedable()');
  const tensor = recording.traced(toTensor(defaultValue));
  if (tensor.provenance.varies) throw errorAt(`The default of "${name}" cannot depend on a batch or a variable.`);
  const value = tensorToValue(tensor);
  const known = recording.inputs.get(name);
  if (!known) {
    recording.feedables.set(name, value);
    return recording.input(name, value);
  }
  const earlier = recording.feedables.get(name);
  if (earlier && isSameValue(earlier, value)) return known;
  throw errorAt(
    `"${name}" is already ${earlier ? 'a feedable with another default' : 'an input'}. Choose another name.`,
  );
}

function isSameValue(a: Value, b: Value): boolean {
  return sameType(a, b) && isSameData(a.data, b.data);
}

/** Returns the same value, but blocks gradients from flowing through it. */
export function stopGradient<R extends tf.Rank>(tensor: tf.Tensor<R>): tf.Tensor<R> {
  checkArgument('stopGradient: the argument', tensor, isTensor);
  const copy = offTape(() => tf.clone(tensor));
  const recording = activeRecording();
  if (!recording) return copy;
  recording.hasCustomGradient = true;
  return recording.summarize(copy, { op: 'stopGradient', operands: [tensor] });
}

/** The sum of the regularizers of these layers and models, or by default of every layer applied so far. */
export function regularizationLoss(...layers: readonly tf.layers.Layer[]): tf.Scalar {
  const isLayerOrModel = rule('a layer or a model', isLayer);
  for (const layer of layers) checkArgument('regularizationLoss: each argument', layer, isLayerOrModel);
  const penalised = layers.length > 0 ? layers : recordingFor('regularizationLoss()').layers.applied;
  return tf.tidy(() => penaltiesOf(penalised).reduce((sum, penalty) => sum.add(penalty), tf.scalar(0)));
}
