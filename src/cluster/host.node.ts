// What a cluster needs of the machine: its environment, its network, and TensorFlow's server.
import { connect } from 'node:net';
import { loadLibrary } from '../engines/native/library.node.js';
import { NativeEngine } from '../engines/native/native-engine.node.js';
import type { Placement } from '../engines/native/placement.js';
import { encode, type Message } from '../engines/native/protobuf.js';
import { EngineError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { endpointOf } from './address.js';

export { whileWatching } from './watchdog.node.js';

const PROBE_TIMEOUT_MS = 2000;

/** As it is: in TensorFlow an empty one is an error, and does not mean a process on its own. */
export function tfConfigText(): string | undefined {
  return process.env.TF_CONFIG;
}

/** Whether anything accepts connections at `host:port`. TensorFlow would wait for it for ever, and not say for whom. */
export function isListening(address: string): Promise<boolean> {
  const socket = connect({ ...endpointOf(address), timeout: PROBE_TIMEOUT_MS });
  return new Promise<boolean>((resolve) => {
    socket.on('connect', () => resolve(true));
    for (const failure of ['error', 'timeout']) socket.on(failure, () => resolve(false));
  }).finally(() => socket.destroy());
}

/** TensorFlow cannot stop a server, so each lives as long as the process, and serves its later calls too. */
const targets = new Map<string, string>();

/** Starts the server that the ServerDef describes, and gives what a session must name to use it. */
export async function startServer(address: string, serverDef: Message): Promise<string> {
  const library = await loadLibrary();
  if (targets.has(address)) return targets.get(address)!;
  // A call to a peer that has gone then fails, where it would wait for the peer to return.
  process.env.GRPC_FAIL_FAST ??= 'true';
  const bytes = encode(serverDef);
  try {
    const server = library.checked((status) => library.newServer(bytes, bytes.length, status));
    library.checked((status) => library.startServer(server, status));
    targets.set(address, library.serverTarget(server));
  } catch (cause) {
    throw new EngineError(`Cannot serve at ${address}. Is another process using its port? ${messageOf(cause)}`, {
      cause,
    });
  }
  log.warn(
    `TensorFlow's server is listening on port ${endpointOf(address).port} of every interface, with no authentication. ` +
      'Whoever reaches that port can run code as this user, so keep the job on a private network.',
  );
  return targets.get(address)!;
}

export async function createPlacedEngine(placement: Placement, threads: number | undefined): Promise<NativeEngine> {
  return new NativeEngine(await loadLibrary(), placement, { threads });
}
