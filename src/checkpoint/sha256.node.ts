import { subtle } from 'node:crypto';

/** Hashes on Node's thread pool, so that training goes on meanwhile. */
export async function sha256(bytes: Uint8Array): Promise<Uint8Array> {
  return new Uint8Array(await subtle.digest('SHA-256', bytes));
}
