import { is, type Rules } from '../../runtime/options.js';
import type { OutletOptions } from '../../sinks/outlets.js';

/** Where one of deepr's hooks sends its values besides the log and the run's sinks, and until when. */
export interface ReportOptions extends OutletOptions {
  /** Nothing is reported at this global step or later. */
  readonly skipAfterStep?: number | undefined;
}

export const REPORT_RULES: Rules<ReportOptions> = {
  name: is.nonEmptyString,
  useMlflow: is.boolean,
  useGraphite: is.boolean,
  skipAfterStep: is.nonNegativeInteger,
};
