// The stored form of an export: a checkpoint of the weights, whose state describes the model. That makes it one file,
// which is written atomically and has a checksum over every byte. docs/exports.md describes the format.
import * as v from 'valibot';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { copyState } from '../checkpoint/state.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import { RANDOM_KEY_INPUT, STEP_INPUT } from '../graph/random.js';
import { ConstantPool, deserializeGraph, serializeGraph } from '../graph/serialize.js';
import {
  CheckpointMismatchError,
  DataLossError,
  InvalidArgumentError,
  messageOf,
  UnsupportedVersionError,
} from '../runtime/errors.js';
import { is, type Rule, rule } from '../runtime/options.js';
import { type Json, wholeNumber } from '../runtime/saved-state.js';
import { sameType, sizeOf } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import { nodesOf, type ServingGraph, type ServingModel } from './serving-model.js';

/** Version 2 adds `inputOrder` and `rowFormat`. An export without them is written as version 1, for older readers. */
const VERSION = 2;

/** A predictor pads to a graph's batch size, so an absurd one would exhaust memory. */
const LARGEST_BATCH_SIZE = 2 ** 12;
const MOST_VALUES_IN_FEATURE = 2 ** 28;

/** What an export holds. */
export interface ExportContents {
  readonly model: ServingModel;
  readonly weights: Checkpoint;
  readonly seed: number;
  readonly metrics: Readonly<Record<string, number>> | undefined;
  readonly metadata: Json | undefined;
  /** How to turn a table's raw row into the model's features. The command line's exports have it. */
  readonly rowFormat?: Json | undefined;
}

export const isMetrics: Rule = is.recordOf(is.anyNumber);

export const isMetadata: Rule = rule('plain data, such as JSON holds, with no Date, Map or function in it', (value) => {
  try {
    copyState(value as Json);
    return true;
  } catch {
    return false;
  }
});

const json = v.custom<Json>((value) => value !== undefined);
const cellShape = v.pipe(
  v.array(wholeNumber),
  v.check((shape) => sizeOf(shape) <= MOST_VALUES_IN_FEATURE, 'a feature is too large'),
);
const batchSize = v.pipe(wholeNumber, v.minValue(1), v.maxValue(LARGEST_BATCH_SIZE));

const VersionSchema = v.object({ version: wholeNumber });
const DescriptionSchema = v.object({
  features: v.record(
    v.string(),
    v.object({ shape: cellShape, dtype: v.picklist(['float32', 'int32', 'bool', 'string']) }),
  ),
  inputOrder: v.optional(v.array(v.string())),
  outputs: v.pipe(
    v.array(v.object({ key: v.optional(v.string()), vocabulary: v.optional(v.array(v.string())) })),
    v.nonEmpty(),
  ),
  encoders: v.array(json),
  graphs: v.pipe(
    v.array(v.object({ batchSize, graph: json, encoders: v.record(v.string(), wholeNumber) })),
    v.nonEmpty(),
  ),
  constants: v.instance(Uint8Array),
  seed: v.number(),
  // `v.record` would drop a metric that is named `constructor` or `prototype`.
  metrics: v.optional(v.custom<Record<string, number>>(isMetrics.accepts)),
  metadata: v.optional(json),
  rowFormat: v.optional(json),
});

/** The variables that the model reads and `weights` lack, or have in another type. */
function unmetVariables(model: ServingModel, weights: Checkpoint): Set<string> {
  const unmet = nodesOf(model, 'variable').filter((node) => {
    const held =
      node.attrs.name === GLOBAL_STEP ? { shape: [], dtype: 'int32' } : weights.variables.get(node.attrs.name);
    return !held || !sameType(node, held);
  });
  return new Set(unmet.map(({ attrs }) => attrs.name));
}

/** The part of `checkpoint` that the model reads. Quantized weights stay quantized. */
export function weightsFor(model: ServingModel, checkpoint: Checkpoint): Checkpoint {
  const weights = checkpoint.forInference();
  const unmet = unmetVariables(model, weights);
  if (unmet.size > 0) {
    throw new CheckpointMismatchError(
      `The checkpoint of step ${checkpoint.globalStep} cannot be exported with this model: it lacks, or has another ` +
        `shape for, ${listNames(unmet)}.`,
    );
  }
  const read = new Set(nodesOf(model, 'variable').map(({ attrs }) => attrs.name));
  return new Checkpoint({
    ...weights,
    variables: [...weights.variables.values()].filter(({ name }) => read.has(name)),
  });
}

