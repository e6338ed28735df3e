// The values to log when a run ends. By then the input may have run out, so those that need it are kept along the way.
import { InvalidArgumentError, OutOfRangeError } from '../../runtime/errors.js';
import { Value } from '../../runtime/value.js';
import type { Fetches } from '../../session/fetch.js';
import type { RunArgs, Session } from '../../session/hook.js';
import type { LoggedValue } from './format-value.js';

/** One for each fetch. `undefined` where there is none to be had. */
export type Values = readonly (LoggedValue | undefined)[];

/** The latest values as a checkpoint holds them. */
export type SavedValues = readonly (
  | Exclude<LoggedValue, Value>
  | Pick<Value, 'shape' | 'dtype' | 'data'>
  | undefined
)[];

export class FinalValues {
  readonly #fetches: readonly Fetches[];
  readonly #session: Session;
  readonly #inputs: readonly (readonly string[])[];
  readonly #latest: (LoggedValue | undefined)[] = [];
  #beside: { readonly callerFetches: Fetches; readonly request: RunArgs | undefined } | undefined;

  constructor(fetches: readonly Fetches[], session: Session) {
    this.#fetches = fetches;
    this.#session = session;
    this.#inputs = fetches.map((fetch) => session.inputsOf(fetch));
  }

  /** The fetches that need input, and no input that the caller's run does not take anyway. */
  requestBeside({ fetches: callerFetches }: RunArgs): RunArgs | undefined {
    if (!this.#beside || this.#beside.callerFetches !== callerFetches) {
      const taken = this.#session.inputsOf(callerFetches);
      const fetches = this.#inputs.map((needed, index) =>
        needed.length > 0 && needed.every((name) => taken.includes(name)) ? this.#fetches[index] : undefined,
      );
      this.#beside = { callerFetches, request: fetches.some(Boolean) ? { fetches } : undefined };
    }
    return this.#beside.request;
  }

  remember(values: Values): void {
    for (let index = 0; index < values.length; index++) this.#latest[index] = values[index] ?? this.#latest[index];
  }

  /** A run that is resumed at the end of its input takes no step in which to get them again. */
  saveState(): SavedValues {
    return this.#latest.map((value) => (typeof value === 'object' ? { ...value } : value));
  }

  restoreState(saved: SavedValues): void {
    this.remember(
      saved.map((each) => (typeof each === 'object' ? new Value(each.shape, each.dtype, each.data) : each)),
    );
  }

  /** Each value as it is now or, if it needs a batch or a feed that there no longer is, as it last was. */
  async read(): Promise<Values> {
    const values = [...this.#latest];
    for (const [index, fetch] of this.#fetches.entries()) {
      try {
        values[index] = (await this.#session.peek(fetch)) as LoggedValue;
      } catch (error) {
        if (!(error instanceof OutOfRangeError || error instanceof InvalidArgumentError)) throw error;
      }
    }
    return values;
  }
}
