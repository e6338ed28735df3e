// Compiles each set of fetches once. Hooks on different schedules mostly ask for scalars that the caller's program
// computes anyway, so they do not multiply the programs.
import { LRUCache } from 'lru-cache';
import type { Engine, Program } from '../engines/engine.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import { InvalidArgumentError } from '../runtime/errors.js';

// Train, evaluate and predict, each with a short last batch and a few sets of summaries, fit many times over.
const MOST_PROGRAMS = 96;

/** A program, which is valid for as long as the cache keeps it. */
export interface CachedProgram {
  readonly program: Program;
  evicted: boolean;
  /** The trace that it was compiled from. Once that is stale, nothing can ask for the program again. */
  source?: { readonly isStale: boolean };
}

export class ProgramCache {
  readonly #engine: Engine;
  readonly #nodeNumbers = new WeakMap<Node, number>();
  #nodeCount = 0;
  readonly #programs = new LRUCache<string, CachedProgram>({
    max: MOST_PROGRAMS,
    dispose(cached) {
      cached.evicted = true;
      cached.program.dispose();
    },
  });

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** A program that holds the caller's `wanted` and the hooks' `extra`. */
  async get(wanted: readonly Node[], extra: readonly Node[]): Promise<CachedProgram> {
    const needed = new Set(prune(wanted));
    if (extra.every((node) => needed.has(node) && node.shape.length === 0)) {
      const plain = await this.#compile(wanted);
      if (extra.every((node) => plain.program.holds(node))) return plain;
    }
    return this.#compile([...wanted, ...extra]);
  }

  async #compile(nodes: readonly Node[]): Promise<CachedProgram> {
    const outputs = [...new Set(nodes)].sort((a, b) => a.id - b.id);
    const key = outputs.map((node) => this.#numberOf(node)).join();
    let cached = this.#programs.get(key);
    if (!cached) {
      refuseDoubleAssignment(outputs);
      for (const [old, { source }] of [...this.#programs]) if (source?.isStale) this.#programs.delete(old);
      cached = { program: await this.#engine.compile(outputs), evicted: false };
      this.#programs.set(key, cached);
    }
    return cached;
  }

  /** Unlike a node's id, this differs between graphs. */
  #numberOf(node: Node): number {
    if (!this.#nodeNumbers.has(node)) this.#nodeNumbers.set(node, this.#nodeCount++);
    return this.#nodeNumbers.get(node)!;
  }
}

/** Every update starts from the state before the run, so of two updates to one variable, one would be lost. */
function refuseDoubleAssignment(outputs: readonly Node[]): void {
  const assigned = new Set<string>();
  for (const { attrs } of prune(outputs).filter(isAssignment)) {
    if (assigned.has(attrs.name)) {
      throw new InvalidArgumentError(
        `Two of the updates in this run assign "${attrs.name}", so one would be lost. ` +
          'Fetch them in separate runs, or make one update of them (for two losses, minimize their sum).',
      );
    }
    assigned.add(attrs.name);
  }
}
