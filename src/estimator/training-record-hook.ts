// The one hook that an estimator's own bookkeeping adds to each step. Three built-in ones could do its logging, but a
// small step takes no longer than a few hooks' calls.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { FeatureTypes } from '../columns/features.js';
import type { Signature } from '../data/batch.js';
import { log } from '../runtime/logger.js';
import type { Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookStateOf } from '../session/run-state.js';
import type { ParamValue } from '../sinks/writer.js';
import type { Core } from './core.js';

const NAME = 'TrainingRecordHook';

/** Unless the config says otherwise, the speed is measured this often, and logged this rarely. */
const DEFAULT_RATE_STEPS = 100;
const DEFAULT_SECS_BETWEEN_LINES = 10;

export type TrainingRecord = {
  readonly loss: number;
  readonly featureTypes: FeatureTypes | undefined;
  readonly trainingSignature: Signature | undefined;
};

export function trainingRecordOf(checkpoint: Checkpoint): TrainingRecord | undefined {
  return hookStateOf(checkpoint, NAME);
}

const nextMultiple = (step: number, period: number | null): number =>
  period ? (Math.floor(step / period) + 1) * period : Number.POSITIVE_INFINITY;

/** Logs the parameters, the loss and the speed, and keeps the last loss and the features' types in each checkpoint. */
export class TrainingRecordHook implements Hook {
  readonly name = NAME;
  /** Of the last step. NaN before the first. */
  loss = Number.NaN;
  readonly #core: Core;
  readonly #request: RunArgs = { fetches: 'loss' };
  readonly #rateSteps: number | null;
  #summaryAt = 0;
  #rateAt = 0;
  #since = { step: 0, secs: 0 };
  #loggedAtSecs = 0;

  constructor(core: Core) {
    const { logStepCountSteps = DEFAULT_RATE_STEPS } = core.config;
    this.#core = core;
    this.#rateSteps = logStepCountSteps;
  }

  afterCreateSession(session: Session): void {
    const { globalStep, clock, writer } = session;
    const { config, params, training } = this.#core;
    training!.session = session;
    const plain = loggableParams(params);
    if (plain.length > 0) writer.params(Object.fromEntries(plain));
    // A curve starts at the first step, however long its period.
    this.#summaryAt =
      globalStep === 0 && config.saveSummarySteps ? 1 : nextMultiple(globalStep, config.saveSummarySteps);
    this.#rateAt = nextMultiple(globalStep, this.#rateSteps);
    this.#loggedAtSecs = clock.now();
    this.#since = { step: globalStep, secs: this.#loggedAtSecs };
  }

  beforeRun(): RunArgs {
    return this.#request;
  }

  afterRun(context: RunContext, { results }: { readonly results: number }): void {
    const { globalStep } = context;
    this.loss = results;
    if (globalStep < this.#summaryAt && globalStep < this.#rateAt) return;
    // One record for both, as a record costs as much as a few small steps.
    const values: Record<string, number> = {};
    if (globalStep >= this.#summaryAt) {
      this.#summaryAt = nextMultiple(globalStep, this.#core.config.saveSummarySteps);
      values.loss = results;
    }
    const rate = globalStep >= this.#rateAt ? this.#measureRate(context) : Number.NaN;
    if (Number.isFinite(rate)) values['global_step/sec'] = rate;
    context.writer.scalars(globalStep, values);
  }

  saveState(): TrainingRecord {
    const { featureTypes, trainingSignature } = this.#core.model;
    return { loss: this.loss, featureTypes, trainingSignature };
  }

  restoreState({ loss, featureTypes }: TrainingRecord): void {
    const { model } = this.#core;
    const current = model.featureTypes;
    this.loss = loss;
    // The longest list may have come before the restart. In all else, this run's features count.
    for (const types of [featureTypes, current]) if (types) model.noteFeatureTypes(types);
  }

  close(): void {
    this.#core.training!.session = undefined;
  }

  /** Also logs a line, if one is due. */
  #measureRate({ globalStep, session }: RunContext): number {
    const secs = session.clock.now();
    const rate = (globalStep - this.#since.step) / (secs - this.#since.secs);
    this.#since = { step: globalStep, secs };
    this.#rateAt = nextMultiple(globalStep, this.#rateSteps);
    const wasAskedFor = this.#core.config.logStepCountSteps !== undefined;
    if (wasAskedFor || secs >= this.#loggedAtSecs + DEFAULT_SECS_BETWEEN_LINES) {
      this.#loggedAtSecs = secs;
      log.info(`global_step = ${globalStep}, loss = ${this.loss.toFixed(7)}, global_step/sec = ${rate.toFixed(2)}`);
    }
    return rate;
  }
}

const isParamValue = (value: unknown): boolean => ['string', 'number', 'boolean'].includes(typeof value);

/** Plain values and lists of them, and those of a group such as `optimizer: { rate }` as `optimizer.rate`. */
function loggableParams(params: object, group?: string): [string, ParamValue][] {
  return Object.entries(params).flatMap(([key, value]): [string, ParamValue][] => {
    if ([value].flat().every(isParamValue)) return [[group === undefined ? key : `${group}.${key}`, value]];
    return group === undefined && value?.constructor === Object ? loggableParams(value, key) : [];
  });
}
