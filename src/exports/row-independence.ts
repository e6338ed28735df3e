// A predictor splits and pads the rows that it is given, which is valid only if no row's result depends on the others.
// The graph usually shows this. As a second check, a batch of made-up rows must give what they give one at a time.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { createEngine, type EngineChoice } from '../engines/create-engine.js';
import { type Node, type NodeOf, prune } from '../graph/graph.js';
import { rewrite } from '../graph/passes/rewrite.js';
import { randomKey, uniformAt } from '../graph/random.js';
import { MOST_ELEMENTS } from '../graph/serialize.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { ARRAY_OF, sizeOf, type TensorData, Value } from '../runtime/value.js';
import { describeOutput, type Output } from './predictions.js';
import { rowDependence } from './row-dependence.js';
import { ServingEngine } from './serving-engine.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/**
 * The tolerance is relative to an output's largest element. Engines may sum in a different order for each batch size.
 */
const TOLERANCE = 1e-3;
const KEY = randomKey(0);

/** Made-up ids may lie outside a table, so this takes them modulo its length. */
const withWrappingIds = (outputs: readonly Node[]): Node[] =>
  rewrite(outputs, (graph, node, [table, ids]) =>
    node.op === 'gather'
      ? graph.add('gather', [table!, graph.add('mod', [ids!, graph.scalar(table!.shape[0]!, 'int32')])])
      : undefined,
  );

/** The rows from `firstRow` on of an endless input whose elements lie in [0, 2). */
function madeUpRows({ attrs: { name, shape, dtype } }: NodeOf<'input'>, firstRow: number, rowCount: number): Value {
  const key = randomKey(...Array.from(name, (letter) => letter.codePointAt(0)!));
  const data = new ARRAY_OF[dtype](sizeOf(shape));
  const first = (firstRow * data.length) / rowCount;
  for (let index = 0; index < data.length; index++) data[index] = 2 * uniformAt(key, 0, first + index);
  return new Value(shape, dtype, data);
}

function agree(a: TensorData, b: TensorData): boolean {
  let scale = 1e-3;
  for (const element of a) if (Number.isFinite(element)) scale = Math.max(scale, Math.abs(element));
  return a.length === b.length && a.every((x, at) => Object.is(x, b[at]) || Math.abs(x - b[at]!) <= TOLERANCE * scale);
}

function refusal(output: Output): InvalidArgumentError {
  return new InvalidArgumentError(
    `The model cannot be exported. ${describeOutput(output)} for a row depends on the other rows of its batch, and a ` +
      'predictor splits and pads batches. Look for a reduction or a product over axis 0.',
  );
}

/** Throws if rows interact. If that can be neither shown nor ruled out, only the graph for a single row is kept. */
export async function withIndependentRows(
  model: ServingModel,
  weights: Checkpoint,
  choice?: EngineChoice,
): Promise<ServingModel> {
  const [single, batch, larger] = model.graphs as [ServingGraph, ServingGraph, ServingGraph];
  const verdicts = rowDependence(larger, batch);
  if (verdicts.includes('dependent')) throw refusal(model.outputs[verdicts.indexOf('dependent')]!);
  const engine = new ServingEngine(await createEngine(choice, { threads: 1 }), weights);
  await compareOnMadeUpRows(model, engine).finally(() => engine.dispose());
  if (!verdicts.includes('unknown')) return { ...model, graphs: model.graphs.filter(fitsAnEngine) };
  log.info(
    `${describeOutput(model.outputs[verdicts.indexOf('unknown')]!)} is not known to keep the rows of a batch apart, ` +
      'so the export takes them one at a time.',
  );
  return { ...model, graphs: [single] };
}

/** A model with large activations may fit for few rows only. The margin is for the padding of windows. */
const fitsAnEngine = ({ batchSize, outputs }: ServingGraph): boolean =>
  batchSize === 1 || prune(outputs).every(({ shape }) => sizeOf(shape) <= MOST_ELEMENTS / 2);

async function compareOnMadeUpRows(model: ServingModel, engine: ServingEngine): Promise<void> {
  const [single, batch] = model.graphs.slice(0, 2).map(({ outputs }) => withWrappingIds(outputs)) as [Node[], Node[]];
  const { batchSize } = model.graphs[1]!;
  // Random numbers depend on an element's index in the batch, so only the first row draws the same ones both ways.
  const isRandom = batch.map((output) => prune([output]).some(({ op }) => op === 'random'));

  const together = await engine.run(batch, KEY, (input) => madeUpRows(input, 0, batchSize));
  const rowOf = ({ data }: Value, row: number): TensorData =>
    data.subarray((row * data.length) / batchSize, ((row + 1) * data.length) / batchSize);
  for (let row = 0; row < batchSize; row++) {
    const alone = await engine.run(single, KEY, (input) => madeUpRows(input, row, 1));
    for (const [index, value] of together.entries()) {
      if ((isRandom[index] && row > 0) || agree(rowOf(value, row), alone[index]!.data)) continue;
      throw refusal(model.outputs[index]!);
    }
  }
}
