// Something that happened at one step of a run, such as a warning, a diagnosis or a command.
import { is, type Rule, rule } from '../runtime/options.js';

const LONGEST_EVENT = 2 ** 20;

export const EVENT_LEVELS = ['info', 'warning', 'error'] as const;

/** What `writer.event` takes. The dashboard lists it and marks it on the charts. */
export interface RunEvent {
  /** What sort of event it is, such as `'deadUnits'`, `'divergence'` or a word of your own. */
  readonly kind: string;
  readonly message: string;
  /** The layer, variable or other thing that it is about. */
  readonly name?: string | undefined;
  /** The severity. The default is `'info'`. */
  readonly level?: (typeof EVENT_LEVELS)[number] | undefined;
  /** Plain data for programs. The run log spells a number that is not finite as a string, such as `'NaN'`. */
  readonly details?: Readonly<Record<string, unknown>> | undefined;
}

/** An event as the run log has it. */
export interface LoggedEvent extends RunEvent {
  readonly globalStep: number;
}

export const isEvent: Rule = rule(
  'an object with the strings "kind" and "message", and perhaps "name", "level" and "details", all plain data of at most 1 MB',
  (value) => {
    const { kind, message, name = '', level = 'info', details = {} } = (value ?? {}) as RunEvent;
    const hasForm = [kind, message, name].every(is.string.accepts) && is.object.accepts(details);
    try {
      return hasForm && EVENT_LEVELS.includes(level) && JSON.stringify(structuredClone(value)).length <= LONGEST_EVENT;
    } catch {
      return false;
    }
  },
);

interface EventReceiver {
  event?(step: number, event: RunEvent): unknown;
  text?(step: number, tag: string, text: string): unknown;
}

/** Logs an event to a sink, as a text if the sink takes no events. */
export function sendEvent(target: EventReceiver, step: number, event: RunEvent): unknown {
  if (target.event) return target.event(step, event);
  return target.text?.(step, ['events', event.kind, event.name].filter(Boolean).join('/'), event.message);
}
