// The chief's side of evaluation: saves when one falls due, and passes each result to the hooks as it comes back.
import type { NoticeReader } from '../../cluster/notice.js';
import { latestOf, listEvaluations } from '../../session/evaluation-history.js';
import type { Coordinator, RunContext, Session } from '../../session/hook.js';
import { signatureOf } from '../../session/hook-states.js';
import type { Call } from '../evaluations/call.js';
import { SchedulingHook } from '../evaluations/scheduling-hook.js';
import { type EvaluatorNotice, stillValid } from './evaluator.js';

export class RemoteEvaluationsHook extends SchedulingHook {
  #received: EvaluatorNotice | undefined;

  constructor(
    { jobs, listeners }: Call,
    private readonly evaluator: NoticeReader<EvaluatorNotice>,
  ) {
    super(jobs, listeners);
  }

  override afterCreateSession(session: Session, coordinator: Coordinator): void {
    super.afterCreateSession(session, coordinator);
    this.#received = undefined;
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    if (this.takeTurns(context)) context.requestSave();
    const { latest } = this.evaluator;
    return latest && latest !== this.#received ? this.#receive(latest, context) : undefined;
  }

  async #receive(notice: EvaluatorNotice, { globalStep, requestStop }: RunContext): Promise<void> {
    this.#received = notice;
    // Ignore a notice from a run whose checkpoints are gone.
    if (notice.history.some((past) => past.globalStep > globalStep)) return;
    const known = this.evaluations;
    for (const evaluation of listEvaluations(stillValid(notice, this.jobs))) {
      const isOurs = this.jobs.some(({ name }) => name === evaluation.name);
      const isNew = evaluation.globalStep > (latestOf(known, evaluation.name)?.globalStep ?? -1);
      if (isOurs && isNew) await this.announce(evaluation);
    }
    const asker = this.delegates.find(
      (listener) => signatureOf(listener) === (notice.stopAsker ?? signatureOf(listener)),
    );
    if (notice.stopRequest && asker) requestStop(notice.stopRequest, asker);
  }
}
