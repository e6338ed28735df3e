import { checkExactlyOne, is, type Rules } from '../../runtime/options.js';
import type { Period } from '../../runtime/trigger.js';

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
