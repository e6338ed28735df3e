// Data parallelism by all-reduce. Every process holds the whole model, and applies the mean of everyone's gradients.
// Before each step they all vote, and that is how they stop or pause together and keep the same variables.
import { createPlacedEngine, whileWatching } from '#platform/cluster/host';
import { ConfiguredEngine } from '../engines/create-engine.js';
import { allReduce, instanceKey } from '../engines/native/all-reduce.js';
import type { NativeEngine } from '../engines/native/native-engine.node.js';
import { systemClock } from '../runtime/clock.js';
import { FailedPreconditionError, isRecoverable, messageOf, UnavailableError } from '../runtime/errors.js';
import { isPromise } from '../runtime/promises.js';
import { ARRAY_OF, sizeOf } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import { PausedWhileWaiting } from '../session/ending.js';
import type { Fetches } from '../session/fetch.js';
import type { Session, StopReason } from '../session/hook.js';
import type { InputFeed } from '../session/input-feed.js';
import { Loop, type LoopParts } from '../session/loop.js';
import type { Workspace } from '../session/workspace.js';
import { endpointOf } from './address.js';
import { sessionConfig } from './messages.js';
import { describeTask } from './tf-config.js';
import { follow, Trainer } from './trainer.js';

/** What a process can vote for, by its number. The lowest above 0 wins, so a stop beats a pause. */
const WISHES: readonly (Partial<Pick<StopReason, 'kind' | 'signal'>> & { readonly what: string })[] = [
  { what: 'goes on' },
  { kind: 'maxSteps', what: 'reached the last step' },
  { kind: 'hook', what: 'was stopped by a hook' },
  { kind: 'endOfInput', what: 'ran out of input' },
  { kind: 'signal', what: 'was paused by SIGTERM', signal: 'SIGTERM' },
  { kind: 'signal', what: 'was paused by SIGINT', signal: 'SIGINT' },
  { kind: 'signal', what: 'was paused by a hook' },
];

// A peer may still be fetching this process's part of the last vote, and would take its exit for a fault.
const PARTING_SECS = 0.25;

/** Waits for the next batch, so that the vote can report the end of the input, or a pause that came while waiting. */
async function lookAhead(loop: Loop, input: InputFeed): Promise<void> {
  try {
    const next = input.peek();
    if (isPromise(next) ? await loop.ending.interruptible(next) : next) return;
    loop.ending.requestStop({ reason: { kind: 'endOfInput', message: 'the input ran out' }, by: [] });
  } catch (error) {
    if (!(error instanceof PausedWhileWaiting)) throw error;
    await loop.pauseNow();
  }
}

export class SynchronousTrainer extends Trainer {
  override readonly replicas = this.member.cluster.trainers.length;
  #engine!: NativeEngine;
  #sum!: (values: Float64Array) => Float64Array;
  #variables: readonly VariableInfo[] = [];
  #hasVoted = false;

