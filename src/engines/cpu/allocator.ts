// Allocates address ranges, both in an engine's memory and in a program's scratch space.

export interface Block {
  readonly start: number;
  readonly bytes: number;
}

// Blocks start on a cache line, so threads that write different blocks never share one.
const ALIGNMENT = 64;
// A vector load may run past a tensor's end by up to fifteen elements.
const OVERRUN_BYTES = 60;

/** The space that a tensor of this many bytes takes, with padding. */
export function paddedBytes(bytes: number): number {
  return Math.ceil((bytes + OVERRUN_BYTES) / ALIGNMENT) * ALIGNMENT;
}

export class Allocator {
  /** The free ranges, in order of address. A gap is never adjacent to another gap or to the top. */
  readonly #gaps: Block[] = [];
  #top = 0;

  /** The end of the highest block in use. */
  get top(): number {
    return this.#top;
  }

  /** Takes the smallest gap that fits. */
  allocate(wanted: number): Block {
    const bytes = paddedBytes(wanted);
    const gaps = this.#gaps;
    let best = -1;
    for (let index = 0; index < gaps.length; index++) {
      if (gaps[index]!.bytes >= bytes && (best < 0 || gaps[index]!.bytes < gaps[best]!.bytes)) best = index;
      if (gaps[index]!.bytes === bytes) break;
    }
    if (best < 0) {
      this.#top += bytes;
      return { start: this.#top - bytes, bytes };
    }
    const gap = gaps[best]!;
    if (gap.bytes === bytes) gaps.splice(best, 1);
    else gaps[best] = { start: gap.start + bytes, bytes: gap.bytes - bytes };
    return { start: gap.start, bytes };
  }

  free(block: Block): void {
    const gaps = this.#gaps;
    let start = block.start;
    let end = start + block.bytes;
    let index = gaps.findLastIndex((gap) => gap.start < start) + 1;
    if (gaps[index]?.start === end) end += gaps.splice(index, 1)[0]!.bytes;
    const before = gaps[index - 1];
    if (before && before.start + before.bytes === start) start = gaps.splice(--index, 1)[0]!.start;
    if (end === this.#top) this.#top = start;
    else gaps.splice(index, 0, { start, bytes: end - start });
  }
}
