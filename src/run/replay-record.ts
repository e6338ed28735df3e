// What a run keeps so that any of its steps can be replayed and checked: the states that it started from, and its losses.
// docs/debugging.md describes the files.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { appendToFile, hasFiles, readFileNow } from '#platform/sinks/log-files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder, REPLAY_FOLDER } from '../checkpoint/folder.js';
import { NanLossError, UnsupportedVersionError } from '../runtime/errors.js';
import type { Hook, RunContext, Session } from '../session/hook.js';
import { hookStateOf } from '../session/saved-session.js';

const NAME = 'ReplayRecord';
const LOSSES_VERSION = 1;

/**
 * How many starting states are kept besides the first. A loop of short calls may make thousands, each as large as a
 * checkpoint.
 */
const LATER_STARTS_KEPT = 5;
/** Each doubling of the step count adds this many losses, so the record of a long run stays small. */
const LOSSES_PER_DOUBLING = 2 ** 16;
const MOST_LOSSES_HELD = 2 ** 14;

/** It replaces whatever earlier lines say of the steps after `after`. Each loss is the bits of a float32. */
const LineSchema = v.object({
  version: v.number(),
  after: v.number(),
  steps: v.array(v.number()),
  losses: v.array(v.number()),
});

export const startsOf = (modelDir: string): CheckpointFolder =>
  new CheckpointFolder(files.join(modelDir, REPLAY_FOLDER));

const lossesPath = (modelDir: string): string => files.join(modelDir, REPLAY_FOLDER, 'losses.jsonl');

/** The next step after `step` whose loss is recorded: each of the first 131,072, then every second, and so on. */
function nextRecordedStep(step: number): number {
  if (step < 2 * LOSSES_PER_DOUBLING) return step + 1;
  const stride = 2 ** Math.floor(Math.log2(step / LOSSES_PER_DOUBLING));
  return (Math.floor(step / stride) + 1) * stride;
}

function parseLine(line: string): v.InferOutput<typeof LineSchema> | undefined {
  try {
    return v.parse(LineSchema, JSON.parse(line));
  } catch {
    // A kill may have truncated the line. Its steps are then checked against checkpoints alone.
    return undefined;
  }
}

/** The losses on record, by step, in order. */
export function readLosses(modelDir: string): Map<number, number> {
  const text = hasFiles ? new TextDecoder().decode(readFileNow(lossesPath(modelDir))) : '';
  const entries: [step: number, loss: number][] = [];
  for (const { version, after, steps, losses } of text.split('\n').flatMap((line) => parseLine(line) ?? [])) {
    if (version > LOSSES_VERSION) {
      throw new UnsupportedVersionError(`${lossesPath(modelDir)} comes from a newer hookstep. Upgrade to replay it.`);
    }
    while (entries.length > 0 && entries.at(-1)![0] > after) entries.pop();
    const values = new Float32Array(Int32Array.from(losses).buffer);
    for (const [index, step] of steps.entries()) entries.push([step, values[index]!]);
  }
  return new Map(entries);
}

export function wasTrainedInCluster(checkpoint: Checkpoint): boolean {
  return hookStateOf(checkpoint, NAME, v.object({ isInCluster: v.boolean() }))?.isInCluster ?? false;
}

/** Stands in for the record in a cluster, whose steps one process cannot repeat. */
export const clusterMark = (): Hook => ({ name: NAME, saveState: () => ({ isInCluster: true }) });

/** List it after every hook that may change the state as a session starts, and before the saver. */
export class ReplayRecordHook implements Hook {
  readonly name = NAME;
  readonly runsLast = true;
  readonly #modelDir: string;
  #isNewStart: boolean;
  #after = 0;
  #nextStep = 0;
  #steps: number[] = [];
  #losses: number[] = [];

  /** `isNewStart` means that the call resumes an unfinished one, but will train differently from it. */
  constructor(modelDir: string, { isNewStart }: { readonly isNewStart: boolean }) {
    this.#modelDir = modelDir;
    this.#isNewStart = isNewStart;
  }

  async afterCreateSession(session: Session): Promise<void> {
    const { globalStep, restoredFrom } = session;
    const starts = startsOf(this.#modelDir);
    const known = await starts.steps();
    const isBreak = !restoredFrom || restoredFrom.isRewind || (restoredFrom.finished && !session.stopReason);
    const isNewStart = this.#isNewStart || isBreak || !known.some((step) => step <= globalStep);
    this.#isNewStart = false;
    this.#flush();
    this.#after = globalStep;
    this.#nextStep = nextRecordedStep(globalStep);
    if (!isNewStart) return;

    this.#append();
    await starts.save(await session.snapshot()).catch((error: unknown) => {
      // The saver is about to hit the same error, and handles it.
      if (!(error instanceof NanLossError)) throw error;
    });
    const surplus = known.filter((step) => step < globalStep).slice(1, 1 - LATER_STARTS_KEPT);
    for (const step of [...surplus, ...known.filter((each) => each > globalStep)]) {
      await files.remove(starts.pathOf(step));
    }
  }

  afterRun({ globalStep, loss }: RunContext): void {
    if (globalStep < this.#nextStep || loss === undefined) return;
    this.#nextStep = nextRecordedStep(globalStep);
    this.#steps.push(globalStep);
    if (this.#losses.push(loss) >= MOST_LOSSES_HELD) this.#flush();
  }

  /** A resumed run does not repeat a checkpoint's steps, so their losses must be on disk before the checkpoint is. */
  saveState(): undefined {
    this.#flush();
  }

  close(): void {
    this.#flush();
  }

  #flush(): void {
    if (this.#steps.length > 0) this.#append();
  }

  #append(): void {
    const losses = [...new Int32Array(Float32Array.from(this.#losses).buffer)];
    const line = JSON.stringify({ version: LOSSES_VERSION, after: this.#after, steps: this.#steps, losses });
    this.#after = this.#steps.at(-1) ?? this.#after;
    this.#steps = [];
    this.#losses = [];
    // The line break comes first, so that a line that a kill cut off does not spoil the next.
    if (hasFiles) appendToFile(lossesPath(this.#modelDir), [new TextEncoder().encode(`\n${line}`)]);
  }
}
