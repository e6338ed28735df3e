// The chief's or a worker's way of running the session loop.
import type { Input } from '../data/batch.js';
import type { EngineChoice } from '../engines/create-engine.js';
import { deviceName, nativeOptionsOf } from '../engines/native/options.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Fetches } from '../session/fetch.js';
import type { Session, StopReason } from '../session/hook.js';
import { Loop, type LoopParts } from '../session/loop.js';
import type { Member } from './member.js';
import { shard } from './shard.js';
import { taskName } from './tf-config.js';

/**
 * Stops or pauses as another process has decided. A stop that a peer's hook requested is recorded without the hook's
 * name.
 */
export async function follow(loop: Loop, reason: StopReason): Promise<void> {
  if (reason.kind !== 'signal') return loop.ending.requestStop({ reason, by: [] });
  const hasPaused = loop.shouldStop();
  loop.ending.requestPause(reason);
  if (!hasPaused) await loop.pauseNow();
}

/** The single-process trainer, and the base class of the distributed ones. */
export class Trainer {
  /** How many processes' gradients go into one update. */
  readonly replicas: number = 1;
  /** 0 for the chief. */
  readonly rank: number;

  constructor(
    protected readonly member: Member,
    protected readonly engineChoice: EngineChoice | undefined,
  ) {
    this.rank = member.cluster.trainers.indexOf(member.cluster.self);
  }

  get isChief(): boolean {
    return this.rank === 0;
  }

  shard(input: Input): Input {
    return shard(input, this.member.cluster.trainers.length, Math.max(this.rank, 0));
  }

  /** The engine for a model with these variables, which are the same in every process. */
  engineFor(_variables: readonly VariableInfo[]): EngineChoice | undefined {
    return this.engineChoice;
  }

  /** Runs `step` until the job ends, and returns the closed session. */
  run(parts: LoopParts, step: Fetches): Promise<Session> {
    return Loop.runToEnd(parts, step);
  }

  waitFor(whatIsMissing: () => Promise<string | undefined>): Promise<void> {
    return this.member.waitFor(whatIsMissing);
  }

  /** Where this process computes, when it trains with others. */
  protected device(): string {
    const options = nativeOptionsOf(this.engineChoice ?? 'native');
    if (options) return taskName(this.member.cluster.self) + deviceName(options);
    throw new InvalidArgumentError(
      'TF_CONFIG has workers or parameter servers, and only the native engine can train with those. ' +
        'Choose the engine "native", or leave the engine out.',
    );
  }
}
