// How threads share a step. Each thread has a queue, in which the calling thread puts the same part of every step's
// chunks, so a thread mostly works on data that is in its own cache. A thread that has emptied its queue steals from
// the others. The caller waits only for chunks that have been taken, so a worker that is asleep, still starting or
// without a core costs little.
import { doWhile, type I32, type Int, leaveFunction, loopWhile, mutable, when } from '../ir/builder.js';
import { atomic, forRange, host, i32 } from '../ir/instructions.js';

/** The addresses of the words that all threads share. */
export const CONTROL = {
  workersAsleep: 0,
  callerAsleep: 4,
  /** How often a step has found the workers asleep. Only the calling thread touches it. */
  wakings: 64,
} as const;

/** The offsets of the words in a queue. */
const QUEUE = {
  /** The running program's id, the first chunk on offer, and the end of those on offer: 16, 8 and 8 bits. */
  offer: 0,
  /** The address of the record of the step on offer. */
  record: 4,
  /** How many of the queue's chunks are not done yet. */
  unfinished: 8,
} as const;

// Processors fetch cache lines in pairs, so each queue has two to itself.
const QUEUE_BYTES = 128;

export const MOST_THREADS = 64;
export const CONTROL_BYTES = QUEUE_BYTES * (1 + MOST_THREADS);
export const MOST_CHUNKS = 0xff;
export const PROGRAM_ID_SHIFT = 16;
const FRONT_SHIFT = 8;
/** The program id of a run that shares no work with the workers. */
export const NO_PROGRAM = 0;

/** The address of a thread's offer, which is the first word of its queue. The calling thread is number 0. */
export const offerAddress = (thread: number): number => QUEUE_BYTES * (1 + thread) + QUEUE.offer;

// A thread polls for longer than the usual gap between two shared steps, but for much less than a time slice. The limit
// is a time and not a count, because the cost of a poll varies tenfold between processors.
const MICROSECONDS_BEFORE_SLEEP = 250;
const POLLS_BETWEEN_CLOCKS = 500;

/** What a thread needs to work on a step. */
interface Team {
  readonly threads: number;
  readonly programId: I32;
  runChunk(record: I32, chunk: I32, thread: Int): void;
}

const queueOf = (thread: Int): I32 => i32.add(i32.mul(thread, QUEUE_BYTES), offerAddress(0));
const wordOf = (queue: I32, name: keyof typeof QUEUE): I32 => i32.add(queue, QUEUE[name]);
const frontOf = (offer: I32): I32 => i32.and(i32.shrU(offer, FRONT_SHIFT), MOST_CHUNKS);
const endOf = (offer: I32): I32 => i32.and(offer, MOST_CHUNKS);
const isFor = (offer: I32, programId: I32): I32 => i32.eq(i32.shrU(offer, PROGRAM_ID_SHIFT), programId);
const hasChunks = (offer: I32): I32 => i32.ne(frontOf(offer), endOf(offer));

function wake(asleep: number): void {
  when(atomic.load(asleep), () => {
    atomic.store(asleep, 0);
    atomic.notifyAll(asleep);
  });
}

/** Polls a word while it equals `seen`, up to `count` times. Returns whether it is still unchanged. */
function staysAt(address: I32, seen: I32, count: number): I32 {
  const isUnchanged = () => i32.eq(atomic.load(address), seen);
  const polls = mutable(count);
  doWhile(isUnchanged, () => {
    // WebAssembly has no pause instruction. A fence also stalls, which leaves the core to its other hardware thread.
    atomic.fence();
    polls.set(i32.sub(polls, 1));
    return polls;
  });
  return i32.eq(polls, 0);
}

/**
 * Polls and then sleeps until a word changes, though it may return early. The thread that changes the word must then
 * call `wake(asleep)`.
 */
function awaitChange(address: I32, seen: I32, asleep: number): void {
  const poll = () => staysAt(address, seen, POLLS_BETWEEN_CLOCKS);
  const isUnchanged = () => i32.eq(atomic.load(address), seen);
  when(poll(), () => {
    const start = host.microseconds();
    doWhile(poll, () => i32.geU(MICROSECONDS_BEFORE_SLEEP, i32.sub(host.microseconds(), start)));
    when(isUnchanged(), () => {
      atomic.store(asleep, 1);
      when(isUnchanged(), () => atomic.wait(asleep, 1));
    });
  });
}

/** Runs chunks until the queue has none on offer. Its owner takes them from the front, and a thief from the back. */
function drain({ programId, runChunk }: Team, thread: Int, queue: I32, isThief: I32): void {
  const offer = mutable(0);
  function isOpen(): I32 {
    offer.set(atomic.load(wordOf(queue, 'offer')));
    return i32.and(isFor(offer, programId), hasChunks(offer));
  }
  loopWhile(isOpen, () => {
    const rest = i32.add(offer, i32.select(isThief, -1, 1 << FRONT_SHIFT));
    when(i32.eq(atomic.compareExchange(wordOf(queue, 'offer'), offer, rest), offer), () => {
      runChunk(i32.load(queue, QUEUE.record), i32.select(isThief, endOf(rest), frontOf(offer)), thread);
      atomic.sub(wordOf(queue, 'unfinished'), 1);
      wake(CONTROL.callerAsleep);
    });
  });
}

/** Drains the thread's own queue, and then each of the others. */
function work(team: Team, thread: Int): void {
  forRange(0, team.threads, (distance) => {
    drain(team, thread, queueOf(i32.remU(i32.add(thread, distance), team.threads)), distance);
  });
}

/** Offers a step's chunks to all threads, and works on them on the calling thread. Returns when every chunk is done. */
export function shareChunks(team: Team, record: I32, chunks: I32, mayBlock: boolean): void {
  const { threads, programId } = team;
  // Rounding up gives the calling thread a chunk even if there are fewer chunks than threads.
  const firstChunkOf = (thread: I32) => i32.divU(i32.add(i32.mul(chunks, thread), threads - 1), threads);
  // The calling thread fills its own queue last, so that the workers start first.
  forRange(0, threads, (index) => {
    const thread = i32.sub(threads - 1, index);
    const [queue, front, end] = [queueOf(thread), firstChunkOf(thread), firstChunkOf(i32.add(thread, 1))];
    i32.store(wordOf(queue, 'record'), record);
    i32.store(wordOf(queue, 'unfinished'), i32.sub(end, front));
    const range = i32.or(i32.shl(front, FRONT_SHIFT), end);
    atomic.store(wordOf(queue, 'offer'), i32.or(i32.shl(programId, PROGRAM_ID_SHIFT), range));
  });
  i32.store(CONTROL.wakings, i32.add(i32.load(CONTROL.wakings), atomic.load(CONTROL.workersAsleep)));
  wake(CONTROL.workersAsleep);

  work(team, 0);

  forRange(0, threads, (thread) => {
    const address = wordOf(queueOf(thread), 'unfinished');
    const unfinished = mutable(atomic.load(address));
    loopWhile(
      () => unfinished,
      () => {
        if (mayBlock) awaitChange(address, unfinished, CONTROL.callerAsleep);
        unfinished.set(atomic.load(address));
      },
    );
  });
}

/** A worker's loop, which runs until another program is announced. */
export function serveChunks(team: Team, thread: I32): void {
  const address = wordOf(queueOf(thread), 'offer');
  doWhile(() => {
    const offer = atomic.load(address);
    when(i32.eq(isFor(offer, team.programId), 0), leaveFunction);
    when(
      hasChunks(offer),
      () => work(team, thread),
      () => awaitChange(address, offer, CONTROL.workersAsleep),
    );
    return 1;
  });
}
