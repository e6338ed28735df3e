// TensorFlow's server. It has no authentication and runs any graph that it is sent, so by default it listens on a
// private port, behind a relay that admits only the job's own hosts.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { type Library, loadLibrary, type Pointer } from '../engines/native/library.node.js';
import { encode } from '../engines/native/protobuf.js';
import { EngineError, FailedPreconditionError, messageOf } from '../runtime/errors.js';
import { environmentVariable } from '../runtime/host.node.js';
import { log } from '../runtime/logger.js';
import { ALLOW_SETTING, endpointOf } from './address.js';
import { allowListOf, allowsEveryone, listeningHost } from './allow-list.node.js';
import { serverDef } from './messages.js';
import { makePrivate } from './private-port.node.js';
import { startRelay } from './relay.node.js';
import type { Cluster } from './tf-config.js';

/** A private port is given up if another process takes it first, or connects before it is private. */
const PORT_ATTEMPTS = 5;

/** TensorFlow cannot stop a server, so each lives as long as the process, and serves its later calls too. */
const targets = new Map<string, string>();

/** Starts this task's server, and returns the target that a session must name to use it. */
export async function startServer(cluster: Cluster): Promise<string> {
  const address = cluster.self.address!;
  const known = targets.get(address);
  if (known !== undefined) return known;
  const { host, port } = endpointOf(address);
  const allowList = allowListOf(cluster, environmentVariable(ALLOW_SETTING));
  const isOpen = allowsEveryone(allowList);
  if (!isOpen && process.platform !== 'linux') throw cannotRestrict('that needs Linux');

  const library = await loadLibrary();
  // This makes a call to a lost peer fail, instead of waiting for the peer to return.
  process.env.GRPC_FAIL_FAST ??= 'true';
  try {
    const { server, privatePort } = isOpen
      ? { server: newServer(library, cluster, port), privatePort: undefined }
      : await newPrivateServer(library, cluster);
    library.checked((status) => library.startServer(server, status));
    if (privatePort === undefined) {
      log.warn(`${ALLOW_SETTING} admits every address, so whoever reaches port ${port} can run code as this user.`);
    } else {
      await startRelay({ endpoint: { host: listeningHost(allowList, host), port }, privatePort, allowList });
    }
    targets.set(address, library.serverTarget(server));
    return targets.get(address)!;
  } catch (cause) {
    if (cause instanceof FailedPreconditionError) throw cause;
    throw new EngineError(`Cannot serve at ${address}. Is another process using its port? ${messageOf(cause)}`, {
      cause,
    });
  }
}

/** The server listens from here on, but runs no request until it is started. */
function newServer(library: Library, cluster: Cluster, port: number): Pointer {
  const bytes = encode(serverDef(cluster, port));
  return library.checked((status) => library.newServer(bytes, bytes.length, status));
}

/** A server that anyone may have reached is never started, so nothing that was sent to it can run. */
async function newPrivateServer(library: Library, cluster: Cluster): Promise<{ server: Pointer; privatePort: number }> {
  for (let attempt = 1; attempt <= PORT_ATTEMPTS; attempt++) {
    const privatePort = await freePort(cluster);
    let server: Pointer;
    try {
      server = newServer(library, cluster, privatePort);
    } catch (error) {
      if (attempt === PORT_ATTEMPTS) throw error;
      continue;
    }
    try {
      if (makePrivate(privatePort)) return { server, privatePort };
    } catch (error) {
      throw cannotRestrict(`${messageOf(error)}. It needs Linux 5.7 or later`);
    }
  }
  throw cannotRestrict('something keeps connecting to its port before that is closed');
}

/** A port that is free now, and that no task of the job is about to listen on. */
async function freePort(cluster: Cluster): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const isReserved = [...cluster.trainers, ...cluster.servers].some(
    ({ address }) => endpointOf(address!).port === port,
  );
  return isReserved ? freePort(cluster) : port;
}

function cannotRestrict(reason: string): FailedPreconditionError {
  return new FailedPreconditionError(
    `TensorFlow's server cannot be restricted to the hosts in TF_CONFIG: ${reason}. It has not been started, because ` +
      "whoever reaches it can run code as this user. If a firewall of your own admits only the job's hosts, set " +
      `${ALLOW_SETTING} to "0.0.0.0/0,::/0".`,
  );
}
