/** A page gets no signals. */
export function listenForSignals(_pause: (signal: string) => void): () => void {
  return () => {};
}
