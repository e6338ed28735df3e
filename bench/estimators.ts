// A workload as an Estimator and its input.
import type * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, type ModelArgs, optimizers, type RunConfigOptions } from 'hookstep';
import type { Workload } from './specs.js';
import { buildModel, buildRows, lossOf } from './workloads.js';

export function estimatorFor(workload: Workload, config: RunConfigOptions) {
  const { xs, y } = buildRows(workload);
  const features = Object.fromEntries(xs.map((x, place) => [`x${place}`, x]));
  const input = () => Dataset.fromArrays({ features, labels: y }).batch(workload.batchSize).repeat();
  const estimator = new Estimator({
    config,
    modelFn({ features, labels }: ModelArgs<Record<string, tf.Tensor>>) {
      const loss = lossOf(labels, buildModel(workload).apply(Object.values(features)) as tf.Tensor);
      return { loss, trainOp: optimizers[workload.optimizer]({ learningRate: workload.learningRate }).minimize(loss) };
    },
  });
  return { estimator, input };
}
