// `trainAndEvaluate` under TF_CONFIG: every process makes the same call, and plays the role that it is given.
import { Member, type Outcome } from '../../cluster/member.js';
import { NoticeReader, POLL_SECS } from '../../cluster/notice.js';
import { createTrainer, serveVariables } from '../../cluster/roles.js';
import type { Cluster } from '../../cluster/tf-config.js';
import type { Trainer } from '../../cluster/trainer.js';
import { systemClock } from '../../runtime/clock.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { runStateOf } from '../../session/run-state.js';
import { evaluatorStateOf, type PastEvaluation } from '../evaluator-hook.js';
import { type CallTerms, standingStop } from '../finished-call.js';
import type { TrainSpec } from '../train-and-evaluate.js';
import { type Supervision, type TrainingPlan, train } from '../training.js';
import { type Evaluations, type EvaluatorNotice, runEvaluator } from './evaluator.js';
import { RemoteEvaluationsHook } from './remote-evaluations-hook.js';

/** An evaluator posts every second, so this much silence means that it has gone. */
const EVALUATOR_SILENCE_SECS = 15;

/** A call whose options have been checked. */
export interface Call extends Evaluations {
  readonly train: TrainSpec;
  termsOf(plan: TrainingPlan): CallTerms;
}

export type CallResult = Outcome & { readonly history: readonly PastEvaluation[] };

/** Why the call would take no step, and whether its checkpoint already says so. */
function judge(call: Call, plan: TrainingPlan) {
  const { checkpoint } = plan;
  const terms = call.termsOf(plan);
  const stop = standingStop(plan, terms, checkpoint && evaluatorStateOf(checkpoint)?.terms);
  const isOver = stop !== undefined && runStateOf(checkpoint!).finished;
  if (isOver)
    log.info(
      `Training in ${call.core.modelDir} has already finished, at step ${checkpoint!.globalStep}: ${stop.message}.`,
    );
  return { terms, stop, isOver };
}

function trainWith(call: Call, trainer: Trainer, supervise: (plan: TrainingPlan) => Supervision): Promise<Outcome> {
  const { input, ...options } = call.train;
  return train(call.core, input, options, async (plan) => supervise(plan), trainer);
}

/** For a process that does not train. It may have come too late to see the chief, or too early, to an older run's end. */
async function finishedAlready(call: Call, trainer: Trainer): Promise<Outcome | undefined> {
  const checkpoint = await call.core.latest();
  if (!checkpoint || !runStateOf(checkpoint).finished) return undefined;
  let outcome: Outcome | undefined;
  await trainWith(call, trainer, (plan) => {
    const { stop, isOver } = judge(call, plan);
    if (isOver) outcome = { globalStep: plan.checkpoint!.globalStep, stopReason: stop! };
    return { finished: stop ?? { kind: 'hook', message: 'this process does not train' } };
  });
  return outcome;
}

async function runChief(call: Call, member: Member, trainer: Trainer): Promise<CallResult> {
  const evaluator = await NoticeReader.open<EvaluatorNotice>(call.core.modelDir, 'evaluator');
  try {
    const { globalStep, stopReason } = await member.lead(() =>
      trainWith(call, trainer, (plan) => {
        const { terms, stop, isOver } = judge(call, plan);
        if (isOver) return { finished: stop! };
        return {
          hooks: [
            new RemoteEvaluationsHook({ ...call, evaluator, terms, standingStop: stop, requestSave: plan.requestSave }),
          ],
        };
      }),
    );
    const outcome = { globalStep, stopReason };
    const lacksScore = (): boolean => stopReason.kind !== 'signal' && evaluator.latest?.finalStep !== globalStep;
    if (lacksScore() && !evaluator.isFresh && !member.cluster.listsEvaluator) {
      log.info('The job has no evaluator, so the chief evaluates the final weights.');
      return await runEvaluator(call, member, outcome);
    }
    while (lacksScore() && evaluator.isFresh && evaluator.silentSecs < EVALUATOR_SILENCE_SECS)
      await systemClock.sleep(POLL_SECS);
    if (lacksScore())
      log.warn('The final weights have not been evaluated or exported. The evaluator will do so when it runs.');
    return { ...outcome, history: evaluator.latest?.history ?? [] };
  } finally {
    evaluator.close();
  }
}

export async function runRole(call: Call, cluster: Cluster): Promise<CallResult> {
  const { modelDir, engine, peerTimeoutSecs } = call.core.config;
  if (modelDir === undefined) {
    throw new InvalidArgumentError(
      'A cluster needs a "modelDir" that all of its processes share, or "model_dir" in TF_CONFIG.',
    );
  }
  const member = new Member(cluster, modelDir, peerTimeoutSecs);
  const trainer = createTrainer(member, engine);
  const { role } = cluster.self;
  if (role === 'chief') return runChief(call, member, trainer);

  const unscored = ({ globalStep, stopReason }: Outcome): CallResult => ({ globalStep, stopReason, history: [] });
  const superviseWorker = (plan: TrainingPlan): Supervision => {
    const { stop, isOver } = judge(call, plan);
    return isOver ? { finished: stop! } : { hooks: [] };
  };
  return member.follow(async () => {
    if (role === 'worker') return unscored(await trainWith(call, trainer, superviseWorker));
    const known = await finishedAlready(call, trainer);
    return role === 'ps' ? unscored(known ?? (await serveVariables(member))) : runEvaluator(call, member, known);
  }, unscored);
}
