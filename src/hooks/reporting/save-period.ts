import { checkExactlyOne, is, type Rules } from '../../runtime/options.js';
import type { Period } from '../../runtime/trigger.js';
import { SecondOrStepTimer } from '../second-or-step-timer.js';

/** How often something is saved. Give exactly one. */
export interface SavePeriod {
  readonly saveSteps?: number | undefined;
  readonly saveSecs?: number | undefined;
}

export const SAVE_PERIOD_RULES: Rules<SavePeriod> = { saveSteps: is.nonNegativeInteger, saveSecs: is.nonNegative };

export function checkSavePeriod(owner: string, period: SavePeriod): Period {
  checkExactlyOne(owner, period, ['saveSteps', 'saveSecs']);
  return { steps: period.saveSteps, secs: period.saveSecs };
}

export function saveTimer(owner: string, period: SavePeriod): SecondOrStepTimer {
  checkSavePeriod(owner, period);
  return new SecondOrStepTimer({ everySteps: period.saveSteps, everySecs: period.saveSecs });
}
