// `trainAndEvaluate` under TF_CONFIG: every process makes the same call, and plays the role that it is given.
import { Member, type Outcome } from '../../cluster/member.js';
import { NoticeReader, POLL_SECS } from '../../cluster/notice.js';
import { createTrainer, serveVariables } from '../../cluster/roles.js';
import { type Cluster, isChief } from '../../cluster/tf-config.js';
import type { Trainer } from '../../cluster/trainer.js';
import { systemClock } from '../../runtime/clock.js';
import { InterruptedError, InvalidArgumentError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import type { Hook } from '../../session/hook.js';
import { sessionStateOf } from '../../session/saved-session.js';
import { INTERNALS } from '../estimator.js';
import { type Call, type CallResult, trainRequestOf } from '../evaluations/call.js';
import { type EvaluatorNotice, runEvaluator } from './evaluator.js';
import { RemoteEvaluationsHook } from './remote-evaluations-hook.js';

/** An evaluator posts every second, so this much silence means that it has gone. */
const EVALUATOR_SILENCE_SECS = 15;

const unscored = ({ globalStep, stopReason }: Outcome): CallResult => ({ globalStep, stopReason, history: [] });

/** Every process declares the listeners, so that all agree on whether a listener's stop still applies. */
function requestOf(call: Call, trainer: Trainer, hook: Hook = { name: 'Listeners', delegates: call.listeners }) {
  return trainRequestOf(call, trainer, () => ({ hooks: [hook] }));
}

/**
 * Checks, for a process that does not train, whether the run has finished. The process may have started too late to see
 * the chief, or so early that it sees the end of an older run.
 */
async function finishedAlready(call: Call, trainer: Trainer): Promise<Outcome | undefined> {
  const { checkpoints, training } = call.estimator[INTERNALS];
  const checkpoint = await checkpoints.latest();
  return checkpoint && sessionStateOf(checkpoint).finished ? training.recorded(requestOf(call, trainer)) : undefined;
}

async function runChief(call: Call, member: Member, trainer: Trainer): Promise<CallResult> {
  const evaluator = await NoticeReader.open<EvaluatorNotice>(call.estimator.modelDir, 'evaluator');
  const request = requestOf(call, trainer, new RemoteEvaluationsHook(call, evaluator));
  try {
    const outcome = await member.lead(() => call.estimator[INTERNALS].training.train(request));
    const { globalStep, stopReason } = outcome;
    const lacksScore = (): boolean => stopReason.kind !== 'signal' && evaluator.latest?.finalStep !== globalStep;
    if (lacksScore() && !evaluator.isFresh && !member.cluster.listsEvaluator) {
      log.info('The job has no evaluator, so the chief evaluates the final weights.');
      return await runEvaluator(call, member, outcome);
    }
    const isEvaluatorAlive = (): boolean => evaluator.isFresh && evaluator.silentSecs < EVALUATOR_SILENCE_SECS;
    while (lacksScore() && isEvaluatorAlive()) await systemClock.sleep(POLL_SECS);
    if (lacksScore()) {
      log.warn('The final weights have not been evaluated or exported. The evaluator will do so when it runs.');
    }
    return { globalStep, stopReason, history: evaluator.latest?.history ?? [] };
  } finally {
    evaluator.close();
  }
}

export async function runRole(call: Call, cluster: Cluster): Promise<CallResult> {
  const { modelDir, engine, peerTimeoutSecs } = call.estimator.config;
  if (modelDir === undefined) {
    throw new InvalidArgumentError(
      'A cluster needs a "modelDir" that all of its processes share, or "model_dir" in TF_CONFIG.',
    );
  }
  const member = new Member(cluster, modelDir, peerTimeoutSecs);
  const trainer = createTrainer(member, engine);
  const { role } = cluster.self;
  if (isChief(cluster)) return runChief(call, member, trainer);

  const result = await member.follow(async () => {
    if (role === 'worker') return unscored(await call.estimator[INTERNALS].training.train(requestOf(call, trainer)));
    const known = await finishedAlready(call, trainer);
    return role === 'ps' ? unscored(known ?? (await serveVariables(member))) : runEvaluator(call, member, known);
  }, unscored);
  const { signal } = result.stopReason;
  if (signal) throw new InterruptedError(signal, result.globalStep);
  return result;
}
