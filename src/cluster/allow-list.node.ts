// Which addresses may connect to a task's port.
import { isIP } from 'node:net';
import { InvalidArgumentError } from '../runtime/errors.js';
import { describeValue } from '../runtime/wording.js';
import { ALLOW_SETTING, endpointOf } from './address.js';
import type { Cluster } from './tf-config.js';

/** A CIDR range, as the arguments of `BlockList.addSubnet`. */
type Range = readonly [address: string, prefixLength: number, family: 'ipv4' | 'ipv6'];

export interface AllowList {
  /** The names and addresses in TF_CONFIG. */
  readonly hosts: readonly string[];
  readonly ranges: readonly Range[];
}

function parseRange(text: string): Range {
  const [, address = '', prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const version = isIP(address);
  const longest = version === 4 ? 32 : 128;
  const prefixLength = Number(prefix ?? longest);
  if (version !== 0 && prefixLength <= longest) return [address, prefixLength, version === 4 ? 'ipv4' : 'ipv6'];
  throw new InvalidArgumentError(
    `${ALLOW_SETTING} must list addresses or CIDR ranges, such as "10.8.0.0/16, fd00::/8", but has ${describeValue(text)}.`,
  );
}

/** `setting` is the value of HOOKSTEP_CLUSTER_ALLOW. */
export function allowListOf({ trainers, servers }: Cluster, setting = ''): AllowList {
  const hosts = new Set([...trainers, ...servers].map(({ address }) => endpointOf(address!).host));
  return {
    hosts: [...hosts],
    ranges: setting
      .split(/[\s,;]+/)
      .filter(Boolean)
      .map(parseRange),
  };
}

export function allowsEveryone({ ranges }: AllowList): boolean {
  const whole = ranges.filter(([, prefixLength]) => prefixLength === 0);
  return new Set(whole.map(([, , family]) => family)).size === 2;
}

/**
 * The address to listen on. A job on loopback alone stays invisible to other machines. Any other listens on every
 * interface, because a host may not own the address by which its peers know it.
 */
export function listeningHost({ hosts, ranges }: AllowList, ownHost: string): string | undefined {
  const isLoopback = (host: string): boolean => /^(localhost|::1|127(\.\d+){3})$/i.test(host);
  if (ranges.length > 0 || !hosts.every(isLoopback)) return undefined;
  return isIP(ownHost) ? ownHost : '127.0.0.1';
}
