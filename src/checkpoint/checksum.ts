// A file's checksum: the SHA-256 of the SHA-256s of its blocks. Node hashes off the main thread only what it has first
// copied, so one hash over a whole checkpoint would stop training for a second copy of the state.
import { bytesToHex, concatBytes } from '@noble/hashes/utils';
import { sha256 } from '#platform/checkpoint/sha256';

/** Part of the stored format. */
const BLOCK_BYTES = 2 ** 20;
/**
 * While training runs, each turn of the event loop is a long time in coming, so a big file has several blocks hashed in
 * a turn. Their copies stay a small part of the file, and take a few milliseconds to make.
 */
const FEWEST_TURNS = 16;
const MOST_BLOCKS_PER_TURN = 8;

function* blocksOf(pieces: readonly Uint8Array[], size: number): Generator<Uint8Array> {
  let unread = size;
  let block = new Uint8Array(0);
  let filled = 0;
  for (const piece of pieces) {
    for (let offset = 0; offset < piece.length; ) {
      const taken = piece.subarray(offset, offset + BLOCK_BYTES - filled);
      offset += taken.length;
      const blockLength = Math.min(unread, BLOCK_BYTES);
      unread -= taken.length;
      if (taken.length === BLOCK_BYTES) {
        yield taken;
        continue;
      }
      if (filled === 0) block = new Uint8Array(blockLength);
      block.set(taken, filled);
      filled = (filled + taken.length) % BLOCK_BYTES;
      if (filled === 0 || unread === 0) yield block;
    }
  }
}

/** 64 hexadecimal digits for the bytes of `pieces` taken in a row, wherever the cuts between them are. */
export async function checksumOf(pieces: readonly Uint8Array[]): Promise<string> {
  const size = pieces.reduce((total, piece) => total + piece.length, 0);
  const blocksPerTurn = Math.min(Math.ceil(size / BLOCK_BYTES / FEWEST_TURNS), MOST_BLOCKS_PER_TURN);
  const digests: ReturnType<typeof sha256>[] = [];
  for (const block of blocksOf(pieces, size)) {
    if (digests.push(sha256(block)) % blocksPerTurn === 0) await Promise.all(digests.slice(-blocksPerTurn));
  }
  return bytesToHex(await sha256(concatBytes(...(await Promise.all(digests)))));
}
