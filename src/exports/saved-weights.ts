// Weights by name, from anything that can hold them: our checkpoints and exports, `saveModel`'s folder, and other
// programs' safetensors files. `loadWeights` and `warmStartFrom` both read and match them here.
import * as tf from '@tensorflow/tfjs';
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { isCheckpointHeader } from '../checkpoint/format.js';
import { listEntries, readHeader, readValue } from '../checkpoint/safetensors.js';
import { stridesOf } from '../graph/shapes.js';
import { DataLossError, FailedPreconditionError, messageOf } from '../runtime/errors.js';
import { is, type Rule, rule } from '../runtime/options.js';
import { formatShape, formatType, type Shape, sameShape, sameType, type TensorType, Value } from '../runtime/value.js';
import { listNames } from '../runtime/wording.js';
import { variableOf } from '../trace/internals.js';
import { weightsOf } from '../trace/layers/structure.js';
import { weightNamesOf } from '../trace/layers/weight-names.js';
import { tensorToValue } from '../trace/tensors.js';
import { fileAt, hasCheckpoints } from './export-folder.js';
import { isLayersFormat, readLayersFiles, withoutScheme } from './layers-format.js';

/**
 * Where a weight is in a file: its name there, or its name and the order of its axes. Axis `i` of the weight is axis
 * `permutation[i]` of the file's tensor, as in `tf.transpose`.
 */
export type WeightLocation = string | { readonly name: string; readonly permutation?: readonly number[] | undefined };

const isPermutation = (axes: unknown): boolean =>
  Array.isArray(axes) && [...axes.keys()].every((axis) => axes.includes(axis));

export const isWeightLocation: Rule = rule(
  'a name, or { name, permutation } with a permutation of the axes such as [1, 0]',
  (value) => {
    if (!is.object.accepts(value)) return typeof value === 'string';
    const { name, permutation = [], ...others } = value as Record<string, unknown>;
    return typeof name === 'string' && isPermutation(permutation) && Object.keys(others).length === 0;
  },
);

export const nameAt = (location: WeightLocation): string => (typeof location === 'string' ? location : location.name);

const MOST_PROBLEMS_LISTED = 30;

/** A tensor that was not wanted, or whose type no model can hold, has no value. */
type SavedTensor = { readonly shape: Shape; readonly dtype: string; readonly value?: Value | undefined };

export class SavedWeights {
  private constructor(
    /** Names the source in messages. */
    readonly origin: string,
    private readonly tensors: ReadonlyMap<string, SavedTensor>,
    /** Present if the source is one of our checkpoints or exports. */
    readonly checkpoint?: Checkpoint,
  ) {}

  static of(checkpoint: Checkpoint, origin = checkpoint.path): SavedWeights {
    const described = origin ?? `the checkpoint of step ${checkpoint.globalStep}`;
    return new SavedWeights(described, checkpoint.variables, checkpoint);
  }

  /** From another program's file, only the tensors that `isWanted` accepts are read. */
  static async read(given: string, isWanted: (name: string) => boolean): Promise<SavedWeights> {
    const path = withoutScheme(given);
    if (await hasCheckpoints(path)) return SavedWeights.of(await loadCheckpoint(path));
    if (await isLayersFormat(path)) return new SavedWeights(path, await readLayersWeights(path));
    const file = await fileAt(path);
    const foreign = file && (await readForeignTensors(file, isWanted));
    return foreign ? new SavedWeights(file, foreign) : SavedWeights.of(await loadCheckpoint(file ?? path));
  }

  /** The value for a weight of type `type`, or a phrase that says why there is none. */
  find(location: WeightLocation, type: TensorType): Value | string {
    const name = nameAt(location);
    const permutation = typeof location === 'string' ? undefined : location.permutation;
    const saved = this.tensors.get(name);
    if (!saved) return `it has no "${name}"`;
    const found = `"${name}" is ${formatType(saved.value ?? saved)} there`;
    if (!saved.value) return `${found}, which does not convert to ${type.dtype}`;
    if (permutation && permutation.length !== saved.shape.length) {
      return `${found}, which the permutation ${formatShape(permutation)} does not fit`;
    }
    const value = permutation ? transposed(saved.value, permutation) : saved.value;
    if (sameType(value, type)) return value;
    const permuted = permutation ? `, ${formatShape(value.shape)} after its permutation` : '';
    const isTransposed = !permutation && type.shape.length === 2 && sameShape(type.shape, saved.shape.toReversed());
    const hint = isTransposed && value.dtype === type.dtype ? ' (the permutation [1, 0] would fit)' : '';
    return `${found}${permuted}, and ${formatType(type)} in the model${hint}`;
  }

