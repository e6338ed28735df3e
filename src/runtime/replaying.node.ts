// Says whether the code that is running was started by a replay. A live run in the same process is not affected.
import { AsyncLocalStorage } from 'node:async_hooks';

/** Whether a replay and another call can run at the same time and be told apart. */
export const CAN_OVERLAP_REPLAYS = true;

const storage = new AsyncLocalStorage<{ readonly isQuiet: boolean; readonly replay: { isOver: boolean } }>();
let replays = 0;

/** Nothing is written to disk or sent to a server while this is true. */
export const isReplaying = (): boolean => storage.getStore()?.replay.isOver === false;

/** Nothing is logged while this is true, since the original run has logged it already. */
export const isQuiet = (): boolean => isReplaying() && storage.getStore()!.isQuiet;

export async function whileReplaying<Result>(body: () => Promise<Result>): Promise<Result> {
  const replay = { isOver: false };
  replays++;
  try {
    return await storage.run({ isQuiet: true, replay }, body);
  } finally {
    replay.isOver = true;
    // Tracking async context slows down every promise.
    if (--replays === 0) storage.disable();
  }
}

/** Lets `body` log during a replay. */
export function aloud<Result>(body: () => Result): Result {
  const store = storage.getStore();
  return store ? storage.run({ ...store, isQuiet: false }, body) : body();
}
