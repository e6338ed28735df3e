// How the hooks that handle a divergence report it: in the log or as an error, and as an event in the run's sinks.
import type { Diagnosis } from '../../runtime/diagnosis.js';
import { NanLossError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import type { Writer } from '../../sinks/writer.js';

export const NOTHING_CHANGED = 'No variable was changed by this step.';

type EventWriter = Required<Pick<Writer, 'event'>>;

/** Warns of a divergence that does not end the call with an error. `outcome` says what happens next. */
export function warnOfDivergence(
  writer: EventWriter,
  diagnosis: Diagnosis,
  { action, outcome, atStep = diagnosis.step }: { action: string; outcome: string; atStep?: number },
): void {
  const { batch: _batch, message: cause, ...details } = diagnosis;
  const message = `${cause}\n  ${outcome}`;
  log.warn(message);
  writer.event(atStep, {
    kind: 'divergence',
    name: details.layer,
    message,
    level: 'warning',
    details: { ...details, action },
  });
}

/** The error that ends the call. A saver adds the last checkpoint to its message. */
export function divergenceError(writer: EventWriter, diagnosis: Diagnosis, outcome = NOTHING_CHANGED): NanLossError {
  const { batch: _batch, message: cause, ...details } = diagnosis;
  const message = `${cause}\n  ${outcome}`;
  writer.event(details.step, { kind: 'divergence', name: details.layer, message, level: 'error', details });
  return new NanLossError(message, { diagnosis });
}
