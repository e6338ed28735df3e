import { sha256 as hash } from '@noble/hashes/sha2';
import { yieldToEventLoop } from '#platform/runtime/event-loop';

/** Hashes in script, because a page that is served over plain HTTP has no Web Crypto. */
export async function sha256(bytes: Uint8Array): Promise<Uint8Array> {
  await yieldToEventLoop();
  return hash(bytes);
}
