// Compares a result with a recording, with float32's tolerance and the listed departures.
import type { Case, Departure } from './harness.js';

const isClose = (actual, expected) => Math.abs(actual - expected) <= 1e-5 + 1e-4 * Math.abs(expected);

/** `actual`, with each number that is close enough replaced by the expected one, so that a diff shows only faults. */
export function snapTo(actual, expected) {
  if (typeof actual === 'number') return typeof expected === 'number' && isClose(actual, expected) ? expected : actual;
  if (Array.isArray(actual)) return actual.map((item, index) => snapTo(item, expected?.[index]));
  if (typeof actual !== 'object' || actual === null) return actual;
  return Object.fromEntries(Object.entries(actual).map(([key, value]) => [key, snapTo(value, expected?.[key])]));
}

/** What we expect of a case: the recording, except for the keys that a departure replaces. */
export function expectationOf(recorded: Case, departures: Departure[] = []) {
  const expected = structuredClone(recorded.expect);
  for (const { expect } of departures.filter((departure) => departure.case === recorded.name)) {
    Object.assign(expected, typeof expect === 'function' ? expect(expected, recorded) : expect);
  }
  return expected;
}

export function applyRules(result, given: Case['given'], departures: Departure[] = []) {
  return departures.reduce((ruled, { rule }) => (rule ? rule(ruled, given) : ruled), structuredClone(result));
}
