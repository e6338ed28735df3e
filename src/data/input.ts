// Turns whatever a user trains on into flat batches that a session can read and resume.
import { DataError } from '../runtime/errors.js';
import { checkArgument, type Rule, rule } from '../runtime/options.js';
import { describeValue } from '../runtime/wording.js';
import type { Batch, Column, Input } from './batch.js';
import { isColumn, toColumn } from './columns.js';
import { Dataset } from './dataset.js';
import { digestOfText } from './fingerprint.js';
import {
  type AnyIterable,
  isIterable,
  isTfjsDataset,
  iterablePipeline,
  type TfjsDataset,
  tfDatasetPipeline,
} from './iterables.js';
import { elementsOf, outlineOf, PIPELINE, type Pipeline } from './pipeline.js';
import { mapped } from './stages/transform.js';
import { isBranch, joinPath, labelOf } from './structure.js';

/** A series of batches: a `Dataset`, a `tf.data.Dataset`, or any iterable, sync or async. */
export type InputSource = AnyIterable<unknown> | TfjsDataset;

export const isInputSource: Rule = rule(
  'a Dataset, a tf.data.Dataset, or an iterable of batches',
  (value) => isIterable(value) || isTfjsDataset(value),
);

interface InputOptions {
  /** Reads `xs` and `ys` as `features` and `labels`, and a batch that is one bare column as `features`. */
  readonly supervised?: boolean;
}

function pipelineOf(source: InputSource): Pipeline {
  if (source instanceof Dataset) return source[PIPELINE];
  return isTfjsDataset(source) ? tfDatasetPipeline(source) : iterablePipeline(source);
}

export function toInput(source: InputSource, { supervised = false }: InputOptions = {}): Input {
  checkArgument('The input', source, isInputSource);
  const pipeline = pipelineOf(source);
  const batches = mapped(elementsOf(pipeline), flattener(supervised));
  let known: { fingerprint: string | undefined } | undefined;
  return {
    // The fingerprint reads all the data, so it is computed only when a checkpoint needs it.
    get fingerprint() {
      if (!known) {
        const contents = pipeline.contents();
        known = { fingerprint: contents && digestOfText(`${pipeline.outline}\n${contents}`) };
      }
      return known.fingerprint;
    },
    outline: outlineOf(pipeline),
    readsOnce: pipeline.readsOnce,
    endless: batches.size === Infinity,
    shardCount: pipeline.shardCount,
    inexactBecause: pipeline.inexactBecause,
    open: (position, pass = 0) => batches.open(pass, position),
  };
}

/**
 * A node in the structure of a batch. Nodes are cached, as joining and hashing paths each time would cost more than a
 * small step.
 */
interface PathNode {
  readonly path: string;
  readonly parts: Map<string, PathNode>;
}

const nodeAt = (path: string): PathNode => ({ path, parts: new Map() });

/** Returns a function that flattens a batch of any structure into columns by path. */
export function flattener(supervised: boolean): (element: unknown) => Batch {
  const root = nodeAt('');
  if (supervised) root.parts.set('xs', nodeAt('features')).set('ys', nodeAt('labels'));

  const addParts = (
    batch: Record<string, Column>,
    branch: Readonly<Record<string, unknown>>,
    { path, parts }: PathNode,
  ) => {
    for (const key in branch) {
      const part = branch[key];
      if (part === undefined || part === null) continue;
      const node = parts.get(key) ?? nodeAt(joinPath(path, key));
      if (!parts.has(key)) parts.set(key, node);
      if (isColumn(part)) batch[node.path] = part;
      else if (isBranch(part)) addParts(batch, part, node);
      else batch[node.path] = toColumn(part, labelOf(node.path));
    }
    return batch;
  };
  return (element) => {
    if (isBranch(element)) return addParts({}, element, root);
    if (supervised) return { features: toColumn(element, labelOf('features')) };
    throw new DataError(`A batch must be an object of named columns, but the input gave ${describeValue(element)}.`);
  };
}
