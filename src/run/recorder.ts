import { mapValues, ownValue } from '../runtime/records.js';
import type { Hook, Session } from '../session/hook.js';
import type { Start } from '../session/raw-session.js';
import type { DataIdentity } from './known-data.js';
import type { OpenedCall } from './opened-call.js';
import { RECORD_HOOK, type RunRecord, toStoredRecord } from './record.js';

/** The first batches of an iterable become known only as the run reads them. */
function withBatchesRead(stored: DataIdentity, live: DataIdentity | undefined): DataIdentity {
  return stored.firstBatches && (live?.firstBatches?.length ?? 0) > stored.firstBatches.length ? live! : stored;
}

export class Recorder implements Hook {
  readonly name = RECORD_HOOK;
  #hasSaved = false;
  #hasRestored = false;
  #first: { readonly session: Session; readonly globalStep: number } | undefined;
  #tookSteps = false;

  constructor(
    private readonly opened: OpenedCall,
    private readonly record: RunRecord,
    private readonly start: Start | undefined,
  ) {}

  get hasSaved(): boolean {
    return this.#hasSaved;
  }

  /** Known once the hook is closed. */
  get tookSteps(): boolean {
    return this.#tookSteps;
  }

  /** The loop's `restore`. Until this call has saved, a recovery returns to where the call began. */
  readonly restore = async (): Promise<Start | undefined> => {
    const { folder, isChief } = this.opened;
    const isRecovery = this.#hasRestored;
    this.#hasRestored = true;
    if (!(isChief ? this.#hasSaved : isRecovery)) return this.start;
    const checkpoint = await folder!.loadLatest();
    return checkpoint && { checkpoint };
  };

  afterCreateSession(session: Session): void {
    this.#first ??= { session, globalStep: session.globalStep };
  }

  afterCheckpoint(): void {
    this.#hasSaved = true;
  }

  saveState(): object {
    const { data, model } = this.opened;
    const { identity } = this.record;
    const evaluations = mapValues(identity.evaluations, (stored, name) =>
      withBatchesRead(stored, ownValue(model.evaluations, name)?.asEvaluation()),
    );
    const training = withBatchesRead(identity.data, data.isAnonymous ? data.asTraining() : undefined);
    return toStoredRecord({ ...this.record, identity: { ...identity, data: training, evaluations } });
  }

  close(): void {
    this.#tookSteps = this.#first !== undefined && this.#first.session.globalStep > this.#first.globalStep;
  }
}
