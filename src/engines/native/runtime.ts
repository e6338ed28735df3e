// One TensorFlow graph and the session that runs it.

import { FailedPreconditionError } from '../../runtime/errors.js';
import type { OpTiming } from '../engine.js';
import { DEVICE_STATS, NODE_STATS, RUN_METADATA, RUN_OPTIONS, STEP_STATS } from './fields.js';
import type { GraphDef, Output } from './graph-def.js';
import type { Library, Pointer } from './library.node.js';
import { encode, fieldOf, type Message } from './protobuf.js';
import { type Argument, type Elements, Tensors } from './tensors.js';

/** The feeds, fetches and target ops of one call. */
export interface Signature {
  readonly feeds?: readonly Output[];
  readonly fetches?: readonly Output[];
  readonly effects?: readonly Output[];
  /** Runs the call on the calling thread, because waking other threads costs more than a small graph does. */
  readonly staysOnThread?: boolean;
}

/** Returns a copy of each fetch. If `timings` is given, the call also appends each op's time to it. */
export type Call = (args: readonly Argument[], timings?: OpTiming[]) => Elements[];

// A thread pool of -1 means the calling thread, and a trace level of 1 is SOFTWARE_TRACE.
const ON_THREAD: Message = { [RUN_OPTIONS.interOpThreadPool]: -1 };
const TRACED: Message = { [RUN_OPTIONS.traceLevel]: 1 };

export class Runtime {
  /** The number of parts that `rebuild` would free. */
  unwantedParts = 0;
  readonly #parts = new Set<Uint8Array>();
  #graph: Pointer;
  #rebuilds = 0;
  #isDisposed = false;
  readonly #onThread: Pointer;
  #session: Pointer | undefined;

  constructor(
    private readonly library: Library,
    private readonly target: string,
    private config: Message,
  ) {
    this.#graph = library.newGraph();
    this.#onThread = this.#buffer(encode(ON_THREAD));
  }

