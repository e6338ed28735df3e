// The contract of a model function: what it is given, and what it must return in each mode.
import type { Tensor } from '@tensorflow/tfjs';
import { isPredictions, type Predictions } from '../exports/predictions.js';
import type { MatrixMetric, Metric } from '../metrics/metric.js';
import { isMetric } from '../metrics/metric-totals.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, type Rules, rule } from '../runtime/options.js';
import { isPromise } from '../runtime/promises.js';
import { formatShape } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Mode } from '../session/hook.js';
import { isHandle, isTensor } from '../trace/handles.js';
import { TextInput, UpdateOp } from '../trace/trace.js';
import { type GivenHooks, isHookList } from './hook-lists.js';
import type { RunConfig } from './run-config.js';

/** An estimator's `params`, where their type is not known. */
export type AnyParams = Readonly<Record<string, unknown>>;

/**
 * The argument of a model function. Annotate it to type other features: `modelFn({ features }: ModelArgs<Features>)`.
 */
export interface ModelArgs<Features = Tensor, Labels = Tensor, Params = AnyParams> {
  readonly features: Features;
  /** `undefined` when `mode` is `'predict'`, and when the input has none. */
  readonly labels: Labels;
  readonly mode: Mode;
  readonly params: Params;
  readonly config: RunConfig;
}

/** What a model function returns. Each mode takes its own parts, and ignores the others. */
export interface ModelResult<
  MetricName extends string = string,
  Predicted extends Predictions = Predictions,
  Hooks extends GivenHooks = GivenHooks,
> {
  /** Needed for `'predict'` and for exports. */
  readonly predictions?: Predicted | undefined;
  /** The batch's mean loss. Needed for `'train'` and `'eval'`, where hooks can fetch it as `'loss'`. */
  readonly loss?: Tensor | undefined;
  /** Needed for `'train'`. It must advance the global step, as `optimizer.minimize` does. */
  readonly trainOp?: UpdateOp | undefined;
  readonly evalMetrics?: Readonly<Record<MetricName, Metric | MatrixMetric>> | undefined;
  readonly trainingHooks?: Hooks | undefined;
  /** In a cluster, only the chief runs these. */
  readonly trainingChiefHooks?: Hooks | undefined;
  readonly evaluationHooks?: Hooks | undefined;
  readonly predictionHooks?: Hooks | undefined;
}

const OWNER = "The model function's result";

const isUpdateOp = rule(
  'an update op, such as optimizer.minimize(loss) gives, or several in group()',
  (value) => value instanceof UpdateOp,
);

const RULES: Rules<ModelResult> = {
  predictions: isPredictions,
  loss: isTensor,
  trainOp: isUpdateOp,
  evalMetrics: is.object,
  trainingHooks: isHookList,
  trainingChiefHooks: isHookList,
  evaluationHooks: isHookList,
  predictionHooks: isHookList,
};

const NEEDED = { train: ['loss', 'trainOp'], eval: ['loss'], predict: ['predictions'] } as const;

/** As with Python's `None`, a part that is `null` is absent. */
export function checkedSpec(result: ModelResult, mode: Mode): ModelResult {
  if (isPromise(result)) {
    throw new InvalidArgumentError('A model function cannot be async. Load what it needs before making the estimator.');
  }
  const isResult = rule('an object such as { loss, trainOp }', (value) => is.object.accepts(value) && !isHandle(value));
  checkArgument(OWNER, result, isResult);
  const spec: ModelResult = Object.fromEntries(Object.entries(result).map(([key, part]) => [key, part ?? undefined]));
  if ([spec.predictions, ...Object.values(spec.predictions ?? {})].some((each) => each instanceof TextInput)) {
    throw new InvalidArgumentError(
      `${OWNER}: a column of strings cannot be a prediction, as strings never enter the graph. Rows come in the order ` +
        'of the input, so join them by index. To predict words, use lookUp().',
    );
  }
  checkOptions(OWNER, spec, RULES);
  const absent = NEEDED[mode].find((key) => spec[key] === undefined);
  if (absent) throw new InvalidArgumentError(`${OWNER} needs "${absent}" when mode is '${mode}'.`);
  if (spec.loss && spec.loss.size !== 1) {
    throw new InvalidArgumentError(
      `${OWNER}: "loss" must be a scalar, but has shape ${formatShape(spec.loss.shape)}. Take its mean().`,
    );
  }
  for (const [name, metric] of Object.entries(spec.evalMetrics ?? {})) {
    checkArgument(`${OWNER}: the metric "${name}"`, metric, isMetric);
    if (name !== 'loss' && name !== GLOBAL_STEP) continue;
    throw new InvalidArgumentError(`${OWNER}: every evaluation reports "${name}" already. Rename the metric.`);
  }
  return spec;
}
