// A file's checksum: the SHA-256 of the SHA-256s of its blocks. Node copies its input before it hashes off the main
// thread, so a single hash would block training while the whole checkpoint is copied again.
import { bytesToHex, concatBytes } from '@noble/hashes/utils';
import { sha256 } from '#platform/checkpoint/sha256';

/** Part of the stored format. */
const BLOCK_BYTES = 2 ** 20;
/**
 * The event loop turns rarely during training, so several blocks of a big file are hashed in each turn. Their copies
 * stay a small part of the file, and take a few milliseconds to make.
 */
const FEWEST_TURNS = 16;
const MOST_BLOCKS_PER_TURN = 8;

/** Cuts the pieces into blocks. Only a block that spans several pieces is copied. */
function* blocksOf(pieces: readonly Uint8Array[]): Generator<Uint8Array> {
  let parts: Uint8Array[] = [];
  let room = BLOCK_BYTES;
  for (let rest of pieces) {
    while (rest.length >= room) {
      const last = rest.subarray(0, room);
      yield parts.length === 0 ? last : concatBytes(...parts, last);
      rest = rest.subarray(room);
      parts = [];
      room = BLOCK_BYTES;
    }
    if (rest.length > 0) parts.push(rest);
    room -= rest.length;
  }
  if (parts.length > 0) yield concatBytes(...parts);
}

/** Returns 64 hexadecimal digits for the concatenated bytes of `pieces`, however they are split. */
export async function checksumOf(pieces: readonly Uint8Array[]): Promise<string> {
  const size = pieces.reduce((total, piece) => total + piece.length, 0);
  const blocksPerTurn = Math.min(Math.ceil(size / BLOCK_BYTES / FEWEST_TURNS), MOST_BLOCKS_PER_TURN);
  const digests: Promise<Uint8Array>[] = [];
  for (const block of blocksOf(pieces)) {
    digests.push(sha256(block));
    if (digests.length % blocksPerTurn === 0) await Promise.all(digests.slice(-blocksPerTurn));
  }
  return bytesToHex(await sha256(concatBytes(...(await Promise.all(digests)))));
}
