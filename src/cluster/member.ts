// One process's part in a job: its server, and its waiting for the others, which always has an end.
import { isListening, readSetting, startServer } from '#platform/cluster/host';
import type { Message } from '../engines/native/protobuf.js';
import { systemClock } from '../runtime/clock.js';
import { AbortedError, FolderLockedError, HookstepError, messageOf, UnavailableError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, is } from '../runtime/options.js';
import type { StopReason } from '../session/hook.js';
import { NoticeReader, NoticeWriter, POLL_SECS } from './notice.js';
import { type Cluster, describeTask, type Task, taskName } from './tf-config.js';

const TIMEOUT_SETTING = 'HOOKSTEP_PEER_TIMEOUT_SECS';
const DEFAULT_TIMEOUT_SECS = 60;

/** How the chief's training ended, or was paused. */
export type Outcome = { readonly globalStep: number; readonly stopReason: Pick<StopReason, keyof StopReason> };

type ChiefNotice = {
  readonly outcome?: Outcome;
  readonly failure?: { readonly message: string; readonly isLostPeer: boolean };
};

/** Ends a wait that has lost its purpose. */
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
    this.timeoutSecs = timeoutSecs ?? Number(readSetting(TIMEOUT_SETTING) ?? DEFAULT_TIMEOUT_SECS);
    checkArgument(TIMEOUT_SETTING, this.timeoutSecs, is.positive);
  }

  /** The chief's part: while `train` runs, the others see that it does, and then how it ended. */
  async lead<Result extends Outcome>(train: () => Promise<Result>): Promise<Result> {
    const notice = new NoticeWriter<ChiefNotice>(this.modelDir, 'chief', {});
    try {
      const result = await train();
      await notice.post({ outcome: { globalStep: result.globalStep, stopReason: result.stopReason } });
      return result;
    } catch (error) {
      const failure = { message: messageOf(error), isLostPeer: error instanceof UnavailableError };
      // A second chief that is turned away must not end the job of the first.
      if (!(error instanceof FolderLockedError)) await Promise.allSettled([notice.post({ failure })]);
      throw error;
    } finally {
      await notice.close();
    }
  }

  /** Any other part: `work` can ask for the chief's outcome. If that cuts it short, `instead` gives the result. */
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

  /** Absent while the chief trains, and in the chief itself. Throws if the chief has failed or fallen silent. */
  chiefsOutcome(): Outcome | undefined {
    const chief = this.#chief;
    if (!chief) return undefined;
    const { outcome, failure } = (chief.isFresh && chief.latest) || {};
    if (outcome) return outcome;
    if (failure)
      throw new (failure.isLostPeer ? UnavailableError : AbortedError)(`The chief has failed: ${failure.message}`);
    if (chief.silentSecs <= this.timeoutSecs) return undefined;
    throw this.#timedOut(
      `a sign of ${describeTask(this.cluster.trainers[0]!)} in ${this.modelDir}, which every process must share`,
    );
  }

  /** Asks again and again what is missing, until nothing is. */
  async waitFor(whatIsMissing: () => Promise<string | undefined>): Promise<void> {
    const deadline = systemClock.now() + this.timeoutSecs;
    for (let missing = await whatIsMissing(), said: string | undefined; missing; missing = await whatIsMissing()) {
      if (this.chiefsOutcome()) throw new TrainingIsOver();
      if (systemClock.now() > deadline) throw this.#timedOut(missing);
      if (missing !== said) log.info(`Waiting for ${missing}.`);
      said = missing;
      await systemClock.sleep(POLL_SECS);
    }
  }

  /** Names the other tasks among these that cannot be reached, if there are any. */
  async absentAmong(tasks: readonly Task[]): Promise<string | undefined> {
    const others = tasks.filter((task) => task !== this.cluster.self);
    const answers = await Promise.all(others.map(({ address }) => isListening(address!)));
    return (
      others
        .filter((_, place) => !answers[place])
        .map(describeTask)
        .join(' and ') || undefined
    );
  }

  /** A ConfigProto for a session that needs no task but this one and `others`, and that never waits for ever. */
  sessionConfig(others: readonly Task[]): Message {
    const { self, trainers, servers } = this.cluster;
    const groupLeader = servers.length === 0 ? { 16: { 1: taskName(trainers[0]!) } } : {};
    // A day is as good as for ever, and fits the field.
    return {
      4: [self, ...others].map(taskName),
      11: Math.ceil(Math.min(this.timeoutSecs, 86_400) * 1000),
      ...groupLeader,
    };
  }

  /** Gives what a session must name to use the server. */
  startServer(): Promise<string> {
    const { self, trainers, servers } = this.cluster;
    const tasks = [...trainers, ...servers];
    const jobs = [...new Set(tasks.map(({ role }) => role))].map((job) => ({
      1: job,
      2: tasks.filter(({ role }) => role === job).map(({ index, address }) => ({ 1: index, 2: address })),
    }));
    // A ServerDef. Of a session's config, the server needs only the leader of the collectives.
    return startServer(self.address!, {
      1: { 1: jobs },
      2: self.role,
      3: self.index,
      4: { 16: this.sessionConfig([])[16] },
      5: 'grpc',
    });
  }

  #timedOut(awaited: string): UnavailableError {
    return new UnavailableError(
      `Gave up after waiting ${this.timeoutSecs} s for ${awaited}. ` +
        `To wait longer, set "peerTimeoutSecs" in the config, or ${TIMEOUT_SETTING}.`,
    );
  }
}