  override engineFor(variables: readonly VariableInfo[]): ConfiguredEngine {
    const { member } = this;
    const device = this.device();
    const replicas = { count: this.replicas, timeoutSecs: member.timeoutSecs };
    this.#variables = variables.filter(({ role }) => role !== 'step');
    const config = sessionConfig(member.cluster, [], member.timeoutSecs);
    return new ConfiguredEngine(async ({ threads }) => {
      const target = await member.startServer();
      await member.waitFor(() => member.absentAmong(member.cluster.trainers));
      this.#engine = await createPlacedEngine({ target, device, replicas, config }, threads);
      const call = this.#engine.define((ops) => {
        const feeds = [ops.placeholder('float64'), ops.placeholder('int32', [])] as const;
        return { feeds, fetches: [allReduce(ops, ...feeds, replicas)] };
      });
      this.#sum = (data) =>
        call([
          { shape: [data.length], dtype: 'float64', data },
          { shape: [], dtype: 'int32', data: Int32Array.of(instanceKey(data.length, 'float64')) },
        ])[0] as Float64Array;
      return this.#engine;
    });
  }

  override async run(parts: LoopParts, step: Fetches): Promise<Session> {
    // One process cannot go back to a checkpoint by itself. The job does, when all are started again.
    const loop = await Loop.open({ ...parts, maxRecoveries: 0 });
    const { self, trainers } = this.member.cluster;
    const peers = trainers.filter((task) => task !== self).map(({ address }) => endpointOf(address!));
    const stepTogether = async (): Promise<StopReason> => {
      for (;;) {
        const decision = await this.#vote(loop, parts);
        if (decision) return decision;
        const stepBefore = loop.session.globalStep;
        await loop.run(step).catch((error: unknown) => {
          // A hook that paused while waiting after the step has left the peers in sync, so they can still be notified.
          if (!(error instanceof PausedWhileWaiting) || loop.session.globalStep === stepBefore) throw error;
        });
      }
    };
    const steps = loop.use(async () => {
      const decision = await whileWatching(this.#engine, peers, stepTogether).catch(async (error: unknown) => {
        throw isRecoverable(error) ? await this.#lostPeer(error) : error;
      });
      await follow(loop, decision);
    });
    await steps.finally(() => systemClock.sleep(PARTING_SECS));
    return loop.session;
  }

  /** Returns the reason to stop, if any process has one. Each fills its own slots of one list, which is then summed. */
  async #vote(loop: Loop, { workspace, input }: LoopParts): Promise<StopReason | undefined> {
    const { replicas, rank } = this;
    if (!loop.shouldStop()) await lookAhead(loop, input!);
    const own = loop.session.stopReason;
    // The list holds each process's wish, each one's step, and for each variable whether any process has set it.
    const ballot = new Float64Array(2 * replicas + this.#variables.length);
    ballot[rank] = WISHES.findIndex(({ kind, signal }) => kind === own?.kind && signal === own?.signal);
    ballot[replicas + rank] = workspace.globalStep;
    for (const [index, { name }] of this.#variables.entries()) {
      ballot[2 * replicas + index] = Number(!this.#hasVoted || this.#engine.written.has(name));
    }

    const tally = this.#sum(ballot);
    const [wishes, steps] = [tally.subarray(0, replicas), tally.subarray(replicas, 2 * replicas)];
    if (!this.#hasVoted) this.#checkSameStart(steps);
    this.#hasVoted = true;
    if (workspace.globalStep !== steps[0]) workspace.globalStep = steps[0]!;
    const changed = this.#variables.filter((_, index) => tally[2 * replicas + index]! > 0);
    this.#copyFromChief(workspace, changed);

    const wish = Math.min(...wishes.filter((each) => each > 0));
    const { kind, what, signal } = WISHES[wish] ?? WISHES[0]!;
    if (!kind) return undefined;
    const message = `${describeTask(this.member.cluster.trainers[wishes.indexOf(wish)]!)} ${what}`;
    return { kind, message, ...(signal && { signal }) };
  }

  /** Runs at the start, and whenever a hook has set a variable. Otherwise the replicas would drift apart unnoticed. */
  #copyFromChief(workspace: Workspace, variables: readonly VariableInfo[]): void {
    for (const { name, shape, dtype } of variables) {
      if (sizeOf(shape) === 0) continue;
      const values = this.#sum(
        this.isChief ? Float64Array.from(workspace.read(name)) : new Float64Array(sizeOf(shape)),
      );
      if (!this.isChief) workspace.write(name, new ARRAY_OF[dtype](values));
    }
    this.#engine.written.clear();
  }

  #checkSameStart(steps: Float64Array): void {
    const index = steps.findIndex((step) => step !== steps[0]);
    if (index < 0) return;
    throw new FailedPreconditionError(
      `The chief starts at step ${steps[0]}, but ${describeTask(this.member.cluster.trainers[index]!)} at step ` +
        `${steps[index]}. Every process must see the same model folder.`,
    );
  }

  async #lostPeer(cause: Error): Promise<UnavailableError> {
    const { member } = this;
    const absent = await member.absentAmong(member.cluster.trainers);
    const problem = absent
      ? `Lost ${absent}.`
      : `A worker has failed, or has kept the others waiting for more than "peerTimeoutSecs", ${member.timeoutSecs} s. ${messageOf(cause)}`;
    return new UnavailableError(`${problem} Start every process again, and the job goes on from its last checkpoint.`, {
      cause,
    });
  }
}
