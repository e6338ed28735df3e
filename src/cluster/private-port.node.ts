// TensorFlow's server always listens on every interface. This file finds its socket among the process's descriptors,
// and makes it a private port that only the relay reaches. It works on Linux 5.7 and later, for any user.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { loadKoffi } from '../engines/koffi.node.js';

/** Linux's numbers, which are the same on x86-64 and Arm. */
export const LINUX = {
  AF_INET: 2,
  SOCK_STREAM: 1,
  SOCK_CLOEXEC: 0x80000,
  SHUT_RDWR: 2,
  SOL_SOCKET: 1,
  SO_BINDTODEVICE: 25,
  IPPROTO_IP: 0,
  IP_TTL: 2,
  IP_MINTTL: 21,
  IPPROTO_IPV6: 41,
  IPV6_MINHOPCOUNT: 73,
} as const;

/**
 * The private port ignores packets with a lower time to live, and only the relay sends this one. That keeps out
 * whatever forwards other people's traffic to loopback, such as an SSH tunnel, a sidecar proxy or a browser.
 */
export const RELAY_TTL = 255;

interface TcpSocket {
  readonly isListening: boolean;
  readonly isIpv6: boolean;
  /** Absent unless this process holds it. A connection that has not been accepted yet has none. */
  readonly descriptor: number | undefined;
}

const LISTEN_STATE = '0A';

/** The sockets of this network namespace with the given local port, from proc_net(5). */
function socketsAt(port: number): TcpSocket[] {
  const descriptors = new Map<string, number>();
  for (const name of readdirSync('/proc/self/fd')) {
    try {
      descriptors.set(readlinkSync(`/proc/self/fd/${name}`), Number(name));
    } catch {
      // It has been closed since the listing.
    }
  }
  const tables = readdirSync('/proc/self/net').filter((name) => name === 'tcp' || name === 'tcp6');
  return tables.flatMap((table) =>
    readFileSync(`/proc/self/net/${table}`, 'utf8')
      .split('\n')
      .map((row) => row.trim().split(/\s+/))
      .filter(([, local]) => Number.parseInt(local?.split(':')[1] ?? '', 16) === port)
      .map(([, , , state, , , , , , inode]) => ({
        isListening: state === LISTEN_STATE,
        isIpv6: table === 'tcp6',
        descriptor: descriptors.get(`socket:[${inode}]`),
      })),
  );
}

function systemCalls() {
  const koffi = loadKoffi();
  const libc = koffi.load(null);
  const setsockopt = libc.func('int setsockopt(int, int, int, void *, uint32_t)');
  const shutdown = libc.func('int shutdown(int, int)');
  return {
    setOption(descriptor: number, level: number, option: keyof typeof LINUX, value: ArrayBufferView): void {
      if (setsockopt(descriptor, level, LINUX[option], value, value.byteLength) === 0) return;
      throw new Error(`the system refused the socket option ${option} with error ${koffi.errno()}`);
    },
    shutDown: (descriptor: number): unknown => shutdown(descriptor, LINUX.SHUT_RDWR),
  };
}

/**
 * Makes the port that this process listens on private, and returns true. If anything has connected or begun to connect
 * while the port was still open, it shuts the port and those connections instead, and returns false. It also shuts
 * them before it throws.
 */
export function makePrivate(port: number): boolean {
  const { setOption, shutDown } = systemCalls();
  const ttl = Int32Array.of(RELAY_TTL);
  let isPrivate = false;
  try {
    const listeners = socketsAt(port).filter(({ isListening, descriptor }) => isListening && descriptor !== undefined);
    if (listeners.length === 0) throw new Error('its socket is not listed in /proc');
    for (const { descriptor, isIpv6 } of listeners) {
      setOption(descriptor!, LINUX.SOL_SOCKET, 'SO_BINDTODEVICE', Buffer.from('lo'));
      setOption(descriptor!, LINUX.IPPROTO_IP, 'IP_MINTTL', ttl);
      if (isIpv6) setOption(descriptor!, LINUX.IPPROTO_IPV6, 'IPV6_MINHOPCOUNT', ttl);
    }
    // A half-open connection counts too, because it could still be completed from outside.
    isPrivate = socketsAt(port).length === listeners.length;
    return isPrivate;
  } finally {
    if (!isPrivate) for (const { descriptor } of socketsAt(port)) if (descriptor !== undefined) shutDown(descriptor);
  }
}
