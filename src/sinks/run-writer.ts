// The writer that hooks get, for training or for one evaluation. It validates what they log, so that no sink has to.
import { checkArgument, is, type Rule, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { filterValues, mapValues } from '../runtime/records.js';
import { formatType, Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { describeValue } from '../runtime/wording.js';
import { isEvent, sendEvent } from './event.js';
import { isImage } from './images.js';
import { evaluationLabel, isOutlet, type LoggedEvaluation, retag, type Sink } from './sink.js';
import { warnOncePerSubject } from './warnings.js';
import type { Outlet, ParamValue, Scalars, SessionWriter, Writer } from './writer.js';

/** The sinks that a writer reaches. */
export interface Audience {
  /** Calls `action` with each sink. A sink's error does not reach the caller. */
  broadcast(action: (sink: Sink) => MaybePromise<unknown>): void;
  /** The run's writer for one server alone. */
  writerTo(outlet: Outlet): SessionWriter;
}

const isSample = rule('a fetched Value or a flat list of numbers', (values) => {
  return values instanceof Value || ArrayBuffer.isView(values) || is.listOf(is.anyNumber).accepts(values);
});

export class RunWriter implements SessionWriter {
  readonly #audience: Audience;
  /** Absent for training. */
  readonly #evaluationName: string | undefined;
  readonly #warn = warnOncePerSubject();
  /** The writers that `except` has made, by their list of servers. */
  readonly #narrower = new Map<string, RunWriter>();
  /** A hook may log running totals all through an evaluation. Only the last of them belongs on its curve. */
  #held: { readonly step: number; readonly values: Scalars } | undefined;

  constructor(audience: Audience, evaluationName?: string) {
    this.#audience = audience;
    this.#evaluationName = evaluationName;
  }

  // These are arrow functions, so that a hook may destructure the writer.
  readonly scalars: SessionWriter['scalars'] = (step, given) => {
    if (!this.#isStep(step) || !this.#accepts('A set of scalars', given, is.object)) return;
    const values = this.#numbersAmong(given);
    if (this.#held?.step !== step) this.#sendHeld();
    this.#held = { step, values: { ...this.#held?.values, ...values } };
    if (this.#evaluationName === undefined) this.#sendHeld();
  };

  readonly histogram: SessionWriter['histogram'] = (step, tag, given) => {
    if (!this.#isStep(step) || !this.#accepts(`The histogram "${tag}"`, given, isSample)) return;
    // A sink that is still opening gets it later, when the caller may have reused its list.
    const values = given instanceof Value ? given : structuredClone(given);
    this.#send((part) => part.histogram?.(step, tag, values));
  };

  readonly text: SessionWriter['text'] = (step, tag, text) => {
    if (this.#isStep(step)) this.#send((part) => part.text?.(step, tag, String(text)));
  };

  readonly image: SessionWriter['image'] = (step, tag, given) => {
    if (!this.#isStep(step) || !this.#accepts(`The image "${tag}"`, given, isImage)) return;
    const pixels =
      given instanceof Value ? given : { shape: [...given.shape], dtype: given.dtype, data: given.data.slice() };
    this.#send((part) => part.image?.(step, tag, pixels));
  };

  readonly event: SessionWriter['event'] = (step, given) => {
    if (!this.#isStep(step) || !this.#accepts('An event', given, isEvent)) return;
    const event = structuredClone(given);
    this.#send((part) => sendEvent(part, step, event));
  };

  readonly params: SessionWriter['params'] = (values) => {
    if (!this.#accepts('A set of parameters', values, is.object)) return;
    const given = filterValues(values, (value) => value !== undefined);
    this.#send((part) => part.params?.(mapValues(given, toParamValue)));
  };

  readonly to: SessionWriter['to'] = (outlet) => {
    checkArgument('writer.to: the server', outlet, isOutlet);
    return this.#audience.writerTo(outlet);
  };

  readonly except: SessionWriter['except'] = (...outlets) => {
    checkArgument('writer.except: the servers', outlets, is.listOf(isOutlet));
    if (outlets.length === 0) return this;
    const isLeftOut = ({ outlet }: Sink): boolean => outlet !== undefined && outlets.includes(outlet);
    const audience: Audience = {
      broadcast: (action) => this.#audience.broadcast((sink) => (isLeftOut(sink) ? undefined : action(sink))),
      writerTo: this.to,
    };
    const writer = this.#narrower.get(outlets.join()) ?? new RunWriter(audience, this.#evaluationName);
    this.#narrower.set(outlets.join(), writer);
    return writer;
  };

  /** Logs the evaluation's result, in place of the running totals of the same names. */
  result({ name, globalStep, metrics: given, directions, isOnDemand }: LoggedEvaluation): void {
    const metrics = filterValues(this.#numbersAmong(given), (_value, tag) => tag !== GLOBAL_STEP);
    this.release((step, tag) => step === globalStep && Object.hasOwn(metrics, tag));
    this.#audience.broadcast((sink) =>
      sink.evaluation
        ? sink.evaluation({ name, globalStep, metrics, directions, ...(isOnDemand && { isOnDemand }) })
        : this.#partOf(sink).scalars?.(globalStep, metrics),
    );
  }

  /** Sends the running totals that are held back, other than those that a result replaces. */
  release(isReplaced: (step: number, tag: string) => boolean = () => false): void {
    if (this.#held) {
      const { step, values } = this.#held;
      this.#held = { step, values: filterValues(values, (_value, tag) => !isReplaced(step, tag)) };
    }
    this.#sendHeld();
    for (const writer of this.#narrower.values()) writer.release(isReplaced);
  }

  #sendHeld(): void {
    const held = this.#held;
    this.#held = undefined;
    if (held && Object.keys(held.values).length > 0) this.#send((part) => part.scalars?.(held.step, held.values));
  }

  #send(action: (part: Partial<Writer>) => MaybePromise<unknown>): void {
    this.#audience.broadcast((sink) => action(this.#partOf(sink)));
  }

  /** Where `sink` takes this writer's values. */
  #partOf(sink: Sink): Partial<Writer> {
    const name = this.#evaluationName;
    if (name === undefined) return sink;
    return sink.evaluationWriter?.(name) ?? withPrefix(`${evaluationLabel(name)}/`, sink);
  }

  #isStep(step: number): boolean {
    return this.#accepts('A step', step, is.integer);
  }

  /** A copy of the entries that are numbers, so that the caller may reuse its object. */
  #numbersAmong(values: Scalars): Scalars {
    return filterValues(values, (value, tag) => this.#accepts(`The scalar "${tag}"`, value, is.anyNumber));
  }

  /** A mistake in what is logged should not end a run, so it only causes a warning. */
  #accepts(subject: string, value: unknown, { expected, accepts }: Rule): boolean {
    if (accepts(value)) return true;
    const given = value instanceof Value ? formatType(value) : describeValue(value);
    this.#warn(subject, `${subject} must be ${expected}, but got ${given}. It is not logged.`);
    return false;
  }
}

/** Passes on the writer methods of `target`, and nothing else of it, with `prefix` before every tag. */
export function withPrefix(prefix: string, target: Partial<Writer>): Required<Writer> {
  const prefixed = (tag: string): string => prefix + tag;
  return {
    scalars: (step, values) => target.scalars?.(step, retag(values, prefixed)),
    histogram: (step, tag, values) => target.histogram?.(step, prefixed(tag), values),
    text: (step, tag, text) => target.text?.(step, prefixed(tag), text),
    image: (step, tag, pixels) => target.image?.(step, prefixed(tag), pixels),
    event: (step, event) => sendEvent(target, step, event),
    params: (values) => target.params?.(retag(values, prefixed)),
  };
}

/** Settings often hold lists, such as layer sizes. Those become JSON. */
function toParamValue(value: unknown): ParamValue {
  if (typeof value === 'boolean' || (typeof value === 'number' && Number.isFinite(value))) return value;
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}
