// Layers' penalties. TF.js's `calculateLosses` misses those of cells and of most wrapped layers.
import type * as tf from '@tensorflow/tfjs';
import { prune } from '../../graph/graph.js';
import { listNames } from '../../runtime/wording.js';
import type { Layer } from '../internals.js';
import type { Recording } from '../recording.js';
import { fieldsOf, isModel, layersIn } from './structure.js';

/** Every penalty of these layers and their parts. */
export function penaltiesOf(layers: Iterable<Layer>): tf.Scalar[] {
  const parts = new Set([...layers].flatMap((layer) => [...layersIn(layer).keys()]));
  const models = [...parts].filter(isModel);
  return [...parts].flatMap((part) => {
    const penalties = fieldsOf(part)._losses.map((penalty) => penalty());
    // TF.js's `fit` counts a shared layer's penalties once for each place where a model uses it.
    const uses = penalties.length > 0 ? Math.max(1, ...models.map((model) => usesOf(part, model))) : 0;
    return Array.from({ length: uses }, () => penalties).flat();
  });
}

function usesOf(layer: Layer, model: tf.LayersModel): number {
  const nodes = Object.values(model.nodesByDepth ?? {}).flat();
  return nodes.filter(({ outboundLayer }) => outboundLayer === layer).length;
}

/** The graph shares equal nodes, so a penalty that is in the loss is found there by computing it again. */
export function warnOfMissingRegularizers(recording: Recording, loss: tf.Tensor): void {
  const penalties = penaltiesOf(recording.layers.applied).map((penalty) => recording.nodeOf(penalty));
  if (penalties.length === 0) return;
  const inLoss = new Set(prune([recording.nodeOf(loss)]));
  const missing = prune(penalties.filter((penalty) => !inLoss.has(penalty)));
  const names = missing.flatMap((node) => (node.op === 'variable' && inLoss.has(node) ? node.attrs.name : []));
  if (names.length === 0) return;
  recording.options.store.warnOnce(
    'regularizers',
    () =>
      `The loss leaves out the regularizer of ${listNames(names)}, so it has no effect. ` +
      'Minimize loss.add(regularizationLoss()).',
  );
}
