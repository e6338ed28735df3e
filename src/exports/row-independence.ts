// A predictor splits and pads the rows that it is given, which is sound only if no row's result depends on the others.
// The graph mostly says so. Made-up inputs catch more: a batch must give what its rows give one at a time.
import { type Node, type NodeOf, prune } from '../graph/graph.js';
import { rewrite } from '../graph/passes/rewrite.js';
import { randomKey, uniformAt } from '../graph/random.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { ARRAY_OF, sizeOf, type TensorData, Value } from '../runtime/value.js';
import { describeOutput, type Output } from './predictions.js';
import { rowDependence } from './row-dependence.js';
import type { ServingEngine } from './serving-engine.js';
import type { ServingGraph, ServingModel } from './serving-model.js';

/** Of an output's largest element. Engines may sum in another order for another batch size. */
const TOLERANCE = 1e-3;
const KEY = randomKey(0);

/** Made-up ids may lie outside a table, so they wrap round. */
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

/** Throws if rows interact. Where that can be neither shown nor ruled out, keeps only the graph for a single row. */
export async function withIndependentRows(model: ServingModel, engine: ServingEngine): Promise<ServingModel> {
  const [single, batch, larger] = model.graphs as [ServingGraph, ServingGraph, ServingGraph];
  const verdicts = rowDependence(larger, batch);
  if (verdicts.includes('dependent')) throw refusal(model.outputs[verdicts.indexOf('dependent')]!);
  await compareOnMadeUpRows(model, engine);
  if (!verdicts.includes('unknown')) return model;
  log.info(
    `${describeOutput(model.outputs[verdicts.indexOf('unknown')]!)} is not known to keep the rows of a batch apart, ` +
      'so the export takes them one at a time.',
  );
  return { ...model, graphs: [single] };
}

async function compareOnMadeUpRows(model: ServingModel, engine: ServingEngine): Promise<void> {
  const [single, batch] = model.graphs.slice(0, 2).map(({ outputs }) => withWrappingIds(outputs)) as [Node[], Node[]];
  const { batchSize } = model.graphs[1]!;
  // Random numbers go by an element's place in the batch, so only the first row draws the same ones both ways.
  const isRandom = batch.map((output) => prune([output]).some(({ op }) => op === 'random'));

  const together = await engine.run(batch, KEY, (input) => madeUpRows(input, 0, batchSize));
  const rowOf = ({ data }: Value, row: number): TensorData =>
    data.subarray((row * data.length) / batchSize, ((row + 1) * data.length) / batchSize);
  for (let row = 0; row < batchSize; row++) {
    const alone = await engine.run(single, KEY, (input) => madeUpRows(input, row, 1));
    for (const [place, value] of together.entries()) {
      if ((isRandom[place] && row > 0) || agree(rowOf(value, row), alone[place]!.data)) continue;
      throw refusal(model.outputs[place]!);
    }
  }
}
