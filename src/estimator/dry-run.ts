// One eager call of the model function, for looking at its values.

import { columnsFor } from '../columns/features.js';
import { toLists } from '../exports/predictions.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { checkFit } from '../session/checkpoint-fit.js';
import type { Mode } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { tensorToValue } from '../trace/tensors.js';
import type { Core } from './core.js';
import { type EstimatorInput, sampleOf } from './inputs.js';

/** The options of `Estimator.dryRun`. */
export interface DryRunOptions {
  /** The default is `'train'`. */
  readonly mode?: Mode | undefined;
}

/** What the model function gave for the batch, as far as it gave them. */
export interface DryRunResult {
  readonly loss: number | undefined;
  /** Nested lists, or an object of them. */
  readonly predictions: unknown;
}

/** The weights are those that the mode would use: the newest checkpoint's, or else those that training starts from. */
export async function dryRun(
  core: Core,
  input: EstimatorInput,
  { mode = 'train' }: DryRunOptions,
): Promise<DryRunResult> {
  const { model, config, warmStart } = core;
  const feed = new InputFeed(await core.resolveInput(input, mode));
  const batch = await sampleOf(feed, 'The input of the dry run').finally(() => feed.close());
  const latest = await core.latest();
  const checkpoint = mode === 'train' ? latest : latest?.forInference();
  const warmValueOf = checkpoint ? undefined : await warmStart?.load();

  // The function may read values, so it cannot be traced first: its variables are known only as it comes to them.
  const read = (name: string): Value => {
    if (name === GLOBAL_STEP) return Value.scalar(checkpoint?.globalStep ?? 0, 'int32');
    const variable = model.variables.get(name)!;
    if (checkpoint && variable.role === 'model' && !variable.live) checkFit(checkpoint, [variable]);
    return checkpoint?.variables.get(name)?.value ?? warmValueOf?.(variable) ?? variable.initialValue(config.seed);
  };
  const { loss, predictions } = model.functions[mode].runEagerly(columnsFor(mode, batch), read);
  const values = predictions.map(({ tensor }) => tensorToValue(tensor));
  return {
    loss: loss && tensorToValue(loss).data[0],
    predictions: values.length > 0 ? toLists(predictions, values) : undefined,
  };
}
