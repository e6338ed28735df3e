// TensorFlow's hashes, so that a value falls in the same bucket here as there: Fingerprint64 of Geoff Pike's FarmHash
// (https://github.com/google/farmhash), and FingerprintCat64. The letters are the algorithm's own.
// The published builds of FarmHash are WebAssembly files, which a bundler would have to be set up for.
import { LRUCache } from 'lru-cache';
import { checkArgument, is } from '../runtime/options.js';

const K0 = 0xc3a5c85c97cb3127n;
const K1 = 0xb492b66fbe98f273n;
const K2 = 0x9ae16a3b2f90404fn;
const CAT_MULTIPLIER = 0xc6a4a7935bd1e995n;

/** Sums and products may exceed 64 bits, so they are truncated before any right shift. */
const wrap = (x: bigint): bigint => BigInt.asUintN(64, x);
const rotate = (x: bigint, by: bigint): bigint => wrap((wrap(x) >> by) | (x << (64n - by)));
const shiftMix = (x: bigint): bigint => wrap(x) ^ (wrap(x) >> 47n);
const mixPair = (u: bigint, v: bigint, mul: bigint): bigint =>
  wrap(shiftMix((v ^ shiftMix((u ^ v) * mul)) * mul) * mul);

/** Reads the 64 bits at a byte offset. */
type Words = (offset: number) => bigint;

function hashUpTo16(bytes: DataView, word: Words, length: number, mul: bigint): bigint {
  if (length >= 8) {
    const [a, b] = [word(0) + K2, word(length - 8)];
    return mixPair(rotate(b, 37n) * mul + a, (rotate(a, 25n) + b) * mul, mul);
  }
  if (length >= 4) {
    return mixPair(BigInt(length + 8 * bytes.getUint32(0, true)), BigInt(bytes.getUint32(length - 4, true)), mul);
  }
  if (length === 0) return K2;
  const y = BigInt(bytes.getUint8(0) + 256 * bytes.getUint8(length >> 1));
  const z = BigInt(length + 4 * bytes.getUint8(length - 1));
  return wrap(shiftMix((y * K2) ^ (z * K0)) * K2);
}

function hashUpTo64(word: Words, length: number, mul: bigint): bigint {
  const [a, b] = [word(0) * (length <= 32 ? K1 : K2), word(8)];
  const [c, d] = [word(length - 8) * mul, word(length - 16) * K2];
  const y = rotate(a + b, 43n) + rotate(c, 30n) + d;
  const z = mixPair(y, a + rotate(b + K2, 18n) + c, mul);
  if (length <= 32) return z;
  const [e, f] = [word(16) * mul, word(24)];
  const [g, h] = [(y + word(length - 32)) * mul, (z + word(length - 24)) * mul];
  return mixPair(rotate(e + f, 43n) + rotate(g, 30n) + h, e + rotate(f + a, 18n) + g, mul);
}

function hashLong(word: Words, length: number): bigint {
  const seed = 81n;
  let x = seed * K2 + word(0);
  let y = seed * K1 + 113n;
  let z = shiftMix(y * K2 + 113n) * K2;
  let [v0, v1, w0, w1] = [0n, 0n, 0n, 0n];

  const absorb32 = (at: number, a: bigint, b: bigint): [bigint, bigint] => {
    const first = a + word(at);
    const all = first + word(at + 8) + word(at + 16);
    return [wrap(all + word(at + 24)), wrap(rotate(b + first + word(at + 24), 21n) + rotate(all, 44n) + first)];
  };
  const absorb64 = (at: number, mul: bigint, factor: bigint): void => {
    x = (rotate(x + y + v0 + word(at + 8), 37n) * mul) ^ (w1 * factor);
    y = rotate(y + v1 + word(at + 48), 42n) * mul + v0 * factor + word(at + 40);
    z = rotate(z + w0, 33n) * mul;
    [v0, v1] = absorb32(at, v1 * mul, x + w0);
    [w0, w1] = absorb32(at + 32, z + w1, y + word(at + 16));
    [x, z] = [z, x];
  };

  for (let at = 0; at + 64 < length; at += 64) absorb64(at, K1, 1n);
  const mul = K1 + ((z & 0xffn) << 1n);
  w0 += BigInt((length - 1) % 64);
  v0 += w0;
  w0 += v0;
  absorb64(length - 64, mul, 9n);
  return mixPair(mixPair(v0, w0, mul) + shiftMix(y) * K0 + z, mixPair(v1, w1, mul) + x, mul);
}

function hashText(text: string): bigint {
  const { buffer, byteOffset, length } = new TextEncoder().encode(text);
  const bytes = new DataView(buffer, byteOffset, length);
  const word: Words = (offset) => bytes.getBigUint64(offset, true);
  const mul = K2 + BigInt(2 * length);
  if (length <= 16) return hashUpTo16(bytes, word, length, mul);
  return length <= 64 ? hashUpTo64(word, length, mul) : hashLong(word, length);
}

/** Categories repeat, and hashing one costs far more than a cache lookup. Sizes are in characters. */
const CACHE_LIMITS = { max: 2 ** 16, maxSize: 2 ** 22 };
let recent: LRUCache<string, bigint> | undefined;

/** FarmHash's Fingerprint64 of the text's UTF-8 bytes, unsigned. Its remainder is the bucket of a hashed column. */
export function fingerprint64(text: string): bigint {
  recent ??= new LRUCache({ ...CACHE_LIMITS, sizeCalculation: (_, key) => key.length + 1 });
  const known = recent.get(text);
  if (known !== undefined) return known;
  checkArgument('columns.fingerprint64: the text', text, is.string);
  const fingerprint = hashText(text);
  recent.set(text, fingerprint);
  return fingerprint;
}

/** Combines two fingerprints, whose order matters. A negative number counts as its 64 bits. */
export function fingerprintCat64(first: bigint, second: bigint): bigint {
  const mixed = wrap(first ^ CAT_MULTIPLIER ^ (shiftMix(second * CAT_MULTIPLIER) * CAT_MULTIPLIER));
  return shiftMix(shiftMix(mixed * CAT_MULTIPLIER) * CAT_MULTIPLIER);
}
