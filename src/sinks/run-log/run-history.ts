// Interprets a run log: folds its records into the history of one uninterrupted run.
import type { SavedCheckpoint } from '../../checkpoint/checkpoint.js';
import type { LoggedEvent } from '../event.js';
import type { LoggedEvaluation, LoggedExport, RunOutcome, Vitals } from '../sink.js';
import type { ParamValue, Scalars } from '../writer.js';
import type { Media, RunRecord } from './records.js';
import { type Curve, Series } from './series.js';

/** The history of a model folder. Steps that were lost in a kill and then repeated appear only once. */
export interface RunLog {
  /** The furthest step that training is known to have reached. */
  readonly globalStep: number;
  readonly params: Readonly<Record<string, ParamValue>>;
  /** The curves of training, by tag. */
  readonly scalars: ReadonlyMap<string, Curve>;
  /** The evaluations in order of step, one for each name and step. */
  readonly evaluations: readonly LoggedEvaluation[];
  /** What `writer.event` logged, in order of step: findings, diagnoses, commands and your own. */
  readonly events: readonly LoggedEvent[];
  /**
   * The checkpoints that were announced to hooks, including any since pruned. Paths are relative to the model folder.
   */
  readonly checkpoints: readonly SavedCheckpoint[];
  readonly exports: readonly LoggedExport[];
  /** How the run ended. It is absent during training, and after a kill. */
  readonly outcome: RunOutcome | undefined;
}

type OpenRecord = Extract<RunRecord, { type: 'open' }>;

export class RunHistory implements RunLog {
  globalStep = 0;
  params: Record<string, ParamValue> = {};
  readonly scalars = new Map<string, Series>();
  /** By the evaluation's name, then by tag: its metrics, and whatever its hooks logged. */
  readonly evaluationScalars = new Map<string, Map<string, Series>>();
  /** Histograms, images and texts, each by tag. */
  readonly media: Record<Media['kind'], Map<string, Series<Media>>> = {
    histogram: new Map(),
    image: new Map(),
    text: new Map(),
  };
  evaluations: LoggedEvaluation[] = [];
  events: LoggedEvent[] = [];
  /** The events that the latest start of training logged, in the order in which they were logged. */
  eventsSinceStart: LoggedEvent[] = [];
  checkpoints: SavedCheckpoint[] = [];
  exports: LoggedExport[] = [];
  vitals: Vitals[] = [];
  outcome: RunOutcome | undefined;
  /** Each start of training. */
  readonly starts: OpenRecord[] = [];
  /** When the last record was written, in seconds since the Unix epoch. */
  updatedAt = 0;

  apply(record: RunRecord): void {
    this.updatedAt = record.time;
    switch (record.type) {
      case 'open':
        if (record.mode === 'train') this.#restart(record);
        break;
      case 'params':
        this.params = { ...this.params, ...record.values };
        break;
      case 'scalars':
        this.#addPoints(record.evaluation, record.step, record.values);
        if (record.evaluation === undefined) this.#reach(record.step);
        break;
      case 'evaluation': {
        const { name, step, metrics, directions, isOnDemand } = record;
        insertByStep(this.evaluations, {
          name,
          globalStep: step,
          metrics,
          directions,
          ...(isOnDemand && { isOnDemand }),
        });
        this.#addPoints(name, step, metrics);
        this.#reach(step);
        break;
      }
      case 'media':
        entryOf(this.media[record.content.kind], record.tag, Series<Media>).set(record.step, record.content);
        break;
      case 'event': {
        const { type, time, step, ...event } = record;
        this.#addEvent({ ...event, globalStep: step });
        break;
      }
      case 'checkpoint':
        insertByStep(this.checkpoints, { path: record.path, globalStep: record.step });
        this.#reach(record.step);
        break;
      case 'export':
        insertByStep(this.exports, { name: record.name, path: record.path, globalStep: record.step });
        break;
      case 'vitals': {
        const { step, stepsPerSec, memoryBytes, msPerStep } = record;
        insertByStep(this.vitals, { globalStep: step, stepsPerSec, memoryBytes, msPerStep });
        this.#reach(step);
        break;
      }
      case 'close':
        this.outcome = { status: record.status, message: record.message, globalStep: record.step };
        this.#reach(record.step ?? 0);
        break;
    }
  }

  /** Discards everything past the step where training starts, since it belongs to an attempt whose work was lost. */
  #restart(start: OpenRecord): void {
    const isKept = ({ globalStep }: { globalStep: number }): boolean => globalStep <= start.step;
    this.evaluations = this.evaluations.filter(isKept);
    this.events = this.events.filter(isKept);
    this.eventsSinceStart = [];
    this.checkpoints = this.checkpoints.filter(isKept);
    this.exports = this.exports.filter(isKept);
    this.vitals = this.vitals.filter(isKept);
    for (const curves of [this.scalars, ...this.evaluationScalars.values(), ...Object.values(this.media)]) {
      for (const [tag, series] of curves) {
        series.dropAfter(start.step);
        if (series.steps.length === 0) curves.delete(tag);
      }
    }
    // A kill may have come between the save and its record.
    if (start.restoredFrom) insertByStep(this.checkpoints, { path: start.restoredFrom, globalStep: start.step });
    this.starts.push(start);
    this.globalStep = start.step;
    this.outcome = undefined;
  }

  /** A resumed run may repeat an event of the step that it starts from. The repetition replaces the first. */
  #addEvent(event: LoggedEvent): void {
    const isSame = ({ kind, name, message }: LoggedEvent): boolean =>
      kind === event.kind && name === event.name && message === event.message;
    insertByStep(this.events, event, isSame);
    this.eventsSinceStart.push(event);
  }

  #reach(step: number): void {
    this.globalStep = Math.max(this.globalStep, step);
  }

  #addPoints(evaluationName: string | undefined, step: number, values: Scalars): void {
    const curves = evaluationName === undefined ? this.scalars : entryOf(this.evaluationScalars, evaluationName, Map);
    for (const tag in values) entryOf(curves, tag, Series).set(step, values[tag]!);
  }
}

function entryOf<Entry>(map: Map<string, Entry>, key: string, Empty: new () => NoInfer<Entry>): Entry {
  if (!map.has(key)) map.set(key, new Empty());
  return map.get(key)!;
}

/** Adds `item` after the others of its step, and removes any duplicate: by default, an item with the same name. */
function insertByStep<Item extends { readonly globalStep: number; readonly name?: string | undefined }>(
  list: Item[],
  item: Item,
  isSame = (other: Item): boolean => other.name === item.name,
): void {
  const end = list.findLastIndex(({ globalStep }) => globalStep <= item.globalStep) + 1;
  list.splice(end, 0, item);
  for (let index = end - 1; list[index]?.globalStep === item.globalStep; index--) {
    if (isSame(list[index]!)) list.splice(index, 1);
  }
}