export async function writeExportFile(path: string, contents: ExportContents): Promise<void> {
  const { model, weights, seed, metrics, metadata, rowFormat } = contents;
  const constants = new ConstantPool();
  // A vocabulary may be large, and every graph has the same ones.
  const specs: Json[] = [];
  const encoders = new Map<string, number>();
  const indexOf = (spec: Json): number => {
    const text = JSON.stringify(spec);
    if (!encoders.has(text)) encoders.set(text, specs.push(spec) - 1);
    return encoders.get(text)!;
  };
  const graphs = model.graphs.map((each) => ({
    batchSize: each.batchSize,
    graph: serializeGraph(each.outputs, constants),
    encoders: Object.fromEntries([...each.encoders].map(([name, spec]) => [name, indexOf(spec)])),
  }));
  const { features, inputOrder, outputs } = model;
  const version = inputOrder || rowFormat !== undefined ? { version: 2, inputOrder, rowFormat } : { version: 1 };
  const description = { ...version, features, outputs, encoders: specs, graphs, constants: constants.toBytes() };
  const state = { export: { ...description, seed, metrics, metadata } };
  await new Checkpoint({ ...weights, variables: [...weights.variables.values()], state }).save(path);
}

function isFed(node: Node & { op: 'input' }, { batchSize, encoders }: ServingGraph, model: ServingModel): boolean {
  const { name } = node.attrs;
  if (name === RANDOM_KEY_INPUT) return sameType(node, { shape: [2], dtype: 'int32' });
  if (name === STEP_INPUT) return sameType(node, { shape: [], dtype: 'float32' });
  const cell = model.features[name];
  return (
    encoders.get(name) !== undefined ||
    (!!cell?.shape && sameType(node, { ...cell, shape: [batchSize, ...cell.shape] }))
  );
}

/** A graph can be valid by itself and still not fit the rest of the export. */
function checkConsistency(model: ServingModel, weights: Checkpoint): void {
  const unmet = unmetVariables(model, weights);
  if (weights.variables.has(GLOBAL_STEP)) unmet.add(GLOBAL_STEP);
  if (unmet.size > 0) throw new RangeError(`its graphs do not fit its weights ${listNames(unmet)}`);
  for (const graph of model.graphs) {
    const { outputs, batchSize } = graph;
    const fits =
      outputs.length === model.outputs.length &&
      outputs.every(({ shape }) => shape[0] === batchSize) &&
      prune(outputs).every((node) => (node.op === 'input' ? isFed(node, graph, model) : !isAssignment(node)));
    if (!fits) throw new RangeError(`its graph for ${batchSize} rows does not fit its features and outputs`);
  }
}

function parseContents(weights: Checkpoint): ExportContents {
  const stored = v.parse(DescriptionSchema, weights.state.export);
  const graphs = stored.graphs.map(({ batchSize, graph, encoders }) => ({
    batchSize,
    outputs: deserializeGraph(graph, stored.constants),
    encoders: new Map(Object.entries(encoders).map(([name, index]) => [name, stored.encoders[index]!])),
  }));
  graphs.sort((a, b) => a.batchSize - b.batchSize);
  const { features, inputOrder, outputs, seed, metrics, metadata, rowFormat } = stored;
  const model = { features, inputOrder, outputs, graphs };
  checkConsistency(model, weights);
  return { model, weights, seed, metrics, metadata, rowFormat };
}

/** Reads and validates an export. Engines run its graphs without bounds checks, so nothing in it is trusted. */
export async function readExportFile(path: string): Promise<ExportContents> {
  const weights = await loadCheckpoint(path);
  const head = v.safeParse(VersionSchema, weights.state.export);
  if (!head.success) {
    throw new InvalidArgumentError(`${path} is a checkpoint, not an export. Export it with exportModel().`);
  }
  if (head.output.version > VERSION) {
    throw new UnsupportedVersionError(
      `${path} has export version ${head.output.version}, which is newer than this hookstep reads (${VERSION}). ` +
        'Upgrade hookstep.',
    );
  }
  try {
    return parseContents(weights);
  } catch (cause) {
    throw new DataLossError(`${path} is not a valid export: ${messageOf(cause)}`, { cause });
  }
}
