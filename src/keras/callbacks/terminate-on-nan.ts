import { NOTHING_CHANGED, warnOfDivergence } from '../../hooks/reporting/divergence.js';
import type { Diagnosis } from '../../runtime/diagnosis.js';
import { log } from '../../runtime/logger.js';
import { checkOptions } from '../../runtime/options.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** Stops training at the first batch whose loss or gradients are not finite, with the last good weights and a warning that says why. */
export class TerminateOnNaN extends Callback {
  readonly name: string = 'TerminateOnNaN';
  override readonly handlesDivergence = true;

  constructor(options: Record<string, never> = {}) {
    super();
    checkOptions(this.name, options, {});
  }

  override onDivergence(diagnosis: Diagnosis): 'stop' {
    warnOfDivergence(this.session.writer, diagnosis, {
      action: 'stop',
      outcome: `${NOTHING_CHANGED} Training stops here.`,
    });
    this.model.stopTraining = true;
    return 'stop';
  }

  /** For a step that has no check of its own, as in a synchronous cluster. */
  override onTrainBatchEnd(batch: number, { loss = 0 }: Logs): void {
    if (Number.isFinite(loss) || this.model.stopTraining) return;
    log.warn(`Training diverged at step ${this.model.optimizer.iterations} (batch ${batch}): the loss is ${loss}.`);
    this.model.stopTraining = true;
  }
}
