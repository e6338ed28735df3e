// The workers of one engine. They start when there is work to share, and end when there has been none for a while.
import { startWorker } from '#platform/engines/cpu/threads/workers';
import { messageOf } from '../../../runtime/errors.js';
import { log } from '../../../runtime/logger.js';
import { CrowdWatch } from './crowding.js';
import { CONTROL, CONTROL_BYTES, NO_PROGRAM, offerAddress, PROGRAM_ID_SHIFT } from './protocol.js';
import type { WorkerHandle } from './worker-types.js';

/**
 * The source of a worker's message handler. It is a string, so that a bundler cannot omit or rewrite it. `rejectId` and
 * `hostCall` are stubs, because steps that call them are never shared. A worker caches its last few instances, for
 * programs that alternate.
 */
const handlerSource = (callSource = 'unused'): string => `(() => {
  const instances = new Map();
  const unused = () => {};
  const call = ${callSource};
  const functions = {
    pow: Math.pow,
    remainder: (a, b) => a % b,
    microseconds: () => 1000 * performance.now(),
    rejectId: unused,
    hostCall: unused,
    machineCode: (record, begin, end, thread, address) => call(record, begin, end, thread, address),
  };
  return ({ serial, programId, thread, module, memory }) => {
    if (!instances.has(serial)) instances.set(serial, new WebAssembly.Instance(module, { host: { ...functions, memory } }));
    instances.get(serial).exports.serve(programId, thread);
    if (instances.size > 8) instances.delete(instances.keys().next().value);
  };
})()`;

// A worker takes some 30 ms of processor time to start, which a short job would never recover.
const CYCLES_BEFORE_STARTING = 3e7;
// Idle workers are stopped, because they would keep alive the memory of an engine that was dropped without being
// disposed.
const IDLE_CHECK_MS = 5000;
const MOST_PROGRAM_IDS = 2 ** (31 - PROGRAM_ID_SHIFT) - 1;

const word = (address: number): number => address / Int32Array.BYTES_PER_ELEMENT;

export class ThreadPool {
  readonly #memory: WebAssembly.Memory;
  readonly #control: Int32Array;
  readonly #handlerSource: string;
  /** A module reaches a worker as a new object each time, so a serial number identifies it. */
  readonly #serials = new WeakMap<WebAssembly.Module, number>();
  readonly #crowding = new CrowdWatch(() => Atomics.exchange(this.#control, word(CONTROL.wakings), 0));
  #workerCount: number;
  #workers: WorkerHandle[] = [];
  #served: WebAssembly.Module | undefined;
  #programId = NO_PROGRAM;
  #lastSerial = 0;
  #cyclesOffered = 0;
  #idleCheck: ReturnType<typeof setInterval> | undefined;

  /** `callSource` lets the workers call machine code. */
  constructor(memory: WebAssembly.Memory, workerCount: number, callSource?: string) {
    this.#handlerSource = handlerSource(callSource);
    this.#memory = memory;
    this.#control = new Int32Array(memory.buffer, 0, word(CONTROL_BYTES));
    this.#workerCount = workerCount;
  }

  /** Assigns the workers to a program that is about to share `cycles` of work, and returns the id to run it with. */
  serve(module: WebAssembly.Module, cycles: number): number {
    this.#cyclesOffered += cycles;
    if (this.#crowding.shouldWorkAlone(performance.now())) return NO_PROGRAM;
    if (module === this.#served) return this.#programId;
    if (this.#workers.length === 0) {
      if (this.#cyclesOffered < CYCLES_BEFORE_STARTING) return NO_PROGRAM;
      this.#start();
    }
    if (!this.#serials.has(module)) this.#serials.set(module, ++this.#lastSerial);
    this.#served = module;
    this.#programId = (this.#programId % MOST_PROGRAM_IDS) + 1;
    this.#announce(this.#programId);
    const message = { serial: this.#serials.get(module), programId: this.#programId, module, memory: this.#memory };
    for (const [index, worker] of this.#workers.entries()) worker.postMessage({ ...message, thread: index + 1 });
    return this.#programId;
  }

  stop(): void {
    clearInterval(this.#idleCheck);
    this.#announce(NO_PROGRAM);
    for (const worker of this.#workers.splice(0)) worker.terminate();
    this.#served = undefined;
  }

  #start(): void {
    const giveUp = (error: unknown) => {
      if (this.#workerCount > 0) log.warn(`The cpu engine goes on with one thread: ${messageOf(error)}`);
      this.#workerCount = 0;
    };
    try {
      while (this.#workers.length < this.#workerCount) this.#workers.push(startWorker(this.#handlerSource, giveUp));
    } catch (error) {
      giveUp(error);
    }
    let cyclesSeen = 0;
    clearInterval(this.#idleCheck);
    this.#idleCheck = setInterval(() => {
      if (this.#cyclesOffered === cyclesSeen) this.stop();
      cyclesSeen = this.#cyclesOffered;
    }, IDLE_CHECK_MS);
    // A browser's timer is a number, and keeps nothing alive.
    this.#idleCheck.unref?.();
  }

  /** Tells the workers which program is next. A worker that serves another program returns to its event loop. */
  #announce(programId: number): void {
    for (let thread = 1; thread <= this.#workers.length; thread++) {
      Atomics.store(this.#control, word(offerAddress(thread)), programId << PROGRAM_ID_SHIFT);
    }
    Atomics.store(this.#control, word(CONTROL.workersAsleep), 0);
    Atomics.notify(this.#control, word(CONTROL.workersAsleep));
  }
}
