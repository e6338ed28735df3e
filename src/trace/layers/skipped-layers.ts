// Lets a probe skip TF.js's own layers. A probe looks for changes in the user's code, and what such a layer computes
// can change only with its fields.
import * as tf from '@tensorflow/tfjs';
import { formatType, type TensorType } from '../../runtime/value.js';
import { type Layer, tfjsEngine } from '../internals.js';
import type { Recording } from '../recording.js';
import { TracedTensor } from '../traced-tensor.js';
import { isBuiltIn, runsOwnCode } from './built-in.js';
import { FieldWatch, layerFields } from './layer-fields.js';
import { layersIn } from './structure.js';

/** The types that a layer returned for one combination of input types and options. */
interface KnownCall {
  readonly id: number;
  readonly types: readonly TensorType[];
  readonly isList: boolean;
  /** The user's code may set a field just before it applies the layer. */
  readonly fields: FieldWatch;
}

export class SkippedLayers {
  readonly #recording: Recording;
  readonly #calls = new Map<Layer, Map<string, KnownCall>>();
  #callCount = 0;
  #skippable: ReadonlySet<Layer> | undefined;

  constructor(recording: Recording) {
    this.#recording = recording;
  }

  /** Calls `apply` and notes its result types. A probe instead makes placeholders of those types where it can. */
  applyOrSkip<Output>(layer: Layer, input: unknown, options: object, apply: () => Output): Output {
    const call = describeCall(input, options);
    if (!call) return apply();
    const full = this.#recording.options.probeOf?.layers.skipped;
    if (!full) return this.#note(layer, call.key, apply());
    const known = full.#canSkip(layer) ? full.#calls.get(layer)?.get(call.key) : undefined;
    return known && !known.fields.hasChanged() ? (this.#placeholdersFor(known, call.operands) as Output) : apply();
  }

  #note<Output>(layer: Layer, key: string, output: Output): Output {
    const outputs: unknown[] = [output].flat();
    const calls = this.#calls.get(layer) ?? new Map<string, KnownCall>();
    // The user's code may read the values of a result that is constant.
    const varies = outputs.every((each): each is TracedTensor => TracedTensor.is(each) && each.provenance.varies);
    if (!varies || calls.has(key) || this.#recording.layers.birthplaceOf(layer) || !isBuiltIn(layer)) return output;
    calls.set(key, {
      id: this.#callCount++,
      types: outputs.map(({ provenance: { node } }) => ({ shape: node.shape, dtype: node.dtype })),
      isList: Array.isArray(output),
      fields: new FieldWatch(layerFields([layer])),
    });
    this.#calls.set(layer, calls);
    return output;
  }

  #canSkip(layer: Layer): boolean {
    const { layers, hasCustomGradient } = this.#recording;
    // No gradient passes through a placeholder, so nothing is skipped where the user's code takes part in one.
    if (hasCustomGradient || tfjsEngine().state.gradientDepth > 1) return false;
    this.#skippable ??= new Set(
      layers.watchedRoots().flatMap((root) => [...layersIn(root).keys()].filter((part) => !runsOwnCode(part))),
    );
    return this.#skippable.has(layer);
  }

  /** Each placeholder depends on the operands, so comparing two probes still compares what leads up to the layer. */
  #placeholdersFor({ id, types, isList }: KnownCall, operands: readonly tf.Tensor[]): tf.Tensor | tf.Tensor[] {
    const recording = this.#recording;
    const { graph } = recording;
    const nodes = operands.map((operand) => recording.nodeOf(operand));
    const outputs = types.map((type, index) => {
      const node = graph.add('after', [graph.input(`skipped ${id}:${index}`, type), ...nodes]);
      return recording.tensor(node, { kind: 'graph' });
    });
    return isList ? outputs : outputs[0]!;
  }
}

/** The tensors among a call's arguments, and a key for everything else. Other objects cannot be compared. */
function describeCall(input: unknown, options: object): { key: string; operands: tf.Tensor[] } | undefined {
  const operands: tf.Tensor[] = [];
  const parts: string[] = [];
  for (const [name, given] of Object.entries({ ...options, input })) {
    parts.push(name);
    for (const value of [given].flat()) {
      if (value instanceof tf.Tensor) operands.push(value);
      else if (Object(value) === value) return undefined;
      parts.push(value instanceof tf.Tensor ? formatType(value) : String(value));
    }
  }
  return { key: parts.join(), operands };
}
