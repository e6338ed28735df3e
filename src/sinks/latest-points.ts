/** Recognises a point that is logged twice, as when two hooks both report the loss on one step. */
export class LatestPoints {
  readonly #byTag = new Map<string, { step: number; value: number }>();

  /** Remembers the point, and says whether it differs from the tag's previous one. */
  isNew(step: number, tag: string, value: number): boolean {
    const latest = this.#byTag.get(tag);
    if (latest?.step === step && Object.is(latest.value, value)) return false;
    this.#byTag.set(tag, { step, value });
    return true;
  }
}
