// The base of the hooks that describe a session's start. They write one point, however often the call is resumed.
import * as v from 'valibot';
import { parseState } from '../../runtime/saved-state.js';
import type { Hook, Session } from '../../session/hook.js';
import type { Outlet } from '../../sinks/writer.js';
import { outletsOf, reportScalars } from './report-options.js';

export abstract class StartReportHook implements Hook {
  readonly outlets: readonly Outlet[];
  #writtenAtStep: number | undefined;

  constructor(
    readonly name: string,
    readonly settings: { readonly useMlflow?: boolean | undefined },
  ) {
    this.outlets = outletsOf(settings);
  }

  /** @internal Logs the hook's lines, and returns the numbers for the sinks. */
  protected abstract report(session: Session): Record<string, number>;

  begin(): void {
    this.#writtenAtStep = undefined;
  }

  afterCreateSession(session: Session): void {
    const values = this.report(session);
    const { globalStep, restoredFrom } = session;
    if (this.#writtenAtStep === undefined || restoredFrom?.finished !== false) this.#writtenAtStep = globalStep;
    // A call's first checkpoint comes before its sinks open, so a resume from there writes the point again.
    if (globalStep === this.#writtenAtStep) reportScalars(session.writer, this.settings, globalStep, values);
  }

  saveState(): number | undefined {
    return this.#writtenAtStep;
  }

  restoreState(state: unknown): void {
    this.#writtenAtStep = parseState(this.name, v.optional(v.number()), state);
  }
}
