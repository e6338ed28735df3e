// Times the runs for which a hook requests timings. Other runs only test a flag.
import { kernelLocator } from '../debug/profile.js';
import type { Program } from '../engines/engine.js';
import { isPromise, type MaybePromise } from '../runtime/promises.js';
import type { Feed } from '../runtime/value.js';
import type { Trace } from '../trace/trace.js';
import type { RunTimings, Span } from './hook.js';

interface Request {
  readonly listener: (timings: RunTimings) => MaybePromise<void>;
  readonly ops: boolean;
}

export class Stopwatch {
  running = false;
  readonly #waiting: Request[] = [];
  #served: Request[] = [];
  #spans: Span[] = [];

  request(request: Request): void {
    this.#waiting.push(request);
  }

  /** From here to `finish`, serves the requests made so far. */
  startIfRequested(): void {
    if (this.#waiting.length === 0) return;
    this.#served.push(...this.#waiting.splice(0));
    this.running = true;
  }

  record(part: Pick<Span, 'kind' | 'name' | 'method'>, startMs: number): void {
    this.#spans.push({ ...part, startMs, durationMs: performance.now() - startMs });
  }

  async timeHook(
    name: string,
    method: string,
    call: (...args: unknown[]) => unknown,
    args: unknown[],
  ): Promise<unknown> {
    const startMs = performance.now();
    let result = call(...args);
    if (isPromise(result)) result = await result;
    this.record({ kind: 'hook', name, method }, startMs);
    return result;
  }

  runProgram(program: Program, feeds: readonly Feed[], trace: Trace): void {
    const startMs = performance.now();
    const ops = this.#served.some((request) => request.ops) ? program.profile(feeds) : program.run(feeds);
    this.record({ kind: 'engine', name: 'engine' }, startMs);
    if (!ops) return;
    const originOf = kernelLocator(trace);
    for (const { nodes = [], ...op } of ops) this.#spans.push({ kind: 'op', ...op, ...originOf(nodes) });
  }

  async finish(globalStep: number): Promise<void> {
    const [served, spans] = [this.#served, this.#spans];
    [this.running, this.#served, this.#spans] = [false, [], []];
    for (const { listener } of served) await listener({ globalStep, spans });
  }
}
