/** What a method returns when it may be synchronous or not. */
export type MaybePromise<T> = T | PromiseLike<T>;

/** Lets a hot path skip the cost of `await` when there is nothing to wait for. */
export function isPromise<T>(value: MaybePromise<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | null | undefined)?.then === 'function';
}

/** `value.then(next)`, without leaving the current tick when there is nothing to wait for. */
export function whenReady<T, Result>(
  value: MaybePromise<T>,
  next: (value: T) => MaybePromise<Result>,
): MaybePromise<Result> {
  return isPromise(value) ? value.then(next) : next(value);
}
