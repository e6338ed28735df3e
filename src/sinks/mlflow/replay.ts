// When training returns to a checkpoint, the server may already hold points of the steps that are run again. MLflow
// cannot replace or delete a point, so this file compares the two attempts.

import { clamp } from '../../runtime/numbers.js';
import { RefusedError } from '../outbox.js';
import type { Point, ServerRun } from './server-run.js';

/** Keys that measure the machine and not the model. They differ even when training repeats itself exactly. */
const MEASUREMENT =
  /(^|[^a-z])(secs?|seconds?|ms|millis|time|elapsed|duration|latency|throughput|memory|rss|cpu|gpu|system)([^a-z]|$)/;

function isMeasurement(key: string): boolean {
  const words = key.replace(/(?<=[a-z])(?=[A-Z])/g, '_').toLowerCase();
  return MEASUREMENT.test(words) && !words.includes('loss');
}

/** MLflow's SQL store keeps an infinity as the largest finite number. */
const clamped = (value: number): number => clamp(value, -Number.MAX_VALUE, Number.MAX_VALUE);
const isSame = (a: number, b: number): boolean => a === b || Object.is(clamped(a), clamped(b));

export class Replay {
  /** True once the server is known to hold a point that the run no longer has. */
  differs = false;
  /** This attempt's points at the steps that an earlier attempt reached. */
  readonly repeated = new Set<Point>();
  readonly #lastPoints: ReadonlyMap<string, Point>;
  readonly #histories = new Map<string, Map<number, number[]>>();
  /** The step of each key's last point that lies past `fromStep`, until that point has been logged again. */
  readonly #unrepeated = new Map<string, number>();
  readonly #lastStaleStep: number;
  #hasMatched = false;

  /**
   * `fromStep` is the step that training returned to. With `Infinity` nothing is superseded, and only points that the
   * server already has are left out. In a shared run, other programs' points are never repeated, which is not a
   * difference.
   */
  constructor(
    readonly run: ServerRun,
    readonly fromStep: number,
    { isShared = false } = {},
  ) {
    this.#lastPoints = new Map(run.lastPoints.map((point) => [point.key, point]));
    for (const { key, step } of isShared ? [] : run.lastPoints) {
      if (step > fromStep && !isMeasurement(key)) this.#unrepeated.set(key, step);
    }
    this.#lastStaleStep = Math.max(fromStep, ...this.#unrepeated.values());
  }

  /** Whether a stored point comes from the attempt that was abandoned. */
  isStale({ key, step }: Point): boolean {
    return step > this.fromStep && step <= (this.#lastPoints.get(key)?.step ?? this.fromStep);
  }

  /** Returns the points that the server lacks. Check `differs` before sending them. */
  async missingAmong(batch: readonly Point[], signal: AbortSignal): Promise<Point[]> {
    const missing: Point[] = [];
    for (const point of batch) {
      const { step, value } = point;
      const key = this.run.storedKey(point.key);
      const stored = await this.#storedValues({ ...point, key }, signal);
      const isStored = stored.some((each) => isSame(each, value));
      const isRepeated = this.isStale({ ...point, key });
      if (isRepeated) this.repeated.add(point);
      if (!isRepeated || stored.length === 0) {
        if (!isStored) missing.push(point);
      } else if (!isMeasurement(key)) {
        this.differs ||= !isStored;
        // The first step's loss is computed before its update, so it matches even under another learning rate.
        this.#hasMatched ||= step > this.fromStep + 1;
        if (this.#unrepeated.get(key) === step) this.#unrepeated.delete(key);
      }
    }
    if (batch.some(({ step }) => step > this.#lastStaleStep)) this.finishAt(Number.POSITIVE_INFINITY);
    return missing;
  }

  /**
   * Judges the stale points that were not logged again, once training has ended at `step` or passed them all. Those of
   * a logger that goes by the clock are never logged again, and are kept if other points have matched.
   */
  finishAt(step: number): void {
    this.differs ||= [...this.#unrepeated.values()].some((each) => each > step || !this.#hasMatched);
  }

  async #storedValues({ key, step, value }: Point, signal: AbortSignal): Promise<readonly number[]> {
    const last = this.#lastPoints.get(key);
    if (!last || step > last.step) return [];
    if (step === last.step && isSame(last.value, value)) return [value];
    if (!this.#histories.has(key)) {
      // A history that cannot be read must not cost the new points.
      const history = await this.run.history(key, signal).catch((error) => {
        if (error instanceof RefusedError) return [last];
        throw error;
      });
      const byStep = new Map<number, number[]>();
      for (const point of history) byStep.set(point.step, [...(byStep.get(point.step) ?? []), point.value]);
      this.#histories.set(key, byStep);
    }
    return this.#histories.get(key)!.get(step) ?? [];
  }
}
