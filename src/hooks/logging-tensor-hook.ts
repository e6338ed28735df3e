import * as v from 'valibot';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, checkAtMostOne, checkOptions, is, type Rules, rule } from '../runtime/options.js';
import { parseState } from '../runtime/saved-state.js';
import { Trigger } from '../runtime/trigger.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import type { Outlet } from '../sinks/writer.js';
import { FinalValues, SAVED_VALUES, type Values } from './reporting/final-values.js';
import { defaultFormatter, type LoggedValue, numbersAmong } from './reporting/format-value.js';
import { TRIGGER_STATE } from './reporting/periodic-hook.js';
import { outletsOf, REPORT_RULES, type ReportOptions, reportScalars } from './reporting/report-options.js';
import { isTaggedFetches, resolveTags, sortedEntries, type TaggedFetches } from './reporting/tagged-fetches.js';

/** A number that does not come from the graph, such as the memory in use. */
export type LoggedFunction = (() => number) | { read(): number };

/** What {@link LoggingTensorHook} and its factory share. Give a period, `atEnd`, or both. */
export interface LoggingOptions extends ReportOptions {
  /** Logged after the tensors, in the order of their names. */
  readonly functions?: Readonly<Record<string, LoggedFunction>> | undefined;
  /** Logs once every this many runs, starting with the first. It counts runs, not global steps. */
  readonly everyNIter?: number | undefined;
  readonly everyNSecs?: number | undefined;
  readonly atEnd?: boolean | undefined;
  /** Formats one entry of the line. */
  formatter?(tag: string, value: LoggedValue): string;
}

/** What to log, and when. */
export interface LoggingTensorHookOptions extends LoggingOptions {
  readonly tensors?: TaggedFetches | undefined;
  /**
   * Adds `global_step`, the number of steps completed. If it is fetched as a tensor instead, it has its value from
   * before the run.
   */
  readonly logGlobalStep?: boolean | undefined;
}

const isReadable = rule('something with read()', (value) =>
  is.function.accepts((value as { read?: unknown } | null)?.read),
);

const isLoggable = rule('a number', (value) => ['number', 'string', 'boolean'].includes(typeof value));

export const LOGGING_RULES: Rules<LoggingOptions> = {
  functions: is.recordOf(is.either(is.function, isReadable)),
  everyNIter: is.positiveInteger,
  everyNSecs: is.nonNegative,
  atEnd: is.boolean,
  formatter: is.function,
  ...REPORT_RULES,
};

export function checkLoggingSchedule(owner: string, options: LoggingOptions): void {
  checkAtMostOne(owner, options, ['everyNIter', 'everyNSecs']);
  if ((options.everyNIter ?? options.everyNSecs) === undefined && !options.atEnd) {
    throw new InvalidArgumentError(`${owner} would never log. Give it "everyNIter", "everyNSecs" or "atEnd".`);
  }
}

type Entry = [tag: string, value: LoggedValue];

const STATE = v.object({
  runs: v.number(),
  timer: v.optional(TRIGGER_STATE),
  final: v.optional(v.object({ tags: v.array(v.string()), values: SAVED_VALUES })),
});
type State = v.InferOutput<typeof STATE>;

/**
 * Logs tensors, variables and other numbers on one line, `loss = 0.5000000, step = 1`, and writes the scalars.
 *
 * @example
 * const logLoss = new LoggingTensorHook({ tensors: ['loss'], everyNIter: 100 });
 * await estimator.train(input, { maxSteps: 1000, hooks: [logLoss] });
 */
export class LoggingTensorHook implements Hook {
  readonly name = 'LoggingTensorHook';
  readonly outlets: readonly Outlet[];
  readonly settings: LoggingTensorHookOptions;
  readonly #options: LoggingTensorHookOptions;
  /** Counts runs. Absent if the hook logs only at the end. */
  readonly #trigger: Trigger | undefined;
  #tags: string[] = [];
  #request: RunArgs | undefined;
  /** Only with `atEnd`. */
  #final: FinalValues | undefined;
  #restoredFinal: State['final'];
  #runs = 0;
  #isDue = false;

