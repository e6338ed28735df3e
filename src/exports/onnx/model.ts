// Turns an export into an ONNX model: its features become inputs, and its predictions outputs.
import { encoderFromSpec } from '../../columns/encoder-from-spec.js';
import { featureKeyOf } from '../../columns/features.js';
import { parseRowFormat, type RowFormat } from '../../data/table/row-format.js';
import { type NodeOf, prune } from '../../graph/graph.js';
import { RANDOM_KEY_INPUT, STEP_INPUT } from '../../graph/random.js';
import { DataLossError, ResourceExhaustedError } from '../../runtime/errors.js';
import { GLOBAL_STEP } from '../../runtime/variables.js';
import type { ExportContents } from '../export-file.js';
import { FreeBatchGraph } from '../free-batch.js';
import type { ServingGraph } from '../serving-model.js';
import { Builder, ML_DOMAIN, type OnnxPort, type Tensor, valueInfo } from './builder.js';
import { type Feature, translateEncoder } from './columns.js';
import { type Context, translateGraph } from './operations.js';
import { translateCell } from './row-format.js';
import { encodeModel, type Message } from './schema.js';

/** The versions of ONNX 1.12, which has all that is needed here and is old enough for most runtimes. */
const IR_VERSION = 8;
const OPSET = { domain: '', version: 17 };
const ML_OPSET = { domain: ML_DOMAIN, version: 3 };

/** A protobuf message holds less than 2 GiB. This leaves room for the graph. */
const MOST_WEIGHT_BYTES = 2 ** 31 - 2 ** 26;

const BATCH_AXIS = 'batch';

/** The inputs and outputs of an ONNX model. */
export interface OnnxSignature {
  readonly inputs: readonly OnnxPort[];
  readonly outputs: readonly OnnxPort[];
}

export function toOnnx(contents: ExportContents): { readonly bytes: Uint8Array; readonly signature: OnnxSignature } {
  const { model, signature } = new Translation(contents).translate();
  return { bytes: encodeModel(model), signature };
}

class Translation {
  readonly #contents: ExportContents;
  readonly #onnx = new Builder(() => this.#anyFeature().tensor);
  readonly #outputNames: readonly Tensor[];
  readonly #features = new Map<string, Feature>();
  /** A feature that the model does not read is not an input. */
  readonly #used = new Map<string, { readonly port: OnnxPort; readonly feature: Feature }>();
  readonly #rowFormat: RowFormat | undefined;

  constructor(contents: ExportContents) {
    this.#contents = contents;
    this.#rowFormat = contents.rowFormat === undefined ? undefined : parseRowFormat(contents.rowFormat);
    const { features, outputs } = contents.model;
    this.#outputNames = outputs.map(({ key }) => this.#onnx.uniqueName(key || 'predictions'));
    for (const [path, type] of Object.entries(features)) {
      const key = featureKeyOf(path);
      const name = !key || this.#outputNames.includes(key) ? path : key;
      this.#features.set(path, { ...type, tensor: this.#onnx.uniqueName(name) });
    }
  }

