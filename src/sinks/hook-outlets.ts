// How a hook with `useMlflow` or `useGraphite` logs: to those servers under deepr's keys, and to the run's other sinks.
import { type OutletOptions, outletsOf } from './outlets.js';
import { originOf, RunSinks } from './run-sinks.js';
import { type Outlet, outcomeOf, type RunStart, retag } from './sink.js';
import type { Writer } from './writer.js';

export { declareOutlets, type OutletOptions } from './outlets.js';

type Scalars = Readonly<Record<string, number>>;

/** What outlets need to know of a session. */
export interface LoggingSession extends Pick<RunStart, 'mode' | 'globalStep' | 'modelDir'> {
  readonly writer: Writer;
  readonly restoredFrom?: { readonly path: string | undefined } | undefined;
  readonly stopReason?: { readonly kind: string; readonly message: string } | undefined;
}

const KEY_RULES: Record<Outlet, (name: string | undefined, tag: string) => string> = {
  graphite: (name, tag) => (name ? `${name}.${tag}` : tag),
  mlflow: (name, tag) => (name ? `${name}_${tag}` : tag).replaceAll(':', '-'),
};

/** For sessions that have no sinks of their own. Their hooks still share one MLflow run, which the last one closes. */
const standIns = new WeakMap<LoggingSession, { sinks: RunSinks; users: Set<HookOutlets> }>();

export class HookOutlets {
  readonly #owner: string;
  readonly #name: string | undefined;
  readonly #outlets: readonly Outlet[];
  #session: LoggingSession | undefined;
  #targets: { outlet: Outlet; writer: Pick<Writer, 'scalars'> }[] = [];

  constructor(owner: string, options: OutletOptions) {
    this.#owner = owner;
    this.#name = options.name;
    this.#outlets = outletsOf(options);
  }

  /** Throws if a server that was asked for has no address. */
  open(session: LoggingSession): void {
    if (this.#session === session) return;
    this.#session = session;
    this.#targets = this.#outlets.map((outlet) => {
      const sinks = originOf(session.writer)?.sinks ?? this.#joinStandIn(session);
      return { outlet, writer: sinks.outlet(outlet, this.#owner) };
    });
  }

  /** Sends `values` to the servers that the hook asked for, and `forRun` to the rest of the session's sinks. */
  scalars(step: number, values: Scalars, forRun: Scalars = values): void {
    for (const { outlet, writer } of this.#targets) {
      writer.scalars(
        step,
        retag(values, (tag) => KEY_RULES[outlet](this.#name, tag)),
      );
    }
    const writer = this.#session?.writer;
    if (!writer || Object.keys(forRun).length === 0) return;
    const origin = originOf(writer);
    if (origin) origin.scalarsExcept(this.#outlets, step, forRun);
    else writer.scalars(step, forRun);
  }

  async close(error?: unknown): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    this.#targets = [];
    const standIn = session && standIns.get(session);
    if (!standIn?.users.delete(this) || standIn.users.size > 0) return;
    await standIn.sinks.close(outcomeOf(error, session?.stopReason));
  }

  #joinStandIn(session: LoggingSession): RunSinks {
    const standIn = standIns.get(session) ?? { sinks: new RunSinks(), users: new Set() };
    standIns.set(session, standIn);
    standIn.users.add(this);
    const { mode, globalStep, modelDir, restoredFrom } = session;
    standIn.sinks.open({ mode, globalStep, modelDir, restoredFrom: restoredFrom?.path });
    return standIn.sinks;
  }
}
