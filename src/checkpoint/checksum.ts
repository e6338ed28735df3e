// A file's checksum: the SHA-256 of the SHA-256s of its blocks. Node hashes off the main thread only what it has first
// copied, so one hash over a whole checkpoint would stop training for a second copy of the state.
import { bytesToHex, concatBytes } from '@noble/hashes/utils';
import { sha256 } from '#platform/checkpoint/sha256';

/** Part of the stored format. One block is copied in a few milliseconds. */
const BLOCK_BYTES = 8 * 2 ** 20;

function* blocksOf(pieces: readonly Uint8Array[]): Generator<Uint8Array> {
  let unread = pieces.reduce((total, piece) => total + piece.length, 0);
  const block = new Uint8Array(Math.min(unread, BLOCK_BYTES));
  let filled = 0;
  for (const piece of pieces) {
    for (let offset = 0; offset < piece.length; ) {
      const taken = piece.subarray(offset, offset + BLOCK_BYTES - filled);
      offset += taken.length;
      unread -= taken.length;
      if (taken.length === BLOCK_BYTES) {
        yield taken;
        continue;
      }
      block.set(taken, filled);
      filled = (filled + taken.length) % BLOCK_BYTES;
      if (filled === 0 || unread === 0) yield block.subarray(0, filled || BLOCK_BYTES);
    }
  }
}

/** 64 hexadecimal digits for the bytes of `pieces` taken in a row, wherever the cuts between them are. */
export async function checksumOf(pieces: readonly Uint8Array[]): Promise<string> {
  const digests: Uint8Array[] = [];
  for (const block of blocksOf(pieces)) digests.push(await sha256(block));
  return bytesToHex(await sha256(concatBytes(...digests)));
}
