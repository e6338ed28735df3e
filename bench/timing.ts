/** The wall-clock time of `work`, including any promise that it returns. */
export async function msTakenBy(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
