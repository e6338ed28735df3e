// The chief's or a worker's way of running the session loop.
import type { Input } from '../data/batch.js';
import type { EngineChoice } from '../engines/create-engine.js';
import { deviceName, nativeOptionsOf } from '../engines/native/options.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Fetches } from '../session/fetch.js';
import type { Session } from '../session/hook.js';
import { Loop } from '../session/loop.js';
import type { SessionParts } from '../session/parts.js';
import type { Member } from './member.js';
import { shard } from './shard.js';
import { taskName } from './tf-config.js';

export async function runAlone(parts: SessionParts, step: Fetches): Promise<Session> {
  const loop = await Loop.open(parts);
  await loop.runToEnd(step);
  return loop.session;
}

/** As it stands, the trainer of a chief that has no one to train with. */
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

  /** Runs `step` until the job ends. The session that it gives is closed. */
  run(parts: SessionParts, step: Fetches): Promise<Session> {
    return runAlone(parts, step);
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
