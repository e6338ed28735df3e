/** The environment variable that admits more addresses to a task's port than the hosts in TF_CONFIG. */
export const ALLOW_SETTING = 'HOOKSTEP_CLUSTER_ALLOW';

/** How another task's port answers this host. */
export type PeerState = 'serving' | 'refusing' | 'absent';

/** `host:port`, with an IPv6 host in brackets. */
const ADDRESS = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d+)$/i;

export function endpointOf(address: string): { readonly host: string; readonly port: number } {
  const [, name, literal = '', port] = ADDRESS.exec(address) ?? [];
  return { host: name ?? literal, port: Number(port) };
}

export function isAddress(value: unknown): boolean {
  const port = typeof value === 'string' ? endpointOf(value).port : 0;
  return port >= 1 && port <= 65_535;
}
