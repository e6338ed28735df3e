// The servers that a single hook can ask for, and which hooks have asked.
import { environmentVariable } from '#platform/runtime/host';
import { InvalidArgumentError } from '../runtime/errors.js';
import { GraphiteSink } from './graphite/graphite-sink.js';
import { MlflowSink } from './mlflow/mlflow-sink.js';
import type { Outlet, Sink } from './sink.js';

/** The options with which a hook sends its own values to a server. */
export interface OutletOptions {
  /** A prefix of the keys in MLflow, and a part of the paths in Graphite. */
  readonly name?: string | undefined;
  readonly useMlflow?: boolean | undefined;
  readonly useGraphite?: boolean | undefined;
}

const OUTLETS = {
  graphite: {
    option: 'useGraphite',
    variable: 'GRAPHITE_HOST',
    example: 'new GraphiteSink({ host })',
    create: () => new GraphiteSink(),
  },
  mlflow: {
    option: 'useMlflow',
    variable: 'MLFLOW_TRACKING_URI',
    example: 'new MlflowSink({ trackingUri })',
    create: () => new MlflowSink(),
  },
} as const satisfies Record<Outlet, unknown>;

export function outletsOf(options: OutletOptions): Outlet[] {
  return (Object.keys(OUTLETS) as Outlet[]).filter((outlet) => options[OUTLETS[outlet].option]);
}

/** A sink for the server that the environment names. */
export function createOutletSink(outlet: Outlet, owner: string): Sink {
  const { option, variable, example, create } = OUTLETS[outlet];
  if (environmentVariable(variable) !== undefined) return create();
  throw new InvalidArgumentError(
    `${owner} has "${option}", but no address to send to. Set ${variable}, or add ${example} to the run's sinks.`,
  );
}

const declared = new WeakMap<object, { owner: string; outlet: Outlet }[]>();

/** Lets a run check the addresses of a hook, or of a hook factory, long before that hook starts. */
export function declareOutlets(hook: object, owner: string, options: OutletOptions): void {
  declared.set(
    hook,
    outletsOf(options).map((outlet) => ({ owner, outlet })),
  );
}

export function outletsDeclaredBy(hook: object): { owner: string; outlet: Outlet }[] {
  return declared.get(hook) ?? [];
}
