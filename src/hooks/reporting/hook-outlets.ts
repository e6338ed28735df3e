// How a hook with `useMlflow` or `useGraphite` logs: to those servers under deepr's keys, and to the run's other sinks.
// This is the one place where a built-in hook looks behind its session's writer, so that all of them share one MLflow run.
import type { Session } from '../../session/hook.js';
import { declareOutlets, type OutletOptions, outletsOf } from '../../sinks/outlets.js';
import { RunSinks } from '../../sinks/run-sinks.js';
import { RunWriter } from '../../sinks/run-writer.js';
import { type Outlet, outcomeOf, retag } from '../../sinks/sink.js';
import type { Scalars, Writer } from '../../sinks/writer.js';

const KEY_RULES: Record<Outlet, (name: string | undefined, tag: string) => string> = {
  graphite: (name, tag) => (name ? `${name}.${tag}` : tag),
  mlflow: (name, tag) => (name ? `${name}_${tag}` : tag).replaceAll(':', '-'),
};

/** For sessions that have no sinks of their own. The last of their hooks to close also closes these. */
const standIns = new WeakMap<Session, { sinks: RunSinks; users: Set<HookOutlets> }>();

export class HookOutlets {
  readonly #owner: string;
  readonly #name: string | undefined;
  readonly #outlets: readonly Outlet[];
  #session: Session | undefined;
  #targets: { outlet: Outlet; writer: Pick<Writer, 'scalars'> }[] = [];

  constructor(hook: { readonly name: string }, options: OutletOptions) {
    declareOutlets(hook, hook.name, options);
    this.#owner = hook.name;
    this.#name = options.name;
    this.#outlets = outletsOf(options);
  }

  /** Throws if a server that was asked for has no address. */
  open(session: Session): void {
    if (this.#session === session) return;
    this.#session = session;
    this.#targets = this.#outlets.map((outlet) => {
      const sinks = session.writer instanceof RunWriter ? session.writer.sinks : this.#joinStandIn(session);
      return { outlet, writer: sinks.outlet(outlet, this.#owner) };
    });
  }

  /** Sends `values` to the servers that the hook asked for, and `forRun` to the rest of the session's sinks. */
  scalars(step: number, values: Scalars, forRun: Scalars = values): void {
    for (const { outlet, writer } of this.#targets) {
      const keyed = retag(values, (tag) => KEY_RULES[outlet](this.#name, tag));
      writer.scalars(step, keyed);
    }
    if (Object.keys(forRun).length === 0) return;
    const writer = this.#session?.writer;
    if (writer instanceof RunWriter) writer.scalarsExcept(this.#outlets, step, forRun);
    else writer?.scalars(step, forRun);
  }

  async close(error?: unknown): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    this.#targets = [];
    const standIn = session && standIns.get(session);
    if (!standIn?.users.delete(this) || standIn.users.size > 0) return;
    await standIn.sinks.close(outcomeOf(error, session?.stopReason));
  }

  #joinStandIn(session: Session): RunSinks {
    const standIn = standIns.get(session) ?? { sinks: new RunSinks(), users: new Set() };
    standIns.set(session, standIn);
    standIn.users.add(this);
    const { mode, globalStep, modelDir, restoredFrom } = session;
    standIn.sinks.open({ mode, globalStep, modelDir, restoredFrom: restoredFrom?.path });
    return standIn.sinks;
  }
}
