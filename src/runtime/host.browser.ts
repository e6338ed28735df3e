export const environmentVariable = (_name: string): undefined => undefined;

export const residentMemoryBytes = (): undefined => undefined;

export const peakResidentMemoryBytes = (): undefined => undefined;

export const processIdentity = (): undefined => undefined;

export function inBackgroundAfter(secs: number, action: () => void): () => void {
  const timer = setTimeout(action, secs * 1000);
  return () => clearTimeout(timer);
}

/** A page does not end when it runs out of work. */
export const unlessStalled = <Result>(promise: PromiseLike<Result>, _origin: string): Promise<Result> =>
  Promise.resolve(promise);
