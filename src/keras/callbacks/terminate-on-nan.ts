import { log } from '../../runtime/logger.js';
import { checkOptions } from '../../runtime/options.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** Stops training, with a warning, at the first batch whose loss is NaN or infinite. */
export class TerminateOnNaN extends Callback {
  readonly name: string = 'TerminateOnNaN';
  override readonly handlesDivergence = true;

  constructor(options: Record<string, never> = {}) {
    super();
    checkOptions(this.name, options, {});
  }

  override onTrainBatchEnd(batch: number, { loss = 0 }: Logs): void {
    if (Number.isFinite(loss)) return;
    log.warn(`Training diverged at step ${this.model.optimizer.iterations} (batch ${batch}): the loss is ${loss}.`);
    this.model.stopTraining = true;
  }
}
