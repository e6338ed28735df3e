// Applies a last, partial window of accumulated gradients as a call ends. A later call resumes from the state before
// it, and fills the window.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { ACCUMULATED_STEPS, FLUSH } from '../runtime/variables.js';
import type { Hook, Session } from '../session/hook.js';
import { sessionStateOf } from '../session/saved-session.js';
import type { StepGraph } from '../session/step-graph.js';

function openWindows(session: Session): string[] {
  const counters = session.variables.filter(
    ({ name, role }) => role === 'optimizer' && name.endsWith(ACCUMULATED_STEPS),
  );
  return counters.flatMap(({ name }) =>
    session.getVariable(name) === 0 ? [] : name.replace(ACCUMULATED_STEPS, FLUSH),
  );
}

/** Calling it again has no effect. */
export async function flushGradients(session: Session): Promise<void> {
  for (const flush of openWindows(session)) await session.peek(flush);
}

/** A hook that flushes before the last evaluation and export, if the graph accumulates. List it first. */
export function flushHooksFor({ first }: StepGraph): Hook[] {
  if (![...first.named.keys()].some((name) => name.endsWith(FLUSH))) return [];
  const betweenRuns: Hook['betweenRuns'] = ({ stopRequested, session, wrapUp }) =>
    stopRequested && openWindows(session).length > 0 && wrapUp(() => flushGradients(session));
  return [{ name: 'FlushGradients', betweenRuns, end: flushGradients }];
}

/** Whether the call that wrote the checkpoint flushed as it ended. */
export function wasFlushed(checkpoint: Checkpoint): boolean {
  const overwritten = Object.keys(sessionStateOf(checkpoint).beforeEnd?.variables ?? {});
  return overwritten.some((name) => name.endsWith(ACCUMULATED_STEPS));
}
