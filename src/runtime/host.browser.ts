export const environmentVariable = (_name: string): undefined => undefined;

export const residentMemoryBytes = (): undefined => undefined;

export const peakResidentMemoryBytes = (): undefined => undefined;

export const processIdentity = (): undefined => undefined;

export function inBackgroundAfter(secs: number, action: () => void): () => void {
  const timer = setTimeout(action, secs * 1000);
  return () => clearTimeout(timer);
}
