// The writer that hooks are handed, for training or for one evaluation. It checks what they log, so that no sink has to.
import { is, type Rule, rule } from '../runtime/options.js';
import { filterValues, mapValues } from '../runtime/records.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { describeValue } from '../runtime/wording.js';
import type { RunSinks } from './run-sinks.js';
import { evaluationLabel, type LoggedEvaluation, type Outlet, retag, type Sink } from './sink.js';
import { warnOncePerSubject } from './warnings.js';
import type { ParamValue, Scalars, Writer } from './writer.js';

interface Points {
  readonly step: number;
  readonly values: Scalars;
  /** The servers that have had them already. */
  readonly except: readonly Outlet[];
}

const isSample = rule('a fetched Value or a flat list of numbers', (values) => {
  return values instanceof Value || ArrayBuffer.isView(values) || is.listOf(is.anyNumber).accepts(values);
});

export class RunWriter implements Writer {
  readonly sinks: RunSinks;
  /** Absent for training. */
  readonly #evaluationName: string | undefined;
  readonly #warn = warnOncePerSubject();
  /** A hook may log running totals all through an evaluation. Only the last of them belongs on its curve. */
  #held: Points | undefined;

  constructor(sinks: RunSinks, evaluationName?: string) {
    this.sinks = sinks;
    this.#evaluationName = evaluationName;
  }

  // Arrow functions, so that a hook may take them out of the writer.
  readonly scalars: Writer['scalars'] = (step, values) => this.scalarsExcept([], step, values);

  readonly histogram: Writer['histogram'] = (step, tag, given) => {
    if (!this.#isStep(step) || !this.#accepts(`The histogram "${tag}"`, given, isSample)) return;
    // A sink that is still opening gets it later, when the caller may have reused its list.
    const values = given instanceof Value ? given : structuredClone(given);
    this.sinks.broadcast((sink) => this.#partOf(sink).histogram?.(step, tag, values));
  };

  readonly text: Writer['text'] = (step, tag, text) => {
    if (this.#isStep(step)) this.sinks.broadcast((sink) => this.#partOf(sink).text?.(step, tag, String(text)));
  };

  readonly params: Writer['params'] = (values) => {
    if (!this.#accepts('A set of parameters', values, is.object)) return;
    const given = filterValues(values, (value) => value !== undefined);
    this.sinks.broadcast((sink) => this.#partOf(sink).params?.(mapValues(given, toParamValue)));
  };

  /** `scalars`, passing over the sinks of some servers. */
  scalarsExcept(except: readonly Outlet[], step: number, given: Scalars): void {
    if (!this.#isStep(step) || !this.#accepts('A set of scalars', given, is.object)) return;
    const points = { step, values: this.#numbersAmong(given), except };
    if (this.#evaluationName === undefined) this.#send(points);
    else this.#hold(points);
  }

  /** Logs the evaluation's result, in place of the running totals of the same names. */
  result({ name, globalStep, metrics: given, directions }: LoggedEvaluation): void {
    const metrics = filterValues(this.#numbersAmong(given), (_value, tag) => tag !== GLOBAL_STEP);
    if (this.#held?.step === globalStep) {
      const values = filterValues(this.#held.values, (_value, tag) => !Object.hasOwn(metrics, tag));
      this.#held = { ...this.#held, values };
    }
    this.release();
    this.sinks.broadcast((sink) =>
      sink.evaluation
        ? sink.evaluation({ name, globalStep, metrics, directions })
        : this.#partOf(sink).scalars?.(globalStep, metrics),
    );
  }

  /** Sends what is held back. */
  release(): void {
    if (this.#held) this.#send(this.#held);
    this.#held = undefined;
  }

  #hold(points: Points): void {
    const held = this.#held;
    if (held?.step !== points.step || held.except.join() !== points.except.join()) this.release();
    this.#held = { ...points, values: { ...this.#held?.values, ...points.values } };
  }

  #send({ step, values, except }: Points): void {
    if (Object.keys(values).length === 0) return;
    this.sinks.broadcast((sink) => {
      const hasThem = sink.outlet !== undefined && except.includes(sink.outlet);
      return hasThem ? undefined : this.#partOf(sink).scalars?.(step, values);
    });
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

  /** A slip in what is logged is no reason to end a run, so it gets a warning. */
  #accepts(subject: string, value: unknown, { expected, accepts }: Rule): boolean {
    if (accepts(value)) return true;
    this.#warn(subject, `${subject} must be ${expected}, but got ${describeValue(value)}. It is not logged.`);
    return false;
  }
}

function withPrefix(prefix: string, sink: Sink): Writer {
  const prefixed = (tag: string): string => prefix + tag;
  return {
    scalars: (step, values) => sink.scalars?.(step, retag(values, prefixed)),
    histogram: (step, tag, values) => sink.histogram?.(step, prefixed(tag), values),
    text: (step, tag, text) => sink.text?.(step, prefixed(tag), text),
    params: (values) => sink.params?.(retag(values, prefixed)),
  };
}

/** Settings often hold lists, such as layer sizes. Those become JSON. */
function toParamValue(value: unknown): ParamValue {
  if (typeof value === 'boolean' || (typeof value === 'number' && Number.isFinite(value))) return value;
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}
