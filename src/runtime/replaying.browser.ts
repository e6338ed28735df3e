// A page cannot tell which call started the code that is running, so a replay cannot overlap with another call.

export const CAN_OVERLAP_REPLAYS = false;

let state: 'quiet' | 'aloud' | undefined;

export const isReplaying = (): boolean => state !== undefined;

export const isQuiet = (): boolean => state === 'quiet';

export async function whileReplaying<Result>(body: () => Promise<Result>): Promise<Result> {
  state = 'quiet';
  try {
    return await body();
  } finally {
    state = undefined;
  }
}

export function aloud<Result>(body: () => Result): Result {
  const before = state;
  state &&= 'aloud';
  try {
    return body();
  } finally {
    state = before;
  }
}