  constructor(options: LoggingTensorHookOptions) {
    checkOptions(this.name, options, { tensors: isTaggedFetches, logGlobalStep: is.boolean, ...LOGGING_RULES });
    checkLoggingSchedule(this.name, options);
    const { tensors, functions, logGlobalStep, everyNIter: steps, everyNSecs: secs } = options;
    if (!(tensors ?? functions ?? logGlobalStep)) {
      throw new InvalidArgumentError(`${this.name} has nothing to log. Give it "tensors" or "functions".`);
    }
    this.settings = this.#options = options;
    this.#trigger = (steps ?? secs) === undefined ? undefined : new Trigger({ steps, secs });
    this.outlets = outletsOf(options);
  }

  begin(): void {
    this.#startAfresh();
  }

  afterCreateSession(session: Session): void {
    const tagged = resolveTags(this.#options.tensors ?? [], session);
    const fetches = tagged.map(([, fetch]) => fetch);
    this.#tags = tagged.map(([tag]) => tag);
    this.#request = { fetches };
    this.#final = this.#options.atEnd ? new FinalValues(fetches, session) : undefined;
    const restored = this.#restoredFinal;
    if (restored) this.#final?.restoreState(this.#tags.map((tag) => restored.values[restored.tags.indexOf(tag)]));
    this.#trigger?.restart(this.#trigger.lastStep, session.clock);
  }

  beforeRun(context: RunContext): RunArgs | undefined {
    this.#isDue = this.#trigger?.isDue(this.#runs) ?? false;
    return this.#isDue ? this.#request : this.#final?.requestBeside(context.originalArgs);
  }

  afterRun(context: RunContext, { results }: { readonly results: Values | undefined }): void {
    if (results) this.#final?.remember(results);
    if (this.#isDue) {
      this.#trigger!.restart(this.#runs);
      this.#log(context.session, results!);
    }
    this.#runs++;
  }

  async end(session: Session): Promise<void> {
    if (this.#final) this.#log(session, await this.#final.read());
    this.#startAfresh();
  }

  saveState(): State {
    const final = this.#final && { tags: this.#tags, values: this.#final.saveState() };
    return { runs: this.#runs, timer: this.#trigger && { lastStep: this.#trigger.lastStep }, final };
  }

  restoreState(state: unknown): void {
    const { runs, timer, final } = parseState(this.name, STATE, state);
    this.#restoredFinal = final;
    this.#runs = runs;
    this.#trigger?.restart(timer?.lastStep);
  }

  #startAfresh(): void {
    this.#runs = 0;
    this.#final = this.#restoredFinal = undefined;
    this.#trigger?.restart(undefined);
  }

  #log({ globalStep, writer }: Session, values: Values): void {
    const { skipAfterStep = Infinity, formatter = defaultFormatter } = this.#options;
    if (globalStep >= skipAfterStep) return;
    const entries = [...this.#tensorEntries(globalStep, values), ...this.#functionEntries()];
    if (entries.length === 0) return;
    log.info(entries.map(([tag, value]) => formatter(tag, value)).join(', '));
    const numbers = numbersAmong(entries);
    // deepr sends the step to its servers as a value. In the run's own sinks it is already the axis.
    const { [GLOBAL_STEP]: _step, ...curves } = numbers;
    reportScalars(writer, this.#options, globalStep, numbers, curves);
  }

  #tensorEntries(globalStep: number, values: Values): Entry[] {
    const entries = this.#tags.flatMap((tag, index): Entry[] =>
      values[index] === undefined ? [] : [[tag, values[index]]],
    );
    if (!this.#options.logGlobalStep) return entries;
    return sortedEntries({ ...Object.fromEntries(entries), [GLOBAL_STEP]: globalStep });
  }

  #functionEntries(): Entry[] {
    return sortedEntries(this.#options.functions ?? {}).map(([tag, source]) => {
      const value = typeof source === 'function' ? source() : source.read();
      checkArgument(`${this.name}: what the function "${tag}" returns`, value, isLoggable);
      return [tag, value];
    });
  }
}
