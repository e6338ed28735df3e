import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { ownValue } from '../../runtime/records.js';
import { anyState, parseState, recordOf } from '../../runtime/saved-state.js';
import type { StopReason } from '../../session/hook.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

type Values = { loss: number[]; [name: string]: number[] };

const StateSchema = v.object({
  epoch: v.array(v.number()),
  // A callback may have put anything into the logs.
  history: recordOf(v.array(anyState)),
  epochsOf: v.optional(recordOf(v.array(v.number())), {}),
});

/** Records each epoch's logs. `fit` always creates one, and returns it. */
export class History extends Callback {
  readonly name: string = 'History';
  /** The numbers of the epochs that ran. */
  epoch: number[] = [];
  /** Each value by name, for the epochs that had it. */
  history = {} as Values;
  /** Why `fit` returned. With the kind `'signal'`, a hook has paused the run, and repeating the call resumes it. */
  stopReason!: StopReason;
  /** With `replay`, the state of the run after its last step. */
  declare replayed?: Checkpoint;
  /** The epochs of each value that some epochs lack, such as `val_loss` with a `validationFreq`. */
  #epochsOf: Record<string, number[]> = {};

  override onTrainBegin(): void {
    this.epoch = [];
    this.history = {} as Values;
    this.#epochsOf = {};
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    for (const name of new Set([...Object.keys(this.history), ...Object.keys(logs)])) {
      const count = ownValue<number[]>(this.history, name)?.length ?? 0;
      if (Object.hasOwn(logs, name) && count === this.epoch.length) continue;
      this.#epochsOf[name] = [...this.#epochsWith(name), ...(Object.hasOwn(logs, name) ? [epoch] : [])];
    }
    this.epoch.push(epoch);
    for (const [name, value] of Object.entries<unknown>(logs)) {
      if (!Object.hasOwn(this.history, name)) this.history[name] = [];
      this.history[name]!.push(value instanceof tf.Tensor ? value.dataSync()[0]! : (value as number));
    }
  }

  /** Does nothing. It exists for code that was written for TF.js, whose history may hold tensors. */
  async syncData(): Promise<void> {}

  override saveState(): object {
    return { epoch: this.epoch, history: this.history, epochsOf: this.#epochsOf };
  }

  override restoreState(state: unknown): void {
    const { epoch, history, epochsOf } = parseState(this.name, StateSchema, state);
    [this.epoch, this.history, this.#epochsOf] = [epoch, history as Values, epochsOf];
  }

  /** @internal A folder's history covers all of its calls, and each call returns its own part. */
  keepEpochs(from: number, until = Number.POSITIVE_INFINITY): void {
    const isKept = (epoch: number): boolean => epoch >= from && epoch < until;
    for (const [name, values] of Object.entries(this.history)) {
      const epochs = this.#epochsWith(name);
      this.history[name] = values.filter((_, index) => isKept(epochs[index]!));
      if (this.history[name].length === 0) delete this.history[name];
    }
    this.epoch = this.epoch.filter(isKept);
  }

  #epochsWith(name: string): readonly number[] {
    const count = ownValue<number[]>(this.history, name)?.length ?? 0;
    return ownValue(this.#epochsOf, name) ?? this.epoch.slice(this.epoch.length - count);
  }
}