  /** Joins phrases from `find` into sentences. If one of `wanted` is absent, they also say what the source has. */
  explain(problems: readonly string[], wanted: readonly string[]): string {
    const listed = problems.slice(0, MOST_PROBLEMS_LISTED);
    if (problems.length > listed.length) listed.push(`and ${problems.length - listed.length} more`);
    const isMissingOne = wanted.some((name) => !this.tensors.has(name));
    return `${listed.join('; ')}.${isMissingOne ? ` It has ${listNames(this.tensors.keys())}.` : ''}`;
  }
}

function transposed(source: Value, permutation: readonly number[]): Value {
  const sourceStrides = stridesOf(source.shape);
  const strides = permutation.map((axis) => sourceStrides[axis]!);
  const result = Value.zeros({ dtype: source.dtype, shape: permutation.map((axis) => source.shape[axis]!) });
  const { shape, data } = result;
  for (let index = 0; index < data.length; index++) {
    let from = 0;
    for (let axis = shape.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / shape[axis--]!)) {
      from += (rest % shape[axis]!) * strides[axis]!;
    }
    data[index] = source.data[from]!;
  }
  return result;
}

/** Returns nothing for a file of our own, which has a checksum to verify. */
async function readForeignTensors(
  path: string,
  isWanted: (name: string) => boolean,
): Promise<Map<string, SavedTensor> | undefined> {
  try {
    return await files.open(path, async (file) => {
      const header = await readHeader(file);
      if (isCheckpointHeader(header)) return undefined;
      const tensors = new Map<string, SavedTensor>();
      for (const entry of listEntries(file, header)) {
        tensors.set(entry.name, { ...entry, value: isWanted(entry.name) ? await readValue(file, entry) : undefined });
      }
      return tensors;
    });
  } catch (cause) {
    if (!(cause instanceof DataLossError)) throw cause;
    const message = /\.(pt|pth|bin|ckpt|h5|keras|npz|onnx|gguf)$/i.test(path)
      ? `${path} is not a valid safetensors file: ${cause.message}. Save the weights as safetensors: from PyTorch, ` +
        'with safetensors.torch.save_file(model.state_dict(), path).'
      : `${path} is damaged: ${cause.message}.`;
    throw new DataLossError(message, { cause });
  }
}

async function readLayersWeights(path: string): Promise<Map<string, SavedTensor>> {
  const { file, artifacts, names } = await readLayersFiles(path);
  const { modelTopology, weightData = [], weightSpecs = [] } = artifacts;
  const saved = (tensor: tf.Tensor): SavedTensor => {
    const value = tensorToValue(tensor);
    return { ...value, value };
  };
  if (names) {
    // The names are numbered, because two nested models may use the same layer names.
    const specs = weightSpecs.slice(0, names.length).map((spec, index) => ({ ...spec, name: String(index) }));
    const tensors = tf.io.decodeWeights(weightData, specs);
    const weights = new Map(specs.map(({ name }, index) => [names[index]!, saved(tensors[name]!)]));
    tf.dispose(tensors);
    return weights;
  }
  // The manifest has only TF.js's names, which count every layer that the writing process had made.
  const load = async () => ({ ...(modelTopology && { modelTopology }), weightData, weightSpecs });
  const model = await tf.loadLayersModel({ load }).catch((cause) => {
    const problem = `The weights in ${file} are named by loading its model, which failed: ${messageOf(cause)}`;
    throw new FailedPreconditionError(problem, { cause });
  });
  const weights = new Map([...weightNamesOf(model)].map(([weight, name]) => [name, saved(variableOf(weight))]));
  // `model.dispose()` would keep the weights of a layer that is applied twice.
  for (const { variable } of weightsOf(model)) variable.dispose();
  return weights;
}
