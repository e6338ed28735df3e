// What can be fetched, and the types that carry a fetch through to its result.
import type { LayerVariable, Rank, Tensor } from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is, type Rule, rule } from '../runtime/options.js';
import { formatShape, type Shape, type Value } from '../runtime/value.js';
import { isHandle } from '../trace/handles.js';
import type { UpdateOp } from '../trace/trace.js';

/** A fetch whose result is known to be a `Result`. */
export interface Fetch<Result> {
  /** For the type checker only: it does not exist at run time. */
  readonly fetchesAs: Result;
}

/** A tensor, variable, update op or name, or any nesting of those in arrays and objects. */
export type Fetches =
  | string
  | Tensor
  | LayerVariable
  | UpdateOp
  | Fetch<unknown>
  | undefined
  | readonly Fetches[]
  | { readonly [key: string]: Fetches };

/** The results of fetching `F`, in the same nesting. A tensor whose rank is not in its type gives `number | Value`. */
export type Results<F> = Fetches extends F ? unknown : KnownResults<F>;

type KnownResults<F> =
  F extends Fetch<infer Result>
    ? Result
    : F extends UpdateOp<infer Result>
      ? Result
      : F extends 'loss' | 'global_step'
        ? number
        : F extends string | LayerVariable
          ? number | Value
          : F extends { readonly rankType: infer R }
            ? R extends Rank.R0
              ? number
              : Value
            : F extends object
              ? { -readonly [Key in keyof F]: Results<F[Key]> }
              : undefined;

/** A fetch that is computed on the host from the results of others. */
export class ComputedFetch<Result = unknown> implements Fetch<Result> {
  declare readonly fetchesAs: Result;

  constructor(
    readonly from: Fetches,
    readonly compute: (results: never) => Result,
  ) {}
}

/**
 * Creates a fetch whose result is `compute` applied to the results of `from`. `compute` runs on the host, just before
 * the result is delivered.
 */
export function computed<const F extends Fetches, Result>(
  from: F,
  compute: (results: Results<F>) => Result,
): Fetch<Result> {
  return new ComputedFetch(from, compute);
}

export const isSingleFetch: Rule = rule(
  'a tensor, a variable or the name of one',
  (value) => is.nonEmptyString.accepts(value) || isHandle(value) || value instanceof ComputedFetch,
);

function withRank(isScalar: boolean, fetch: Fetches): unknown {
  const caller = isScalar ? 'scalar' : 'array';
  checkArgument(`${caller}: the argument`, fetch, isSingleFetch);
  const check = (what: string, shape: Shape): void => {
    if (isScalar === (shape.length === 0)) return;
    const remedy = isScalar ? 'Reduce it first, or use array()' : 'Use scalar()';
    throw new InvalidArgumentError(`${caller}() got ${what} of shape ${formatShape(shape)}. ${remedy}.`);
  };
  if (isHandle(fetch) && 'shape' in fetch) {
    check('a tensor', fetch.shape as Shape);
    return fetch;
  }
  return new ComputedFetch(fetch, (result: number | Value | undefined) => {
    check(typeof fetch === 'string' ? `"${fetch}", a tensor` : 'a result', (result as Value | undefined)?.shape ?? []);
    return result;
  });
}

/** Checks that a tensor has rank 0, and types its result as a `number`. A name is checked when it is fetched. */
export function scalar<T extends Tensor | LayerVariable>(tensor: T): T & Fetch<number>;
export function scalar(name: Fetches): Fetch<number>;
export function scalar(fetch: Fetches): unknown {
  return withRank(true, fetch);
}

/** Checks that a tensor has rank 1 or more, and types its result as a `Value`. A name is checked when it is fetched. */
export function array<T extends Tensor | LayerVariable>(tensor: T): T & Fetch<Value>;
export function array(name: Fetches): Fetch<Value>;
export function array(fetch: Fetches): unknown {
  return withRank(false, fetch);
}
