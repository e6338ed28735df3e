// One eager call of the model function, for looking at its values.

import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { columnsFor } from '../columns/features.js';
import type { Batch } from '../data/batch.js';
import { toLists } from '../exports/predictions.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Mode } from '../session/hook.js';
import { checkFit } from '../session/saved-session.js';
import { tensorToValue } from '../trace/tensors.js';
import type { Model } from './model.js';
import type { WarmStart } from './warm-start.js';

/** The options of `Estimator.dryRun`. */
export interface DryRunOptions {
  /** The mode in which to call the model function. The default is `'train'`. */
  readonly mode?: Mode | undefined;
}

/** The values that the model function returned for the batch, where it returned them. */
export interface DryRunResult {
  readonly loss: number | undefined;
  /** Nested lists, or an object of them. */
  readonly predictions: unknown;
}

/** The weights are those that the mode would use: the newest checkpoint's, or else those that training starts from. */
export async function dryRun(
  model: Model,
  mode: Mode,
  batch: Batch,
  { latest, warmStart, seed }: { latest: Checkpoint | undefined; warmStart: WarmStart | undefined; seed: number },
): Promise<DryRunResult> {
  const checkpoint = mode === 'train' ? latest : latest?.forInference();
  const warmValueOf = checkpoint ? undefined : await warmStart?.load();

  // The function may read values, so it cannot be traced first: its variables are known only when it reaches them.
  const read = (name: string): Value => {
    if (name === GLOBAL_STEP) return Value.scalar(checkpoint?.globalStep ?? 0, 'int32');
    const variable = model.variables.get(name)!;
    if (checkpoint && variable.role === 'model' && !variable.live) checkFit(checkpoint, [variable]);
    return checkpoint?.variables.get(name)?.value ?? warmValueOf?.(variable) ?? variable.initialValue(seed);
  };
  const { loss, predictions } = model.functions[mode].runEagerly(columnsFor(mode, batch), read);
  const values = predictions.map(({ tensor }) => tensorToValue(tensor));
  return {
    loss: loss && tensorToValue(loss).data[0],
    predictions: values.length > 0 ? toLists(predictions, values) : undefined,
  };
}
