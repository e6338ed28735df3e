// Detects when other jobs compete for the cores. Workers then share a core with the calling thread, and keep falling
// asleep in the middle of runs. Each context switch wastes a period of polling, so the calling thread works alone for a
// while, which is faster.

const WATCH_MS = 40;
const MOST_WAKINGS_PER_MS = 0.5;
// The single-threaded period doubles while other jobs compete for the cores, so a short job, such as V8's own compiler,
// costs little.
const LONGEST_ALONE_MS = 640;

export class CrowdWatch {
  /** The start of the period being watched. It is in the future while the calling thread works alone. */
  #watchedFromMs = 0;
  #aloneMs = 0;
  #runsWatched = 0;

  /** `takeWakings` returns how many times workers have been woken since it was last called. */
  constructor(private readonly takeWakings: () => number) {}

  /** The pool calls this before each run. */
  shouldWorkAlone(nowMs: number): boolean {
    if (nowMs - this.#watchedFromMs >= WATCH_MS) this.#judge(nowMs);
    if (nowMs < this.#watchedFromMs) return true;
    this.#runsWatched++;
    return false;
  }

  #judge(nowMs: number): void {
    // One waking per run is not counted, because workers may sleep between runs even on an idle machine.
    const wakings = this.takeWakings() - this.#runsWatched;
    const isCrowded = wakings > MOST_WAKINGS_PER_MS * (nowMs - this.#watchedFromMs);
    this.#aloneMs = isCrowded ? Math.min(2 * this.#aloneMs + WATCH_MS, LONGEST_ALONE_MS) : 0;
    this.#watchedFromMs = nowMs + this.#aloneMs;
    this.#runsWatched = 0;
  }
}
