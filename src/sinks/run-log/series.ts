/** One curve: a value for each step at which it was logged, in order of step. */
export interface Curve {
  readonly steps: readonly number[];
  readonly values: readonly number[];
}

/** A growing list of values in order of step. With numbers, it is a {@link Curve}. */
export class Series<Item = number> {
  readonly steps: number[] = [];
  readonly values: Item[] = [];

  /** A second value for a step replaces the first. */
  set(step: number, value: Item): void {
    if (step > (this.steps.at(-1) ?? Number.NEGATIVE_INFINITY)) {
      this.steps.push(step);
      this.values.push(value);
      return;
    }
    const index = countBelow(this.steps, step);
    const replaced = this.steps[index] === step ? 1 : 0;
    this.steps.splice(index, replaced, step);
    this.values.splice(index, replaced, value);
  }

  dropAfter(step: number): void {
    this.steps.length = this.values.length = countBelow(this.steps, step + 1);
  }
}

/** How many of the ascending `steps` are less than `step`. */
export function countBelow(steps: readonly number[], step: number): number {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (steps[middle]! < step) low = middle + 1;
    else high = middle;
  }
  return low;
}
