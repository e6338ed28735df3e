// Owns a task's public port, and passes the connections of allowed addresses on to TensorFlow's private one. It runs in
// a thread of its own, because the main thread is blocked while a step waits for the peers.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { koffiPath } from '../engines/koffi.node.js';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { ALLOW_SETTING } from './address.js';
import type { AllowList } from './allow-list.node.js';
import { LINUX, RELAY_TTL } from './private-port.node.js';

const LIMITS = {
  /** After this long, a peer's name is resolved again before its address is trusted. */
  knownAddressMs: 5000,
  /** An unknown address may be a restarted peer, so it has every name resolved again, at most this often. */
  unknownAddressMs: 500,
  /** A slow name server holds up a known peer for no longer than this. */
  lookupWaitMs: 1000,
  /** Unknown connections that may wait for the name server at once. */
  waitingStrangers: 256,
  /** Refused addresses that get a warning. */
  warnings: 20,
};

// The source is text, so that it needs no file of its own when the package is bundled.
const SOURCE = `
  const { lookup } = require('node:dns/promises');
  const { BlockList, Socket, createServer, isIPv6 } = require('node:net');
  const { setTimeout: sleep } = require('node:timers/promises');
  const { parentPort, workerData } = require('node:worker_threads');
  const { allowList, endpoint, privatePort, LIMITS, LINUX, RELAY_TTL } = workerData;

  const familyOf = (address) => (isIPv6(address) ? 'ipv6' : 'ipv4');
  const ranges = new BlockList();
  for (const range of allowList.ranges) ranges.addSubnet(...range);

  class Host {
    addresses = new BlockList();
    resolvedAt = -Infinity;
    constructor(name) {
      this.name = name;
    }
    has(address) {
      return this.addresses.check(address, familyOf(address));
    }
    resolveIfOlderThan(ms) {
      if (performance.now() - this.resolvedAt > ms) this.resolving ??= this.resolve();
      return this.resolving;
    }
    async resolve() {
      // A name that is gone loses its addresses. One whose server is down keeps them.
      const found = await lookup(this.name, { all: true }).catch(({ code }) => code === 'ENOTFOUND' && []);
      if (found) this.addresses = new BlockList();
      for (const { address } of found || []) {
        this.addresses.addAddress(address, familyOf(address));
        // A connection to any address in 127.0.0.0/8 comes from this one.
        if (address.startsWith('127.')) this.addresses.addAddress('127.0.0.1');
      }
      this.resolvedAt = performance.now();
      this.resolving = undefined;
    }
  }
  const hosts = allowList.hosts.map((name) => new Host(name));

  let waitingStrangers = 0;
  async function isAllowed(address) {
    if (ranges.check(address, familyOf(address))) return true;
    const known = hosts.find((host) => host.has(address));
    const resolving = known?.resolveIfOlderThan(LIMITS.knownAddressMs);
    if (resolving) await Promise.race([resolving, sleep(LIMITS.lookupWaitMs)]);
    if (known?.has(address)) return true;
    if (waitingStrangers >= LIMITS.waitingStrangers) return false;
    waitingStrangers++;
    const isAllowedNow = await new Promise((answer) => {
      const checks = hosts.map(async (host) => {
        await host.resolveIfOlderThan(LIMITS.unknownAddressMs);
        if (host.has(address)) answer(true);
      });
      Promise.allSettled(checks).then(() => answer(false));
    });
    waitingStrangers--;
    return isAllowedNow;
  }

  // Node cannot set the time to live of a TCP socket, so the C library makes this one.
  const libc = require(workerData.koffi).load(null);
  const socket = libc.func('int socket(int, int, int)');
  const setsockopt = libc.func('int setsockopt(int, int, int, void *, uint32_t)');
  const connect = libc.func('int connect(int, void *, uint32_t)');
  const close = libc.func('int close(int)');
  const privateAddress = Buffer.alloc(16);
  privateAddress.writeUInt16LE(LINUX.AF_INET, 0);
  privateAddress.writeUInt16BE(privatePort, 2);
  privateAddress.set([127, 0, 0, 1], 4);

  function connectToTensorFlow() {
    const fd = socket(LINUX.AF_INET, LINUX.SOCK_STREAM | LINUX.SOCK_CLOEXEC, 0);
    setsockopt(fd, LINUX.IPPROTO_IP, LINUX.IP_TTL, Int32Array.of(RELAY_TTL), 4);
    if (connect(fd, privateAddress, privateAddress.length) === 0) return new Socket({ fd }).setNoDelay();
    close(fd);
  }

  const refused = new Set();
  const server = createServer({ pauseOnConnect: true, noDelay: true, keepAlive: true }, async (peer) => {
    peer.on('error', () => {});
    const address = peer.remoteAddress?.replace(/^::ffff:(?=.*[.])|%.*/g, '');
    if (address === undefined) return peer.destroy();
    if (!(await isAllowed(address))) {
      if (!refused.has(address) && refused.size < LIMITS.warnings) {
        refused.add(address);
        parentPort.postMessage(address);
      }
      return peer.resetAndDestroy();
    }
    const tensorflow = !peer.destroyed && connectToTensorFlow();
    if (!tensorflow) return peer.destroy();
    for (const [from, to] of [[peer, tensorflow], [tensorflow, peer]]) from.on('error', () => to.destroy()).pipe(to);
  });
  for (const host of hosts) host.resolveIfOlderThan(0);
  // Once it listens, an error is about one connection, as when descriptors run out.
  server.listen(endpoint, () => {
    server.on('error', () => {});
    parentPort.postMessage('listening');
  });
`;

interface RelayOptions {
  /** Without a host, it listens on every interface. */
  readonly endpoint: { readonly host: string | undefined; readonly port: number };
  readonly privatePort: number;
  readonly allowList: AllowList;
}

/** Resolves once the public port is open. The relay lasts as long as the process, and does not keep it alive. */
export async function startRelay(options: RelayOptions): Promise<void> {
  const workerData = { ...options, koffi: koffiPath(), LIMITS, LINUX, RELAY_TTL };
  const relay = new Worker(SOURCE, { eval: true, execArgv: [], workerData });
  const { port } = options.endpoint;
  const warnOfRefusal = (address: string): void =>
    log.warn(
      `Refused a connection to port ${port} from ${address}, which is not a host in TF_CONFIG. ` +
        `If it is a peer behind NAT, add it to ${ALLOW_SETTING}.`,
    );
  relay.once('message', () => relay.on('message', warnOfRefusal).unref());
  await once(relay, 'message');
  relay.on('error', (error) => log.error(`Port ${port} has closed, because its relay failed: ${messageOf(error)}`));
}
