// The values to log when a run ends. By then the input may have run out, so those that need it are kept along the way.
import * as v from 'valibot';
import { InvalidArgumentError, OutOfRangeError } from '../../runtime/errors.js';
import { anyNumber } from '../../runtime/saved-state.js';
import { type TensorData, Value } from '../../runtime/value.js';
import type { Fetches } from '../../session/fetch.js';
import type { RunArgs, Session } from '../../session/hook.js';
import type { LoggedValue } from './format-value.js';

/** One value for each fetch, or `undefined` where none is available. */
export type Values = readonly (LoggedValue | undefined)[];

const SAVED_TENSOR = v.object({
  shape: v.pipe(v.array(v.number()), v.readonly()),
  dtype: v.picklist(['float32', 'int32', 'bool']),
  data: v.custom<TensorData>(ArrayBuffer.isView),
});

/** The latest values as a checkpoint holds them. */
export const SAVED_VALUES = v.array(v.optional(v.union([anyNumber, v.boolean(), v.string(), SAVED_TENSOR])));
type SavedValues = v.InferOutput<typeof SAVED_VALUES>;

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

  /** Requests the fetches that need input, if the caller's run reads all of that input anyway. */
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

  /** They are saved because a run that resumes at the end of its input takes no step that could compute them. */
  saveState(): SavedValues {
    return this.#latest.map((value) => (typeof value === 'object' ? { ...value } : value));
  }

  restoreState(saved: SavedValues): void {
    this.remember(
      saved.map((each) => (typeof each === 'object' ? new Value(each.shape, each.dtype, each.data) : each)),
    );
  }

  /** The current values. A fetch whose batch or feed is no longer available keeps its latest value. */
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
