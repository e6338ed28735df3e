// A workload as an Estimator and its input, and a hook to watch it with.
import type * as tf from '@tensorflow/tfjs';
import { Dataset, defineHook, Estimator, type Hook, type ModelArgs, optimizers, type RunConfigOptions } from 'hookstep';
import type { Workload } from './specs.js';
import { buildModel, buildRows, lossOf } from './workloads.js';

export function estimatorFor(workload: Workload, config: RunConfigOptions) {
  const { xs, y } = buildRows(workload);
  const features = Object.fromEntries(xs.map((x, index) => [`x${index}`, x]));
  const input = () => Dataset.fromArrays({ features, labels: y }).batch(workload.batchSize).repeat();
  const estimator = new Estimator({
    config,
    modelFn({ features, labels }: ModelArgs<Record<string, tf.Tensor>>) {
      const logits = buildModel(workload).apply(Object.values(features), { training: true }) as tf.Tensor;
      const loss = lossOf(labels, logits);
      return { loss, trainOp: optimizers[workload.optimizer]({ learningRate: workload.learningRate }).minimize(loss) };
    },
  });
  return { estimator, input };
}

/** Reads the loss after every step, or after every `steps`. */
export function lossReader(onLoss: (loss: number) => void, steps?: number): Hook {
  return defineHook({
    ...(steps && { every: { steps } }),
    fetches: { loss: 'loss' },
    afterRun: (_, { results }) => onLoss(results.loss),
  });
}
