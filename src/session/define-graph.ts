// Graphs for sessions that users drive themselves. `Estimator` and `fit` build theirs from a sample batch instead.
import type { Tensor } from '@tensorflow/tfjs';
import type { Signature } from '../data/batch.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { mapValues } from '../runtime/records.js';
import type { DType } from '../runtime/value.js';
import { isHandle } from '../trace/handles.js';
import type { Handle, Trace } from '../trace/trace.js';
import { TracedFunction } from '../trace/traced-function.js';
import { Placeholder, StepGraph } from './step-graph.js';

/** Declares an input of {@link defineGraph}. A `null` length may vary between runs. The default dtype is float32. */
export function placeholder(shape: readonly (number | null)[], options: { readonly dtype?: DType } = {}): Placeholder {
  checkArgument('placeholder: the shape', shape, rule('a list of lengths, such as [null, 2]', Array.isArray));
  for (const length of shape) checkArgument('placeholder: a length', length, is.orNull(is.positiveInteger));
  checkOptions('placeholder', options, { dtype: is.oneOf('float32', 'int32', 'bool') });
  return new Placeholder([...shape], options.dtype ?? 'float32');
}

/** A graph that sessions can run. Make one with {@link defineGraph}. */
export interface Graph<Outputs = unknown> {
  /** What the graph's function returned: the things to fetch. */
  readonly outputs: Outputs;
}

/** The result of {@link defineGraph}, whose outputs can also be fetched by their keys. */
class DefinedGraph<Outputs> extends StepGraph<Outputs> {
  override namesIn({ outputs, named }: Trace): ReadonlyMap<string, Handle> {
    const entries = isHandle(outputs) || Array.isArray(outputs) ? [] : Object.entries(outputs ?? {});
    const isFree = ([key, output]: [string, unknown]): boolean => isHandle(output) && !this.traced.variables.get(key);
    return new Map([...(entries.filter(isFree) as [string, Handle][]), ...named]);
  }
}

export const isGraph = rule('the result of defineGraph()', (value) => value instanceof StepGraph);

// Not 1, because an axis of length 1 broadcasts and squeezes differently from any other.
const STAND_IN_LENGTH = 2;

/**
 * Traces `build` into a graph. `build` runs at once, and again for each new set of input shapes, on symbolic tensors
 * that have shapes but no values.
 *
 * @example
 * const graph = defineGraph({ x: placeholder([null, 1]), y: placeholder([null, 1]) }, ({ x, y }) => {
 *   const loss = tf.losses.meanSquaredError(y, tf.layers.dense({ units: 1 }).apply(x) as tf.Tensor);
 *   return { loss, train: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
 * });
 */
export function defineGraph<Names extends string, Outputs>(
  inputs: Readonly<Record<Names, Placeholder>>,
  build: (inputs: Record<Names, Tensor>) => Outputs,
): Graph<Outputs> {
  checkArgument('defineGraph: the inputs', inputs, is.object);
  checkArgument('defineGraph: the second argument', build, is.function);
  const isPlaceholder = rule('the result of placeholder()', (value) => value instanceof Placeholder);
  const signature = mapValues<Placeholder, Signature[string]>(inputs, (input, name) => {
    checkArgument(`defineGraph: the input "${name}"`, input, isPlaceholder);
    return { dtype: input.dtype, shape: input.shape.map((length) => length ?? STAND_IN_LENGTH) };
  });
  const traced = new TracedFunction((tensors) => build(tensors as Record<Names, Tensor>));
  return new DefinedGraph(traced, inputs, signature);
}
