// The options with which deepr's hooks send their own values to MLflow and Graphite, under deepr's keys.
import { is, type Rules } from '../../runtime/options.js';
import { retag } from '../../sinks/sink.js';
import type { Outlet, Scalars, SessionWriter } from '../../sinks/writer.js';

/** Where one of deepr's hooks sends its values besides the log and the run's sinks, and until when. */
export interface ReportOptions {
  /** A prefix of the keys in MLflow, and a part of the paths in Graphite. */
  readonly name?: string | undefined;
  readonly useMlflow?: boolean | undefined;
  readonly useGraphite?: boolean | undefined;
  /** Nothing is reported at this global step or later. */
  readonly skipAfterStep?: number | undefined;
}

export const REPORT_RULES: Rules<ReportOptions> = {
  name: is.nonEmptyString,
  useMlflow: is.boolean,
  useGraphite: is.boolean,
  skipAfterStep: is.nonNegativeInteger,
};

const KEY_RULES: Record<Outlet, (name: string | undefined, tag: string) => string> = {
  graphite: (name, tag) => (name ? `${name}.${tag}` : tag),
  mlflow: (name, tag) => (name ? `${name}_${tag}` : tag).replaceAll(':', '-'),
};

export function outletsOf({ useGraphite, useMlflow }: ReportOptions): Outlet[] {
  return [...(useGraphite ? ['graphite' as const] : []), ...(useMlflow ? ['mlflow' as const] : [])];
}

/** Sends `values` to the servers that `options` ask for, and `forRun` to the rest of the run's sinks. */
export function reportScalars(
  writer: SessionWriter,
  options: ReportOptions,
  step: number,
  values: Scalars,
  forRun: Scalars = values,
): void {
  const outlets = outletsOf(options);
  for (const outlet of outlets) {
    const keyed = retag(values, (tag) => KEY_RULES[outlet](options.name, tag));
    writer.to(outlet).scalars(step, keyed);
  }
  writer.except(...outlets).scalars(step, forRun);
}
