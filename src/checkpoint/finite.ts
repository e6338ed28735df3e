import { yieldToEventLoop } from '#platform/runtime/event-loop';
import { NanLossError } from '../runtime/errors.js';
import { listNames } from '../runtime/wording.js';
import type { SavedVariable } from './format.js';

/** A few milliseconds of scanning, after which the scan yields to training. */
const NUMBERS_PER_TURN = 2 ** 21;
/** All of these bits are set in NaN and the infinities, and in no other float32. */
const EXPONENT = 0x7f800000;

function allFinite(bits: Int32Array): boolean {
  for (let i = 0; i < bits.length; i++) if ((bits[i]! & EXPONENT) === EXPONENT) return false;
  return true;
}

/** Throws `NanLossError` if any variable holds NaN or infinity. */
export async function checkFinite(checkpoint: {
  readonly globalStep: number;
  readonly variables: ReadonlyMap<string, SavedVariable>;
}): Promise<void> {
  const { globalStep, variables } = checkpoint;
  const diverged = new Set<string>();
  let scanned = 0;
  for (const { name, value } of variables.values()) {
    if (value.dtype !== 'float32') continue;
    const bits = new Int32Array(value.data.buffer, value.data.byteOffset, value.data.length);
    for (let start = 0; start < bits.length; start += NUMBERS_PER_TURN) {
      const part = bits.subarray(start, start + NUMBERS_PER_TURN);
      scanned += part.length;
      if (scanned >= NUMBERS_PER_TURN) {
        scanned = 0;
        await yieldToEventLoop();
      }
      if (!allFinite(part)) diverged.add(name);
    }
  }
  if (diverged.size === 0) return;
  throw new NanLossError(
    `Training diverged by step ${globalStep}: there is NaN or infinity in ${listNames(diverged)}.`,
  );
}
