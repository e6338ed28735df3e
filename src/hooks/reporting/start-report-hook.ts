// What the hooks that describe a session's start share: their numbers are one point on a curve, however often the call
// is resumed.
import type { Hook, Session } from '../../session/hook.js';
import type { Outlet } from '../../sinks/writer.js';
import { outletsOf, type ReportOptions, reportScalars } from './report-options.js';

export abstract class StartReportHook implements Hook {
  readonly outlets: readonly Outlet[];
  readonly #options: ReportOptions;
  #writtenAtStep: number | undefined;

  constructor(
    readonly name: string,
    options: { readonly useMlflow?: boolean | undefined },
  ) {
    this.outlets = outletsOf(options);
    this.#options = options;
  }

  /** @internal Logs its lines, and gives the numbers for the sinks. */
  protected abstract report(session: Session): Record<string, number>;

  begin(): void {
    this.#writtenAtStep = undefined;
  }

  afterCreateSession(session: Session): void {
    const values = this.report(session);
    const { globalStep, restoredFrom } = session;
    if (this.#writtenAtStep === undefined || restoredFrom?.finished !== false) this.#writtenAtStep = globalStep;
    // A call's first checkpoint comes before its sinks open, so a resume from there writes the point again.
    if (globalStep === this.#writtenAtStep) reportScalars(session.writer, this.#options, globalStep, values);
  }

  saveState(): number | undefined {
    return this.#writtenAtStep;
  }

  restoreState(writtenAtStep: number): void {
    this.#writtenAtStep = writtenAtStep;
  }
}
