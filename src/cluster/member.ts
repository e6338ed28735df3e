// One process's part in a job: its server, and its waits for the other processes, each of which has a timeout.
import { probe, startServer } from '#platform/cluster/host';
import { environmentVariable } from '#platform/runtime/host';
import { systemClock } from '../runtime/clock.js';
import {
  AbortedError,
  FolderLockedError,
  HookstepError,
  InterruptedError,
  messageOf,
  UnavailableError,
} from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, is } from '../runtime/options.js';
import type { StopReason } from '../session/hook.js';
import { ALLOW_SETTING } from './address.js';
import { NoticeReader, NoticeWriter, POLL_SECS } from './notice.js';
import { type Cluster, describeTask, type Task } from './tf-config.js';

const TIMEOUT_SETTING = 'HOOKSTEP_PEER_TIMEOUT_SECS';
const DEFAULT_TIMEOUT_SECS = 60;

/** How the chief's training ended, or was paused. */
export type Outcome = {
  readonly globalStep: number;
  readonly stopReason: Pick<StopReason, 'kind' | 'message' | 'signal'>;
};

type ChiefNotice = {
  readonly outcome?: Outcome;
  readonly failure?: { readonly message: string; readonly isLostPeer: boolean };
};

/** Ends a wait when the chief has finished meanwhile. */
class TrainingIsOver extends HookstepError {
  override name = 'TrainingIsOver';
}

export class Member {
  readonly timeoutSecs: number;
  #chief: NoticeReader<ChiefNotice> | undefined;

  constructor(
    readonly cluster: Cluster,
    readonly modelDir: string,
    timeoutSecs: number | undefined,
  ) {
    this.timeoutSecs = timeoutSecs ?? Number(environmentVariable(TIMEOUT_SETTING) ?? DEFAULT_TIMEOUT_SECS);
    checkArgument(TIMEOUT_SETTING, this.timeoutSecs, is.positive);
  }

  /** Runs `train` as the chief. It posts a heartbeat meanwhile, and then the outcome or the failure. */
  async lead<Result extends Outcome>(train: () => Promise<Result>): Promise<Result> {
    const notice = new NoticeWriter<ChiefNotice>(this.modelDir, 'chief', {});
    try {
      const result = await train();
      await notice.post({ outcome: { globalStep: result.globalStep, stopReason: result.stopReason } });
      return result;
    } catch (error) {
      if (error instanceof InterruptedError) {
        const { globalStep, signal } = error;
        await notice.post({
          outcome: { globalStep, stopReason: { kind: 'signal', message: `interrupted by ${signal}`, signal } },
        });
        throw error;
      }
      const failure = { message: messageOf(error), isLostPeer: error instanceof UnavailableError };
      // A second chief that is refused must not end the job of the first.
      if (!(error instanceof FolderLockedError)) await Promise.allSettled([notice.post({ failure })]);
      throw error;
    } finally {
      await notice.close();
    }
  }

  /** Runs `work` in any other role. If the chief finishes first, `instead` provides the result. */
  async follow<Result>(work: () => Promise<Result>, instead: (outcome: Outcome) => Result): Promise<Result> {
    const chief = await NoticeReader.open<ChiefNotice>(this.modelDir, 'chief');
    this.#chief = chief;
    try {
      return await work();
    } catch (error) {
      const outcome = chief.isFresh ? chief.latest?.outcome : undefined;
      const isExpected = [TrainingIsOver, UnavailableError, AbortedError].some((kind) => error instanceof kind);
      if (!outcome || !isExpected) throw error;
      log.info(`The chief has ended training at step ${outcome.globalStep}: ${outcome.stopReason.message}.`);
      return instead(outcome);
    } finally {
      chief.close();
    }
  }

  /**
   * How the chief's training ended. It is undefined while the chief trains, and in the chief itself. Throws if the
   * chief has failed or its heartbeat has stopped.
   */
  chiefsOutcome(): Outcome | undefined {
    const chief = this.#chief;
    if (!chief) return undefined;
    const { latest, isFresh } = chief;
    const { outcome, failure } = (isFresh && latest) || {};
    if (outcome) return outcome;
    if (failure) {
      const message = `The chief has failed: ${failure.message}`;
      throw failure.isLostPeer ? new UnavailableError(message) : new AbortedError(message);
    }
    if (chief.silentSecs <= this.timeoutSecs) return undefined;
    throw this.#timedOut(
      `a sign of ${describeTask(this.cluster.trainers[0]!)} in ${this.modelDir}, which every process must share`,
    );
  }

  /** Polls `whatIsMissing` until it returns undefined. */
  async waitFor(whatIsMissing: () => Promise<string | undefined>, signal?: AbortSignal): Promise<void> {
    const deadline = systemClock.now() + this.timeoutSecs;
    let said: string | undefined;
    for (let missing = await whatIsMissing(); missing; missing = await whatIsMissing()) {
      if (this.chiefsOutcome()) throw new TrainingIsOver();
      if (systemClock.now() > deadline) throw this.#timedOut(missing);
      if (missing !== said) log.info(`Waiting for ${missing}.`);
      said = missing;
      await systemClock.sleep(POLL_SECS);
      signal?.throwIfAborted();
    }
  }

  /** Names the other tasks among these that cannot be reached, if there are any. */
  async absentAmong(tasks: readonly Task[]): Promise<string | undefined> {
    const others = tasks.filter((task) => task !== this.cluster.self);
    const states = await Promise.all(others.map(({ address }) => probe(address!)));
    const names = others.flatMap((task, index) => {
      if (states[index] === 'serving') return [];
      const refusal = `, which refuses this host (behind NAT, add the address that it logs to its ${ALLOW_SETTING})`;
      return describeTask(task) + (states[index] === 'refusing' ? refusal : '');
    });
    return names.length > 0 ? names.join(' and ') : undefined;
  }

  /** Returns the target that a session must name to use the server. */
  startServer(): Promise<string> {
    return startServer(this.cluster);
  }

  #timedOut(awaited: string): UnavailableError {
    return new UnavailableError(
      `Gave up after waiting ${this.timeoutSecs} s for ${awaited}. ` +
        `To wait longer, set "peerTimeoutSecs" in the config, or ${TIMEOUT_SETTING}.`,
    );
  }
}
