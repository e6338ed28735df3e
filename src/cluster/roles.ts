// What each role does with TensorFlow's runtime. The evaluator needs none of it.
import { probe } from '#platform/cluster/host';
import type { EngineChoice } from '../engines/create-engine.js';
import { systemClock } from '../runtime/clock.js';
import { AsynchronousTrainer } from './asynchronous-trainer.js';
import type { Member, Outcome } from './member.js';
import { POLL_SECS } from './notice.js';
import { SynchronousTrainer } from './synchronous-trainer.js';
import { Trainer } from './trainer.js';

// Time for workers to end their step and run their `end` hooks. A slower one still exits cleanly, but skips the hooks.
const LINGER_SECS = 10;

export function createTrainer(member: Member, engine: EngineChoice | undefined): Trainer {
  const { servers, trainers } = member.cluster;
  if (servers.length > 0) return new AsynchronousTrainer(member, engine);
  return trainers.length > 1 ? new SynchronousTrainer(member, engine) : new Trainer(member, engine);
}

/** Runs a parameter server until the chief ends the job. TensorFlow's own threads serve the variables. */
export async function serveVariables(member: Member): Promise<Outcome> {
  await member.startServer();
  let outcome = member.chiefsOutcome();
  for (; !outcome; outcome = member.chiefsOutcome()) await systemClock.sleep(POLL_SECS);

  const deadline = systemClock.now() + LINGER_SECS;
  for (const { address } of member.cluster.trainers.slice(1)) {
    while (systemClock.now() < deadline && (await probe(address!)) !== 'absent') await systemClock.sleep(POLL_SECS);
  }
  return outcome;
}
