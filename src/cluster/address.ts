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
