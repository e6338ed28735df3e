// Counter-based random numbers: element `index` of a `random` op is a hash of the run's key, the op's site and `index`.
// There is no generator state to save, and every engine gets the same bits from 32-bit multiplies, shifts and xors.

/** The input that carries the run's key: int32[2]. */
export const RANDOM_KEY_INPUT = '@randomKey';

/** The input that carries the exact global step before the run, rounded to float32. Schedules read it. */
export const STEP_INPUT = '@step';

/** The two multipliers of `mix`: "lowbias32" from Chris Wellons's hash prospector. */
export const MIX_MULTIPLIERS = [0x7feb352d, 0x846ca68b | 0] as const;

/** A bijection on 32-bit integers in which every input bit affects every output bit. */
export function mix(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), MIX_MULTIPLIERS[0]);
  const twice = Math.imul(once ^ (once >>> 15), MIX_MULTIPLIERS[1]);
  return twice ^ (twice >>> 16);
}

/** What an engine folds into each word of the key for one site. It is known at compile time. */
export function siteSalts(site: number): [number, number] {
  return [mix(2 * site + 1), mix(2 * site + 2)];
}

/** The definition of the `random` op. 24 bits are all that a float32 below 1 can hold evenly. */
export function uniformAt(key: ArrayLike<number>, site: number, index: number): number {
  const [first, second] = siteSalts(site);
  const bits = mix(mix(index ^ key[0]! ^ first) ^ key[1]! ^ second);
  return (bits >>> 8) / 2 ** 24;
}

/** Hashes whole numbers of up to 53 bits, such as a seed and a step, into a key. */
export function randomKey(...counters: readonly number[]): Int32Array {
  let first = 1;
  let second = 2;
  for (const counter of counters) {
    first = mix(first ^ counter) + second;
    second = mix(second ^ Math.floor(counter / 2 ** 32)) + mix(first);
  }
  return Int32Array.of(first, second);
}

/** A seed for a call that should draw numbers of its own. */
export const freshSeed = (): number => Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
