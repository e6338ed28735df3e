// What a cluster needs of the machine: its network and TensorFlow's server.
import { connect } from 'node:net';
import { loadLibrary } from '../engines/native/library.node.js';
import { NativeEngine } from '../engines/native/native-engine.node.js';
import type { Placement } from '../engines/native/placement.js';
import { endpointOf, type PeerState } from './address.js';

export { startServer } from './server.node.js';
export { whileWatching } from './watchdog.node.js';

const PROBE_TIMEOUT_MS = 2000;

/**
 * Probes the task at `host:port`. TensorFlow would wait for it forever, without saying which task is missing. A gRPC
 * server sends data first, so its first bytes show that the task's relay has admitted this host.
 */
export function probe(address: string): Promise<PeerState> {
  const socket = connect({ ...endpointOf(address), timeout: PROBE_TIMEOUT_MS });
  return new Promise<PeerState>((resolve) => {
    socket.on('data', () => resolve('serving'));
    socket.on('error', ({ code }: NodeJS.ErrnoException) => resolve(code === 'ECONNRESET' ? 'refusing' : 'absent'));
    for (const silence of ['timeout', 'close']) socket.on(silence, () => resolve('absent'));
  }).finally(() => socket.destroy());
}

export async function createPlacedEngine(placement: Placement, threads: number | undefined): Promise<NativeEngine> {
  return new NativeEngine(await loadLibrary(), placement, { threads });
}