  /** Adds the ops, and returns a function that marks them as unwanted. Unwanted ops stay until `rebuild`. */
  extend(graphDef: GraphDef): () => void {
    const part = graphDef.toBytes();
    this.#import(part);
    this.#parts.add(part);
    return () => {
      if (this.#parts.delete(part)) this.unwantedParts++;
    };
  }

  /** A graph only grows, so freeing ops requires a new graph. The session and its variables are lost too. */
  rebuild(): void {
    this.disconnect();
    this.library.deleteGraph(this.#graph);
    this.#graph = this.library.newGraph();
    this.#rebuilds++;
    this.unwantedParts = 0;
    for (const part of this.#parts) this.#import(part);
  }

  /** The next call opens a new session with this ConfigProto. The old session and its variables are lost. */
  reconfigure(config: Message): void {
    this.disconnect();
    this.config = config;
  }

  prepare({ feeds = [], fetches = [], effects = [], staysOnThread = true }: Signature): Call {
    const { library } = this;
    const operation = ({ op }: Output): Pointer => library.operationByName(this.#graph, op);
    // A TF_Output is a pointer and an index, 16 bytes in all.
    const packed = (outputs: readonly Output[]) =>
      BigUint64Array.from(outputs.flatMap((each) => [operation(each), BigInt(each.index)]));
    const lookUp = () => ({
      rebuilds: this.#rebuilds,
      inputs: packed(feeds),
      outputs: packed(fetches),
      targets: BigUint64Array.from(effects, operation),
    });
    const tensors = new Tensors(library);
    let found = lookUp();
    const [given, taken] = [new BigUint64Array(feeds.length), new BigUint64Array(fetches.length)];

    const run = (args: readonly Argument[], options: Pointer | null, metadata: Pointer | null): Elements[] => {
      const session = this.session();
      if (found.rebuilds !== this.#rebuilds) found = lookUp();
      const { inputs, outputs, targets } = found;
      try {
        // Each call creates new tensors, because a variable that is assigned a feed keeps the feed's memory.
        for (let position = 0; position < given.length; position++) given[position] = tensors.create(args[position]!);
        library.checked((status) =>
          library.sessionRun(
            session,
            options,
            inputs,
            given,
            given.length,
            outputs,
            taken,
            taken.length,
            targets,
            targets.length,
            metadata,
            status,
          ),
        );
        return fetches.map(({ dtype }, position) => tensors.read(taken[position]!, dtype));
      } finally {
        tensors.release(given);
        tensors.release(taken);
      }
    };
    return (args, timings) =>
      timings
        ? this.#timed(timings, staysOnThread, (options, metadata) => run(args, options, metadata))
        : run(args, staysOnThread ? this.#onThread : null, null);
  }

  /** Opens the session on first use. */
  session(): Pointer {
    if (this.#session !== undefined) return this.#session;
    this.#checkAlive();
    const { library } = this;
    const [options, config] = [library.newSessionOptions(), encode(this.config)];
    try {
      library.setTarget(options, this.target);
      library.checked((status) => library.setConfig(options, config, config.length, status));
      this.#session = library.checked((status) => library.newSession(this.#graph, options, status));
      return this.#session;
    } finally {
      library.deleteSessionOptions(options);
    }
  }

  /** The full names of the devices, such as `/job:localhost/replica:0/task:0/device:GPU:0`. */
  devices(): string[] {
    const { library } = this;
    const list = library.checked((status) => library.listDevices(this.session(), status));
    const name = (position: number): string => library.checked((status) => library.deviceName(list, position, status));
    const names = Array.from({ length: library.deviceCount(list) }, (_, position) => name(position));
    library.deleteDeviceList(list);
    return names;
  }

  /** Closes the session. The next call opens a new one, and so reconnects to a peer that has restarted. */
  disconnect(): void {
    const { library } = this;
    const session = this.#session;
    this.#session = undefined;
    if (session === undefined) return;
    // Closing fails when a peer is gone, but it still frees this process's resources.
    library.unchecked((status) => library.closeSession(session, status));
    library.unchecked((status) => library.deleteSession(session, status));
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.#parts.clear();
    this.disconnect();
    this.library.deleteBuffer(this.#onThread);
    this.library.deleteGraph(this.#graph);
  }

  #import(part: Uint8Array): void {
    this.#checkAlive();
    const { library } = this;
    const [buffer, options] = [this.#buffer(part), library.newImportOptions()];
    try {
      library.checked((status) => library.importGraphDef(this.#graph, buffer, options, status));
    } finally {
      library.deleteImportOptions(options);
      library.deleteBuffer(buffer);
    }
  }

  /** Using a graph that has been freed would crash the process. */
  #checkAlive(): void {
    if (this.#isDisposed) throw new FailedPreconditionError('The engine has been disposed.');
  }

  #buffer(bytes: Uint8Array): Pointer {
    return this.library.newBuffer(bytes, bytes.length);
  }

  #timed(
    timings: OpTiming[],
    staysOnThread: boolean,
    run: (options: Pointer, metadata: Pointer) => Elements[],
  ): Elements[] {
    const { library } = this;
    const options = this.#buffer(encode({ ...TRACED, ...(staysOnThread && ON_THREAD) }));
    const metadata = library.newEmptyBuffer();
    try {
      const results = run(options, metadata);
      // A TF_Buffer starts with a pointer and a length.
      const header = new BigUint64Array(2);
      library.copy(header, metadata, header.byteLength);
      const bytes = new Uint8Array(Number(header[1]));
      library.copy(bytes, header[0], bytes.length);
      timings.push(...timingsIn(bytes, performance.now()));
      return results;
    } finally {
      library.deleteBuffer(options);
      library.deleteBuffer(metadata);
    }
  }
}

/** TensorFlow has its own clock, so the times are shifted to make the last op end at `endMs`. */
function timingsIn(metadata: Uint8Array, endMs: number): OpTiming[] {
  const within = (messages: Uint8Array[], field: number) =>
    messages.flatMap((each) => fieldOf<Uint8Array>(each, field));
  const nodeStats = within(within(within([metadata], RUN_METADATA.stepStats), STEP_STATS.devices), DEVICE_STATS.nodes);
  const ops = nodeStats.map((each) => ({
    name: new TextDecoder()
      .decode(within([each], NODE_STATS.name)[0])
      .split('/')
      .at(-1)!,
    startMs: (fieldOf<number>(each, NODE_STATS.startMicros)[0] ?? 0) / 1000,
    durationMs: (fieldOf<number>(each, NODE_STATS.durationMicros)[0] ?? 0) / 1000,
  }));
  const lastMs = ops.reduce((latest, { startMs, durationMs }) => Math.max(latest, startMs + durationMs), 0);
  return ops.map((op) => ({ ...op, startMs: op.startMs - lastMs + endMs }));
}
