import { InvalidArgumentError, OutOfRangeError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkAtMostOne, checkOptions, is, type Rules, rule } from '../runtime/options.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Fetches } from '../session/fetch.js';
import type { Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { declareOutlets, HookOutlets } from '../sinks/hook-outlets.js';
import { asNumber, defaultFormatter, type LoggedValue } from './format-value.js';
import { REPORT_RULES, type ReportOptions } from './report-options.js';
import { SecondOrStepTimer, type TimerState } from './second-or-step-timer.js';
import { isTaggedFetches, resolveTags, sortedEntries, type TaggedFetches } from './tagged-fetches.js';

/** A number that does not come from the graph, such as the memory in use. */
export type LoggedFunction = (() => number) | { read(): number };

/** What {@link LoggingTensorHook} and its factory share. Give a period, `atEnd`, or both. */
export interface LoggingOptions extends ReportOptions {
  /** Logged after the tensors, in the order of their names. */
  readonly functions?: Readonly<Record<string, LoggedFunction>> | undefined;
  /** Counts runs, not global steps. The first run is logged. */
  readonly everyNIter?: number | undefined;
  readonly everyNSecs?: number | undefined;
  readonly atEnd?: boolean | undefined;
  /** Makes one entry of the line. */
  formatter?(tag: string, value: LoggedValue): string;
}

/** What to log, and when. */
export interface LoggingTensorHookOptions extends LoggingOptions {
  readonly tensors?: TaggedFetches | undefined;
  /** Adds `global_step`, the steps completed. Fetched as a tensor, it is the value from before the run. */
  readonly logGlobalStep?: boolean | undefined;
}

const isLoggedFunction = (value: unknown): boolean =>
  is.function.accepts(value) || is.function.accepts((value as { read?: unknown } | null)?.read);

export const LOGGING_RULES: Rules<LoggingOptions> = {
  functions: rule(
    'an object with a function, or something with read(), under each name',
    (value) => is.object.accepts(value) && Object.values(value as object).every(isLoggedFunction),
  ),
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

type State = { readonly runs: number; readonly timer: TimerState | undefined };
type Values = readonly (LoggedValue | undefined)[];

/** Logs tensors, variables and other numbers on one line, `loss = 0.5000000, step = 1`, and writes the scalars. */
export class LoggingTensorHook implements Hook {
  readonly name = 'LoggingTensorHook';
  readonly #options: LoggingTensorHookOptions;
  readonly #timer: SecondOrStepTimer | undefined;
  readonly #outlets: HookOutlets;
  #tags: readonly string[] = [];
  #whenDue: { readonly fetches: readonly Fetches[] } = { fetches: [] };
  /** With `atEnd`, what cannot be computed once the input has ended is fetched on every run. */
  #whenNotDue: RunArgs | undefined;
  #latest: Values = [];
  #runs = 0;
  #isDue = false;

  constructor(options: LoggingTensorHookOptions) {
    checkOptions(this.name, options, { tensors: isTaggedFetches, logGlobalStep: is.boolean, ...LOGGING_RULES });
    checkLoggingSchedule(this.name, options);
    const { tensors, functions, logGlobalStep, everyNIter: everySteps, everyNSecs: everySecs } = options;
    if (!(tensors ?? functions ?? logGlobalStep)) {
      throw new InvalidArgumentError(`${this.name} has nothing to log. Give it "tensors" or "functions".`);
    }
    this.#options = options;
    this.#timer =
      (everySteps ?? everySecs) === undefined ? undefined : new SecondOrStepTimer({ everySteps, everySecs });
    this.#outlets = new HookOutlets(this.name, options);
    declareOutlets(this, this.name, options);
  }

  begin(): void {
    this.#startAfresh();
  }

  afterCreateSession(session: Session): void {
    const tagged = resolveTags(this.#options.tensors ?? [], session);
    const fetches = tagged.map(([, fetch]) => fetch);
    const isVariable = (fetch: Fetches): boolean =>
      session.variables.some(({ name }) => name === session.nameOf(fetch));
    this.#tags = tagged.map(([tag]) => tag);
    this.#whenDue = { fetches };
    if (this.#options.atEnd)
      this.#whenNotDue = { fetches: fetches.map((each) => (isVariable(each) ? undefined : each)) };
    this.#timer?.useClock(session.clock);
    this.#outlets.open(session);
  }

  beforeRun(): RunArgs | undefined {
    this.#isDue = this.#timer?.shouldTriggerForStep(this.#runs) ?? false;
    return this.#isDue ? this.#whenDue : this.#whenNotDue;
  }

  afterRun(context: RunContext, { results }: { readonly results: Values | undefined }): void {
    if (results) this.#latest = results;
    if (this.#isDue) {
      this.#timer!.updateLastTriggeredStep(this.#runs);
      this.#log(context.globalStep, this.#latest);
    }
    this.#runs++;
  }

  async end(session: Session): Promise<void> {
    if (this.#options.atEnd) this.#log(session.globalStep, await this.#finalValues(session));
    this.#startAfresh();
  }

  saveState(): State {
    return { runs: this.#runs, timer: this.#timer?.saveState() };
  }

  restoreState({ runs, timer }: State): void {
    this.#runs = runs;
    if (timer) this.#timer?.restoreState(timer);
  }

  close(error?: unknown): Promise<void> {
    return this.#outlets.close(error);
  }

  #startAfresh(): void {
    this.#runs = 0;
    this.#latest = [];
    this.#timer?.reset();
  }

  /** Each value as it is now, or from the last run if it needs a batch or a feed that there no longer is. */
  async #finalValues(session: Session): Promise<Values> {
    const values = [];
    for (const [index, fetch] of this.#whenDue.fetches.entries()) {
      const value = await session.peek(fetch).catch((error: unknown) => {
        if (lacksInput(error)) return this.#latest[index];
        throw error;
      });
      values.push(value as LoggedValue | undefined);
    }
    return values;
  }

  #log(globalStep: number, values: Values): void {
    const { logGlobalStep, functions = {}, skipAfterStep = Infinity, formatter = defaultFormatter } = this.#options;
    if (globalStep >= skipAfterStep) return;
    let entries = this.#tags.flatMap((tag, index): [string, LoggedValue][] =>
      values[index] === undefined ? [] : [[tag, values[index]]],
    );
    if (logGlobalStep) entries = sortedEntries({ ...Object.fromEntries(entries), [GLOBAL_STEP]: globalStep });
    for (const [tag, source] of sortedEntries(functions)) {
      entries.push([tag, typeof source === 'function' ? source() : source.read()]);
    }
    if (entries.length === 0) return;
    log.info(entries.map(([tag, value]) => formatter(tag, value)).join(', '));
    const numbers: Record<string, number> = Object.fromEntries(
      entries.map(([tag, value]) => [tag, asNumber(value)]).filter(([, number]) => number !== undefined),
    );
    // deepr sends the step to its servers as a value. In the run's own sinks it is already the axis.
    const { [GLOBAL_STEP]: _step, ...curves } = numbers;
    this.#outlets.scalars(globalStep, numbers, curves);
  }
}

const lacksInput = (error: unknown): boolean =>
  error instanceof OutOfRangeError || error instanceof InvalidArgumentError;
