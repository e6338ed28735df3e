// The only per-step hook that an estimator adds for its own bookkeeping. Three built-in hooks could do its logging, but
// on a small model their calls would take as long as the step.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { SignatureSchema } from '../run/identity.js';
import { log } from '../runtime/logger.js';
import { RateMeter } from '../runtime/rate-meter.js';
import { anyNumber, parseState } from '../runtime/saved-state.js';
import { Trigger } from '../runtime/trigger.js';
import type { Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookStateOf } from '../session/saved-session.js';
import type { ParamValue } from '../sinks/writer.js';
import type { Model } from './model.js';
import type { AnyParams } from './model-function.js';
import type { RunConfig } from './run-config.js';

const NAME = 'TrainingRecordHook';

/** The defaults for how often the speed is measured, and how often it is logged. */
const DEFAULT_RATE_STEPS = 100;
const DEFAULT_SECS_BETWEEN_LINES = 10;

const RecordSchema = v.object({
  loss: anyNumber,
  featureTypes: v.optional(SignatureSchema),
  trainingSignature: v.optional(SignatureSchema),
});

export function trainingRecordOf(checkpoint: Checkpoint): v.InferOutput<typeof RecordSchema> | undefined {
  return hookStateOf(checkpoint, NAME, RecordSchema);
}

/** Logs the parameters, the loss and the speed, and keeps the last loss and the features' types in each checkpoint. */
export class TrainingRecordHook implements Hook {
  readonly name = NAME;
  readonly #request: RunArgs = { fetches: 'loss' };
  readonly #summaries: Trigger;
  readonly #rates: Trigger;
  readonly #lines: Trigger;
  #meter!: RateMeter;
  #loss = Number.NaN;

  constructor(
    private readonly model: Model,
    private readonly config: RunConfig,
    private readonly params: AnyParams,
  ) {
    const { saveSummarySteps, logStepCountSteps = DEFAULT_RATE_STEPS } = config;
    this.#summaries = new Trigger({ steps: saveSummarySteps || undefined }, 'multiples');
    this.#rates = new Trigger({ steps: logStepCountSteps || undefined }, 'multiples');
    this.#lines = new Trigger({ secs: config.logStepCountSteps === undefined ? DEFAULT_SECS_BETWEEN_LINES : 0 });
  }

  /** The loss of the last step, or NaN before the first. */
  get loss(): number {
    return this.#loss;
  }

  afterCreateSession({ globalStep, clock, writer }: Session): void {
    const plain = loggableParams(this.params);
    if (plain.length > 0) writer.params(Object.fromEntries(plain));
    // A curve starts at the first step, however long its period.
    this.#summaries.restart(globalStep === 0 && this.config.saveSummarySteps ? undefined : globalStep, clock);
    this.#rates.restart(globalStep, clock);
    this.#lines.restart(globalStep, clock);
    this.#meter = new RateMeter(clock, globalStep);
  }

  beforeRun(): RunArgs {
    return this.#request;
  }

  afterRun({ globalStep, writer, isSkipped }: RunContext, { results: loss }: { readonly results: number }): void {
    if (isSkipped) return;
    this.#loss = loss;
    const isSummaryDue = this.#summaries.fire(globalStep);
    const isRateDue = this.#rates.fire(globalStep);
    if (!isSummaryDue && !isRateDue) return;
    const rate = isRateDue ? this.#meter.lap(globalStep).stepsPerSec : Number.NaN;
    if (isRateDue && this.#lines.fire(globalStep)) {
      log.info(`global_step = ${globalStep}, loss = ${loss.toFixed(7)}, global_step/sec = ${rate.toFixed(2)}`);
    }
    // Write both in one record, since a record costs as much as a few small steps.
    writer.scalars(globalStep, {
      ...(isSummaryDue && { loss }),
      ...(Number.isFinite(rate) && { 'global_step/sec': rate }),
    });
  }

  saveState(): object {
    const { featureTypes, trainingSignature } = this.model;
    return { loss: this.#loss, featureTypes, trainingSignature };
  }

  restoreState(state: unknown): void {
    const { loss, featureTypes } = parseState(NAME, RecordSchema, state);
    const current = this.model.featureTypes;
    this.#loss = loss;
    // The longest list may have been seen before the restart. For everything else, this run's features take precedence.
    for (const types of [featureTypes, current]) if (types) this.model.noteFeatureTypes(types);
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
