/** What a method returns when it may be synchronous or not. */
export type MaybePromise<T> = T | PromiseLike<T>;

/** Lets a hot path skip the cost of `await` when there is nothing to wait for. */
export function isPromise<T>(value: MaybePromise<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | null | undefined)?.then === 'function';
}
