// An estimator's inputs, which may be given as functions.
import type { Batch, Input } from '../data/batch.js';
import { type InputSource, isInputSource, toInput } from '../data/input.js';
import { lazyCursor } from '../data/source.js';
import { DataError } from '../runtime/errors.js';
import { checkArgument, type Rule, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Mode } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import type { ModelArgs } from './model-function.js';

/** What an input function is given. */
export type InputArgs = Pick<ModelArgs, 'mode' | 'params' | 'config'>;

/**
 * Batches of `{ features, labels }`, or a function that returns them. It is called once for each pass that needs it.
 */
export type EstimatorInput = InputSource | ((args: InputArgs) => MaybePromise<InputSource>);

export type InputResolver = (given: EstimatorInput, mode: Mode) => Promise<Input>;

export const isEstimatorInput: Rule = rule(
  `${isInputSource.expected}, or a function that gives one`,
  (value) => typeof value === 'function' || isInputSource.accepts(value),
);

export async function resolveInput(given: EstimatorInput, args: InputArgs): Promise<Input> {
  const make = async (): Promise<Input> => {
    const source = typeof given === 'function' ? await given(args) : given;
    checkArgument('What the input function returns', source, isInputSource);
    return toInput(source, { supervised: true });
  };
  const input = await make();
  return typeof given === 'function' && input.readsOnce ? remadeToReopen(input, make) : input;
}

/** A generator cannot go back to a checkpoint's position, but the function that made it can make another. */
function remadeToReopen(first: Input, make: () => Promise<Input>): Input {
  let isUsed = false;
  const open: Input['open'] = (position, pass) => {
    if (isUsed) return lazyCursor(position, async () => (await make()).open(position, pass));
    const cursor = first.open(position, pass);
    isUsed = true;
    return cursor;
  };
  return Object.create(first, { open: { value: open }, readsOnce: { value: false } });
}

/** Refuses an empty input. `what` is how the message refers to it. */
export function checkSample(sample: Batch | undefined, what: string): Batch {
  if (sample) return sample;
  throw new DataError(
    `${what} has no batches. If it is a generator, it can be read only once: pass the function that makes it.`,
  );
}

export async function firstBatchOf(input: Input, what: string): Promise<Batch> {
  const feed = new InputFeed(input);
  return checkSample(await feed.sample().finally(() => feed.close()), what);
}
