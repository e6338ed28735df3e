// How threads share a step. The calling thread offers its chunks and starts on them at once; workers take what they
// can. Nobody waits for a thread that has taken nothing, so a worker that is asleep, still starting or short of a
// core costs nothing.
import { doWhile, type I32, type Int, leaveFunction, loopWhile, mutable, when } from '../ir/builder.js';
import { atomic, i32 } from '../ir/instructions.js';

/** The addresses of the words that the threads share. Those that are polled have a cache line each. */
export const CONTROL = {
  /** The running program's id, the first chunk on offer, and the end of those on offer: 16, 8 and 8 bits. */
  offer: 0,
  /** The address of the record of the step on offer. */
  record: 4,
  /** How many of its chunks are not done yet. */
  unfinished: 64,
  workersAsleep: 128,
  callerAsleep: 132,
  /** How often a step has found the workers asleep. Only the calling thread touches it. */
  wakings: 136,
} as const;

export const CONTROL_BYTES = 192;
export const MOST_CHUNKS = 0xff;
export const PROGRAM_ID_SHIFT = 16;
const FRONT_SHIFT = 8;
/** The id of a run that offers workers nothing. */
export const NO_PROGRAM = 0;

// About 100 µs: longer than the usual gap between two shared steps, and short beside a time slice.
const POLLS_BEFORE_SLEEP = 5000;

type RunChunk = (record: I32, chunk: I32) => void;

const frontOf = (offer: I32): I32 => i32.and(i32.shrU(offer, FRONT_SHIFT), MOST_CHUNKS);
const endOf = (offer: I32): I32 => i32.and(offer, MOST_CHUNKS);
const hasChunks = (offer: I32): I32 => i32.ne(frontOf(offer), endOf(offer));
/** Whether this thread was the one to replace `offer` by `rest`. */
const take = (offer: I32, rest: I32): I32 => i32.eq(atomic.compareExchange(CONTROL.offer, offer, rest), offer);

function wake(asleep: number): void {
  when(atomic.load(asleep), () => {
    atomic.store(asleep, 0);
    atomic.notifyAll(asleep);
  });
}

/** Whoever changes the word calls `wake(asleep)` afterwards. It may return early. */
function awaitChange(address: number, seen: Int, asleep: number): void {
  const isUnchanged = () => i32.eq(atomic.load(address), seen);
  const polls = mutable(POLLS_BEFORE_SLEEP);
  doWhile(() => {
    // WebAssembly has no pause. A fence also stalls, and leaves the core to its other hardware thread.
    atomic.fence();
    polls.set(i32.sub(polls, 1));
    return i32.select(isUnchanged(), polls, 0);
  });
  when(isUnchanged(), () => {
    atomic.store(asleep, 1);
    when(isUnchanged(), () => atomic.wait(asleep, 1));
  });
}

/** The calling thread takes chunks from the front and workers from the back, so each keeps to the data in its cache. */
export function shareChunks(
  { record, chunks, programId, mayBlock }: { record: I32; chunks: I32; programId: I32; mayBlock: boolean },
  runChunk: RunChunk,
): void {
  i32.store(CONTROL.record, record);
  i32.store(CONTROL.unfinished, chunks);
  const offer = mutable(i32.or(i32.shl(programId, PROGRAM_ID_SHIFT), chunks));
  atomic.store(CONTROL.offer, offer);
  i32.store(CONTROL.wakings, i32.add(i32.load(CONTROL.wakings), atomic.load(CONTROL.workersAsleep)));
  wake(CONTROL.workersAsleep);

  const done = mutable(0);
  loopWhile(
    () => hasChunks(offer),
    () => {
      when(take(offer, i32.add(offer, 1 << FRONT_SHIFT)), () => {
        runChunk(record, frontOf(offer));
        done.set(i32.add(done, 1));
      });
      offer.set(atomic.load(CONTROL.offer));
    },
  );

  const unfinished = mutable(i32.sub(atomic.sub(CONTROL.unfinished, done), done));
  loopWhile(
    () => unfinished,
    () => {
      if (mayBlock) awaitChange(CONTROL.unfinished, unfinished, CONTROL.callerAsleep);
      unfinished.set(atomic.load(CONTROL.unfinished));
    },
  );
}

/** A worker's life, until another program's turn comes. */
export function serveChunks(programId: I32, runChunk: RunChunk): void {
  doWhile(() => {
    const offer = atomic.load(CONTROL.offer);
    when(i32.ne(i32.shrU(offer, PROGRAM_ID_SHIFT), programId), leaveFunction);
    const takeLast = () =>
      when(take(offer, i32.sub(offer, 1)), () => {
        runChunk(i32.load(CONTROL.record), i32.sub(endOf(offer), 1));
        atomic.sub(CONTROL.unfinished, 1);
        wake(CONTROL.callerAsleep);
      });
    when(hasChunks(offer), takeLast, () => awaitChange(CONTROL.offer, offer, CONTROL.workersAsleep));
    return 1;
  });
}
