import { randomKey } from '../graph/random.js';

/** Hashes a text and some whole numbers into two 32-bit words. */
export function hashText(text: string, ...numbers: readonly number[]): Int32Array {
  const units = Array.from({ length: text.length }, (_, index) => text.charCodeAt(index));
  return units.reduce((key, unit) => randomKey(key[0]!, key[1]!, unit), randomKey(...numbers));
}
