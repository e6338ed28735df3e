import * as tf from '@tensorflow/tfjs';
import type { SavedState } from '../../runtime/saved-state.js';
import type { StopReason } from '../../session/hook.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

type Values = { loss: number[]; [name: string]: number[] };
type HistoryState = { epoch: number[]; history: Values };

/** Each epoch's logs. `fit` always has one, which it returns. */
export class History extends Callback {
  readonly name: string = 'History';
  /** The numbers of the epochs that ran. */
  epoch: number[] = [];
  /** Each value by name, for the epochs that had it. */
  history = {} as Values;
  /** Why `fit` returned. After a `signal` the run is only paused, and the same call goes on from there. */
  stopReason!: StopReason;

  override onTrainBegin(): void {
    this.epoch = [];
    this.history = {} as Values;
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    this.epoch.push(epoch);
    for (const [name, value] of Object.entries<unknown>(logs)) {
      if (!Object.hasOwn(this.history, name)) this.history[name] = [];
      this.history[name]!.push(value instanceof tf.Tensor ? value.dataSync()[0]! : (value as number));
    }
  }

  /** For code that was written for TF.js, whose history may hold tensors. This one never does. */
  async syncData(): Promise<void> {}

  override saveState(): HistoryState {
    return { epoch: this.epoch, history: this.history };
  }

  override restoreState(state: SavedState): void {
    ({ epoch: this.epoch, history: this.history } = state as HistoryState);
  }
}
