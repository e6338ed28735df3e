// The chief's side of evaluation: saves when one falls due, and tells the hooks of each result as it comes back.
import type { NoticeReader } from '../../cluster/notice.js';
import type { Coordinator, RunContext, Session } from '../../session/hook.js';
import type { Call, Verdict } from '../evaluations/call.js';
import { SchedulingHook } from '../evaluations/scheduling-hook.js';
import type { EvaluatorNotice } from './evaluator.js';

export class RemoteEvaluationsHook extends SchedulingHook {
  #heard: EvaluatorNotice | undefined;

  constructor(
    call: Call,
    verdict: Verdict,
    private readonly evaluator: NoticeReader<EvaluatorNotice>,
    private readonly requestSave: () => void,
  ) {
    super(call, verdict);
  }

  override afterCreateSession(session: Session, coordinator: Coordinator): void {
    super.afterCreateSession(session, coordinator);
    this.#heard = undefined;
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    if (this.takeTurns(context)) this.requestSave();
    const { latest } = this.evaluator;
    return latest && latest !== this.#heard ? this.#hear(latest, context.globalStep) : undefined;
  }

  async #hear(notice: EvaluatorNotice, stepNow: number): Promise<void> {
    this.#heard = notice;
    // It is left from a run whose checkpoints are gone.
    if (notice.history.some(({ globalStep }) => globalStep > stepNow)) return;
    const lastSteps = new Map(this.call.jobs.map(({ name }) => [name, this.history.latestStep(name)]));
    for (const past of notice.history) {
      if (past.globalStep <= (lastSteps.get(past.name) ?? Number.POSITIVE_INFINITY)) continue;
      const evaluation = { ...past, metrics: { ...past.metrics }, directions: notice.directions[past.name]! };
      this.history.add(evaluation);
      await this.announce(evaluation);
    }
    if (notice.stopRequest) this.coordinator.requestStop(notice.stopRequest);
  }
}
