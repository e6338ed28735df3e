// An unnamed layer is known by its number, and a function that builds other layers on another run would silently give
// it the wrong weights. This remembers where each numbered layer was constructed, and refuses such a run.
import type * as tf from '@tensorflow/tfjs';
import { type CallSite, errorAt } from '../call-site.js';

/** Where a layer or variable was constructed inside a traced function. */
export interface Birthplace {
  readonly site: CallSite;
  /** The calls that led there, innermost first. */
  readonly calls: readonly string[];
}

/** The layer or variable that holds a key. One that was built outside the function has no birthplace. */
export interface Claim {
  readonly key: string;
  readonly isNumbered: boolean;
  readonly birthplace: Birthplace | undefined;
}

const REMEDY = 'Give a name to each layer and variable that is not used in every mode and in the same order.';

export class NameHistory {
  /** The name of each variable that a trace has met. */
  readonly names = new WeakMap<tf.Variable, string>();
  /** The key of each layer that a trace has met: `dense_1`. */
  readonly keys = new WeakMap<object, string>();
  readonly #claims = new Map<string, Claim>();
  /** For each line that constructs numbered layers, the stack of each of them. */
  readonly #stacksByLine = new Map<string, readonly string[]>();

  /** Refuses a key that an earlier run gave to something else. */
  claim(claim: Claim): void {
    const earlier = this.#claims.get(claim.key);
    if (!earlier) this.#claims.set(claim.key, claim);
    else if (!isSameLayer(earlier, claim)) {
      const other = earlier.birthplace ? `the one made at ${earlier.birthplace.site}` : 'one made outside the function';
      const message = `This layer or variable would take the weights of "${claim.key}", which belong to ${other}. ${REMEDY}`;
      throw errorAt(message, claim.birthplace?.site);
    }
  }

  /** One line may construct many layers, in a loop or a helper. Refuses a run in which they do not line up. */
  compare(claims: readonly Claim[]): void {
    const byLine = new Map<string, Birthplace[]>();
    for (const { key, isNumbered, birthplace } of claims) {
      if (!isNumbered || !birthplace) continue;
      // Each kind is numbered separately. In a bundle, where our frames look like the user's, all share one line.
      const line = `${key.replace(/_\d+$/, '')} at ${birthplace.calls[0]}`;
      if (!byLine.has(line)) byLine.set(line, []);
      byLine.get(line)!.push(birthplace);
    }
    for (const [line, birthplaces] of byLine) {
      const stacks = birthplaces.map(({ calls }) => calls.join());
      const earlier = this.#stacksByLine.get(line) ?? stacks;
      if (!linesUp(earlier, stacks)) {
        const message = `The unnamed layers made here are not those of an earlier run, and would swap weights. ${REMEDY}`;
        throw errorAt(message, birthplaces[0]!.site);
      }
      if (stacks.length >= earlier.length) this.#stacksByLine.set(line, stacks);
    }
  }
}

function isSameLayer(a: Claim, b: Claim): boolean {
  if (!a.birthplace || !b.birthplace || a.isNumbered !== b.isNumbered) return false;
  return !a.isNumbered || a.birthplace.calls[0] === b.birthplace.calls[0];
}

/**
 * The same number of layers may come from different calls, if none has changed position. Extra layers must come last,
 * and from different calls.
 */
function linesUp(a: readonly string[], b: readonly string[]): boolean {
  const [shorter, longer] = a.length <= b.length ? [a, b] : [b, a];
  const [inShorter, inLonger] = [new Set(shorter), new Set(longer)];
  const isReachedOtherwise = (stack: string, index: number): boolean =>
    a.length === b.length && !inShorter.has(stack) && !inLonger.has(shorter[index]!);
  return longer.every((stack, index) =>
    index < shorter.length ? stack === shorter[index] || isReachedOtherwise(stack, index) : !inShorter.has(stack),
  );
}
