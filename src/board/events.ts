// Extracts from a run's events its findings, its diagnosis, and the commands that are in force.
import * as v from 'valibot';
import { formatCount } from '../runtime/wording.js';
import type { LoggedEvent } from '../sinks/event.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import type { Vitals } from '../sinks/sink.js';
import { COMMAND_EVENT } from '../steering/command.js';
import type { Diagnosis, EventSummary } from './page/api.js';

const DIVERGENCE_EVENT = 'divergence';
/** A message is repeated in lists and on markers, where a longer one would only add weight. */
const LONGEST_MESSAGE = 1000;

export function summarizeEvent({ globalStep, kind, name, level = 'info', message }: LoggedEvent): EventSummary {
  return { step: globalStep, kind, name, level, message: message.slice(0, LONGEST_MESSAGE) };
}

/** The warnings about a layer or a variable. */
export function findingsOf({ events }: RunHistory): LoggedEvent[] {
  return events.filter(({ kind, name, level }) => level === 'warning' && name && kind !== DIVERGENCE_EVENT);
}

const commandsAmong = (events: readonly LoggedEvent[]): NonNullable<LoggedEvent['details']>[] =>
  events.flatMap(({ kind, details }) => (kind === COMMAND_EVENT && details ? [details] : []));

/** A hold ends with its process, so only the commands since the latest start count. */
export function isHeld({ eventsSinceStart }: RunHistory): boolean {
  const isDecisive = ({ action }: { action?: unknown }): boolean => ['hold', 'continue', 'stop'].includes(`${action}`);
  return commandsAmong(eventsSinceStart).findLast(isDecisive)?.action === 'hold';
}

/** The reports of speed and time, except those whose period includes a hold, which would count as a very slow step. */
export function vitalsWithoutHolds({ vitals, events }: RunHistory): Vitals[] {
  const holds = events.filter(({ kind, details }) => kind === COMMAND_EVENT && details?.action === 'hold');
  return vitals.filter(({ globalStep: end }, index) => {
    const start = vitals[index - 1]?.globalStep ?? 0;
    return !holds.some(({ globalStep }) => start <= globalStep && globalStep <= end);
  });
}

export function watchedNames({ events }: RunHistory): string[] {
  const names = new Set<string>();
  for (const { action, value } of commandsAmong(events)) {
    if (action === 'watch') names.add(`${value}`);
    if (action === 'unwatch') names.delete(`${value}`);
  }
  return [...names];
}

/** Any hook may log an event of this kind, so each part is shown only if it has the expected form. */
const lenient = <Schema extends v.GenericSchema>(schema: Schema) => v.fallback(v.optional(schema), undefined);
const detailsSchema = v.object({
  step: lenient(v.number()),
  phase: lenient(v.string()),
  op: lenient(v.string()),
  layer: lenient(v.string()),
  source: lenient(v.object({ file: v.string(), line: v.number() })),
});

/**
 * Why the run diverged, unless it recovered by skipping or rewinding. A run that logged no diagnosis has only its
 * error's message.
 */
export function diagnosisOf({ events, outcome, globalStep }: RunHistory): Diagnosis | undefined {
  const event = events.findLast(
    ({ kind, details }) => kind === DIVERGENCE_EVENT && details?.action !== 'skip' && details?.action !== 'rewind',
  );
  if (!event) {
    if (!outcome || !/\bdiverged\b/.test(outcome.message)) return undefined;
    return { step: globalStep, message: outcome.message, facts: [] };
  }
  const { step, phase, op, layer, source } = v.parse(detailsSchema, event.details ?? {});
  const facts: [string, string | undefined][] = [
    ['Step', formatCount(step ?? event.globalStep)],
    [phase === 'input' ? 'Input' : 'Op', op],
    ['Phase', phase],
    ['Layer', layer],
    ['Source', source && `${source.file.split(/[\\/]/).slice(-2).join('/')}:${source.line}`],
  ];
  return {
    step: step ?? event.globalStep,
    message: event.message,
    facts: facts.flatMap(([label, text]) => (text ? [[label, text] as const] : [])),
  };
}
