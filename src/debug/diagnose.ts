// Explains a step that the guard stopped: which op made a non-finite value, where it is, and from what.
import type { Batch } from '../data/batch.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import type { Diagnosis, OperandRange } from '../runtime/diagnosis.js';
import { mapValues } from '../runtime/records.js';
import { type TensorData, Value } from '../runtime/value.js';
import type { OptimizerStep, Site, Trace } from '../trace/trace.js';
import { type Element, findOrigin } from './find-origin.js';
import { affectedRows } from './rows.js';
import { type Evaluate, StepValues } from './step-values.js';
import { type Cause, describeCause, describeSpike } from './wording.js';

/** A step whose guard failed, with the means to compute any part of it again. */
interface StoppedStep {
  /** The number that it would have had. */
  readonly step: number;
  readonly trace: Trace;
  /** The watched values. The first is the one that `lossLimit` applies to. */
  readonly losses: readonly Node[];
  readonly lossLimit: number | undefined;
  readonly optimizers: readonly OptimizerStep[];
  readonly batch: Batch;
  readonly batchSize: number;
  readonly evaluate: Evaluate;
}

/** Returns `undefined` on a false alarm. The guard's check is quick, and errs on the side of stopping. */
export async function diagnose(stopped: StoppedStep): Promise<Diagnosis | undefined> {
  const { step, losses, optimizers } = stopped;
  const gradients = optimizers.flatMap((optimizer) => [...optimizer.gradientRows]);
  const newValues = optimizers.flatMap(({ assignments }) => assignments.map(({ inputs }) => inputs.at(-1)!));
  const batch = mapValues(stopped.batch, ({ shape, dtype, data }) =>
    dtype === 'string' ? { shape, dtype, data } : new Value(shape, dtype, data.slice()),
  );
  for (const roots of [losses, gradients, optimizers.map(({ rate }) => rate), newValues]) {
    const values = new StepValues(roots, stopped.evaluate);
    const path = await findOrigin(roots, values);
    if (path.length === 0) continue;
    const cause = await causeOf(path, values, stopped);
    const { phase, op, source, layer, rows, operands } = cause;
    return { step, phase, op, source, layer, rows, operands, batch, message: describeCause(step, cause, batch) };
  }

  const { lossLimit, trace } = stopped;
  if (lossLimit === undefined) return undefined;
  const loss = losses[0]!;
  const data = (await stopped.evaluate([loss]))(loss);
  if (data[0]! <= Math.fround(lossLimit)) return undefined;
  const where = { source: trace.siteOf(loss)?.source(), layer: undefined, rows: undefined };
  const message = describeSpike(step, data[0]!, lossLimit);
  return { step, phase: 'forward', op: 'loss', ...where, operands: [rangeOf(loss, data)], batch, message };
}

/**
 * The origin, unless that is an infinity that the user wrote on purpose. A mask is not at fault for the op that could
 * not absorb it, such as a softmax over a row that is masked throughout.
 */
function culpritIn(path: readonly Element[], trace: Trace): Element {
  const origin = path.at(-1)!;
  const firstNan = path.findLast(({ value }) => Number.isNaN(value));
  const isSoftmax = firstNan && /Softmax$/.test(trace.siteOf(firstNan.node)?.kernel ?? '');
  if (isSoftmax && origin.value === Number.NEGATIVE_INFINITY) return firstNan;
  if (origin.node.op !== 'constant') return origin;
  if (firstNan && firstNan !== origin) return firstNan;
  return path.findLast(({ node }) => node.op !== 'constant' && node.op !== 'broadcast') ?? origin;
}

/** For an op that is in no layer and on no line of the user's, as those of a compiled loss are. */
function partOutsideLayers({ operands }: Site, { automaticNames }: Trace): Cause['part'] {
  const upstream = new Set(prune(operands));
  if ([...automaticNames].some(([name, node]) => name.endsWith('/output') && upstream.has(node))) return 'the loss';
  const readsBatch = [...upstream].some(({ op }) => op === 'input');
  return readsBatch ? undefined : 'a regularizer';
}

async function causeOf(path: readonly Element[], values: StepValues, stopped: StoppedStep): Promise<Cause> {
  const { trace, batchSize, losses, optimizers } = stopped;
  const { node, value } = culpritIn(path, trace);
  const rangesOf = async (nodes: readonly Node[]): Promise<OperandRange[]> => {
    const ranges: OperandRange[] = [];
    for (const each of nodes) ranges.push(rangeOf(each, await values.of(each)));
    return ranges;
  };
  const isColumn = (input: Node): boolean =>
    input.op === 'input' && input.shape[0] === batchSize && !trace.feedables.has(input.attrs.name);
  const rows = affectedRows(node, await values.of(node), isColumn);
  const direct = await rangesOf(node.inputs.length > 0 ? node.inputs : [node]);
  const found = { value, primitive: node.op, rows, direct, operands: direct, source: undefined, layer: undefined };

  if (node.op === 'input') return { ...found, phase: 'input', op: node.attrs.name };
  const site = trace.siteOf(node);
  const beforeUpdate = prune([...losses, ...optimizers.flatMap(({ gradientRows }) => gradientRows)]);
  if (site && beforeUpdate.includes(node)) {
    const { direction: phase, kernel: op, layer } = site;
    const source = site.source();
    const part = layer || source ? undefined : partOutsideLayers(site, trace);
    return { ...found, phase, op, layer, source, part, operands: await rangesOf(site.operands) };
  }

  if (site && optimizers.some(({ rate }) => rate === path[0]!.node)) {
    const where = { source: site.source(), part: 'the learning rate' } as const;
    return { ...found, ...where, phase: 'update', op: site.kernel, operands: await rangesOf(site.operands) };
  }

  // What is left is the optimizer's arithmetic, or a variable that an earlier update or a hook has spoilt.
  const newValue = path[0]!.node;
  const assignment = optimizers
    .flatMap(({ assignments }) => assignments)
    .find((each) => each.inputs.includes(newValue));
  const holder = node.op === 'variable' ? node : assignment;
  const variable = holder && (holder.op === 'variable' || isAssignment(holder)) ? holder.attrs.name : undefined;
  const optimizer = optimizers.find(({ assignments }) => assignments.includes(assignment!)) ?? optimizers[0];
  const layer = variable && trace.layerOfVariable(variable);
  return { ...found, phase: 'update', op: optimizer?.name ?? 'update', variable, layer };
}

function rangeOf({ shape }: Node, data: TensorData): OperandRange {
  let [min, max] = [Number.NaN, Number.NaN];
  for (const element of data) {
    if (element < min || Number.isNaN(min)) min = element;
    if (element > max || Number.isNaN(max)) max = element;
  }
  return { shape, min, max };
}
