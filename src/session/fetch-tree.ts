// Takes nested fetches apart into leaves, and puts the leaves' results back into the same nesting.
// Both run for every hook on every step, hence the plain loops.
import { InvalidArgumentError } from '../runtime/errors.js';
import { describeValue } from '../runtime/wording.js';
import { isHandle } from '../trace/handles.js';
import type { Handle } from '../trace/trace.js';
import { ComputedFetch, type Fetches } from './fetch.js';

/** One thing to fetch. */
export type Leaf = string | Handle;

type Branch = Readonly<Record<string, Fetches>>;

function isBranch(fetches: NonNullable<Fetches>): fetches is Branch {
  // The usual case first: V8 answers `getPrototypeOf` with a call into its runtime.
  if (fetches.constructor === Object) return true;
  const prototype: unknown = Object.getPrototypeOf(fetches);
  return prototype === Object.prototype || prototype === null;
}

/** Appends the leaves of `fetches` to `leaves`, and returns that list. */
export function collectLeaves(fetches: Fetches, leaves: Leaf[] = []): Leaf[] {
  if (fetches === undefined || fetches === null) return leaves;
  if (typeof fetches === 'string') leaves.push(fetches);
  else if (isBranch(fetches)) for (const key in fetches) collectLeaves(fetches[key], leaves);
  else if (isHandle(fetches)) leaves.push(fetches);
  else if (Array.isArray(fetches)) for (const item of fetches) collectLeaves(item, leaves);
  else if (fetches instanceof ComputedFetch) collectLeaves(fetches.from, leaves);
  else {
    throw new InvalidArgumentError(
      `Cannot fetch ${describeValue(fetches)}. A fetch is a tensor, a variable, an update op or a name, ` +
        'or arrays and plain objects of those.',
    );
  }
  return leaves;
}

/** The results of one run, one for each leaf. */
export class LeafResults {
  readonly #results: readonly unknown[];
  #next = 0;

  constructor(results: readonly unknown[]) {
    this.#results = results;
  }

  /** The results of `fetches`, whose leaves were collected from index `start` on. */
  of(fetches: Fetches, start: number): unknown {
    this.#next = start;
    return this.#assemble(fetches);
  }

  #assemble(fetches: Fetches): unknown {
    if (fetches === undefined || fetches === null) return undefined;
    if (typeof fetches === 'string') return this.#results[this.#next++];
    if (isBranch(fetches)) {
      const results: Record<string, unknown> = {};
      for (const key in fetches) results[key] = this.#assemble(fetches[key]);
      return results;
    }
    if (Array.isArray(fetches)) return fetches.map((item) => this.#assemble(item));
    if (fetches instanceof ComputedFetch) return fetches.compute(this.#assemble(fetches.from) as never);
    return this.#results[this.#next++];
  }
}
