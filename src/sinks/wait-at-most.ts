/** Waits for `work`, but no longer than `secs`. The work itself goes on. */
export async function waitAtMost(secs: number, work: Promise<unknown>): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeout = new Promise((resolve) => {
    timer = setTimeout(resolve, secs * 1000);
  });
  await Promise.race([work, timeout]).finally(() => clearTimeout(timer));
}
