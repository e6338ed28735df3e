import type { Batch, Input } from '../data/batch.js';
import { type InputSource, isInputSource, toInput } from '../data/input.js';
import { DataError } from '../runtime/errors.js';
import { checkArgument, type Rule, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { InputFeed } from '../session/input-feed.js';
import type { ModelArgs } from './model-function.js';

/** What an input function is given. */
export type InputArgs = Pick<ModelArgs, 'mode' | 'params' | 'config'>;

/** Batches of `{ features, labels }`, or a function that gives them. It is called once for each pass that needs it. */
export type EstimatorInput = InputSource | ((args: InputArgs) => MaybePromise<InputSource>);

export const isEstimatorInput: Rule = rule(
  `${isInputSource.expected}, or a function that gives one`,
  (value) => typeof value === 'function' || isInputSource.accepts(value),
);

export async function resolveInput(given: EstimatorInput, args: InputArgs): Promise<Input> {
  const source = typeof given === 'function' ? await given(args) : given;
  checkArgument('What the input function returns', source, isInputSource);
  return toInput(source, { supervised: true });
}

/** A batch to trace the model on. `what` is how a message refers to the input. */
export async function sampleOf(feed: InputFeed, what: string): Promise<Batch> {
  const sample = await feed.sample();
  if (sample) return sample;
  throw new DataError(
    `${what} has no batches. If it is a generator, it can be read only once: pass the function that makes it.`,
  );
}