  translate(): { readonly model: Message<'Model'>; readonly signature: OnnxSignature } {
    const onnx = this.#onnx;
    const { model, weights } = this.#contents;
    const free = FreeBatchGraph.of(model);
    const graph = free?.graph ?? model.graphs[0]!;
    const fed = this.#computeInputs(graph);
    const results = free ? this.#addGraph(free, fed) : this.#rowByRow(graph, fed);

    const outputs = model.outputs.map(({ vocabulary }, index): OnnxPort => {
      const [name, result, { dtype, shape }] = [this.#outputNames[index]!, results[index]!, graph.outputs[index]!];
      if (vocabulary) onnx.node('Gather', [onnx.strings(vocabulary), onnx.cast(result, 'int64')], [name]);
      else onnx.node('Identity', [result], [name]);
      return { name, dtype: vocabulary ? 'string' : dtype, shape: [BATCH_AXIS, ...shape.slice(1)] };
    });
    const inputs = [...this.#features.keys()].flatMap((path) => this.#used.get(path)?.port ?? []);
    const ports = { input: inputs.map(valueInfo), output: outputs.map(valueInfo) };
    const message = {
      irVersion: IR_VERSION,
      producerName: 'hookstep',
      opsetImport: onnx.nodes.some(({ domain }) => domain === ML_DOMAIN) ? [OPSET, ML_OPSET] : [OPSET],
      metadataProps: [{ key: 'global_step', value: String(weights.globalStep) }],
      graph: { name: 'model', ...ports, node: onnx.nodes, initializer: this.#usedInitializers() },
    };
    return { model: message, signature: { inputs, outputs } };
  }

  #feature(path: string): Feature {
    if (this.#used.has(path)) return this.#used.get(path)!.feature;
    const input = this.#features.get(path);
    if (!input) throw new DataLossError(`The export's columns read "${path}", which is not among its features.`);
    const cell = this.#rowFormat && translateCell(this.#onnx, this.#rowFormat, featureKeyOf(path), input);
    const { dtype, feature } = cell ?? { dtype: input.dtype, feature: input };
    this.#used.set(path, { port: { name: input.tensor, dtype, shape: [BATCH_AXIS, ...input.shape] }, feature });
    return feature;
  }

  #anyFeature(): Feature {
    return this.#feature([...this.#used.keys(), ...this.#features.keys()][0]!);
  }

  /** The graph's inputs that come from the rows: features as they are, and what feature columns make of them. */
  #computeInputs({ outputs, encoders }: ServingGraph): Map<NodeOf<'input'>, Tensor> {
    const inputs = new Map<NodeOf<'input'>, Tensor>();
    for (const node of prune(outputs)) {
      if (node.op !== 'input' || [RANDOM_KEY_INPUT, STEP_INPUT].includes(node.attrs.name)) continue;
      const spec = encoders.get(node.attrs.name);
      const validSpec = spec === undefined ? undefined : encoderFromSpec(spec).spec!;
      const tensor = validSpec
        ? translateEncoder(this.#onnx, validSpec, (path) => this.#feature(path))
        : this.#feature(node.attrs.name).tensor;
      inputs.set(node, tensor);
    }
    return inputs;
  }

  #addGraph(graph: FreeBatchGraph, inputs: ReadonlyMap<NodeOf<'input'>, Tensor>): Tensor[] {
    const onnx = this.#onnx;
    const { globalStep, variables } = this.#contents.weights;
    const source: Context['source'] = (node) => {
      const { name } = node.attrs;
      if (node.op === 'variable' && name !== GLOBAL_STEP) return onnx.weights(name, variables.get(name)!.value);
      // What remains is the step, or the random key, which ONNX's own generator does not read.
      return inputs.get(node as NodeOf<'input'>) ?? onnx.scalar(node.dtype, globalStep);
    };
    return translateGraph({ onnx, graph, source });
  }

  /** For a model whose batch axis cannot be followed: a `Scan` applies the graph for a single row to each row. */
  #rowByRow(graph: ServingGraph, inputs: ReadonlyMap<NodeOf<'input'>, Tensor>): Tensor[] {
    const onnx = this.#onnx;
    const rowAxis = onnx.integers([1]);
    const rows = new Map([...inputs.keys()].map((node) => [node, onnx.uniqueName('row')]));
    const [node, results] = onnx.capture(() =>
      this.#addGraph(FreeBatchGraph.fixed(graph), rows).map((result) => onnx.op('Identity', [result])),
    );
    const body = {
      name: 'row',
      node,
      input: [...rows].map(([{ dtype, shape }, name]) => valueInfo({ name, dtype, shape })),
      output: graph.outputs.map(({ dtype, shape }, index) => valueInfo({ name: results[index]!, dtype, shape })),
    };
    const batches = [...inputs.values()].map((batch) => onnx.op('Unsqueeze', [batch, rowAxis]));
    const stacked = results.map(() => onnx.uniqueName('Scan'));
    onnx.node('Scan', batches, stacked, { body, num_scan_inputs: batches.length });
    return stacked.map((result) => onnx.op('Squeeze', [result, rowAxis]));
  }

  /** Runtimes warn of initializers that nothing reads. */
  #usedInitializers(): Message<'Tensor'>[] {
    const inputsOf = (nodes: readonly Message<'Node'>[] = []): Tensor[] =>
      nodes.flatMap(({ input = [], attribute = [] }) => [...input, ...attribute.flatMap(({ g }) => inputsOf(g?.node))]);
    const used = new Set(inputsOf(this.#onnx.nodes));
    const initializers = this.#onnx.initializers.filter(({ name }) => used.has(name!));
    const bytes = initializers.reduce((sum, { rawData }) => sum + (rawData?.length ?? 0), 0);
    if (bytes <= MOST_WEIGHT_BYTES) return initializers;
    throw new ResourceExhaustedError(`The weights take ${bytes} bytes, and an ONNX file holds ${MOST_WEIGHT_BYTES}.`);
  }
}
