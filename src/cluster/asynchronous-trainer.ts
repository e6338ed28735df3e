// Training against parameter servers. Each process steps at its own pace, on variables that the servers hold and that
// only the chief initialises and restores.
import { createPlacedEngine } from '#platform/cluster/host';
import { ConfiguredEngine } from '../engines/create-engine.js';
import type { NativeEngine } from '../engines/native/native-engine.node.js';
import type { Sharing } from '../engines/native/placement.js';
import { VariableOps } from '../engines/native/variables.js';
import { isRecoverable } from '../runtime/errors.js';
import { sizeOf } from '../runtime/value.js';
import { GLOBAL_STEP, type VariableInfo } from '../runtime/variables.js';
import { PausedWhileWaiting } from '../session/ending.js';
import type { Fetches } from '../session/fetch.js';
import type { Hook, Session } from '../session/hook.js';
import { Loop, type LoopParts } from '../session/loop.js';
import { sessionConfig } from './messages.js';
import { describeTask, type Task, taskName } from './tf-config.js';
import { follow, Trainer } from './trainer.js';

/** This variable exists on a server once the chief has put the variables there. A server that restarts loses it. */
const READY = '@ready';

const deviceOn = (server: Task): string => `${taskName(server)}/device:CPU:0`;

/** Assigns the variables, largest first, each to the server that holds the least. Every process gets the same result. */
export function spread(variables: readonly VariableInfo[], serverCount: number): Map<string, number> {
  const loads = new Array<number>(serverCount).fill(0);
  const bySize = variables.toSorted((a, b) => sizeOf(b.shape) - sizeOf(a.shape) || (a.name < b.name ? -1 : 1));
  return new Map(
    bySize.map(({ name, shape }) => {
      const server = loads.indexOf(Math.min(...loads));
      loads[server]! += sizeOf(shape);
      return [name, server];
    }),
  );
}

export class AsynchronousTrainer extends Trainer {
  #engine!: NativeEngine;
  /** On the chief, this creates the readiness markers. On a worker, it throws unless they exist. */
  #ready!: () => unknown;

  override engineFor(variables: readonly VariableInfo[]): ConfiguredEngine {
    const { member } = this;
    const { servers } = member.cluster;
    const device = this.device();
    const serverIndices = spread(variables, servers.length);
    // An optimizer's slots are not among these: a stale change could make a mean square negative.
    const summed = new Set([GLOBAL_STEP, ...variables.filter(({ trainable }) => trainable).map(({ name }) => name)]);
    const sharing: Sharing = {
      ownsVariables: this.isChief,
      deviceOf: (name) => deviceOn(servers[serverIndices.get(name) ?? 0]!),
      addsUp: (name) => summed.has(name),
    };
    const config = sessionConfig(member.cluster, servers, member.timeoutSecs);
    return new ConfiguredEngine(async ({ threads }) => {
      const target = await member.startServer();
      this.#engine = await createPlacedEngine({ target, device, sharing, config }, threads);
      this.#ready = this.#defineReadiness(sharing);
      await this.#connect().catch((error: unknown) => {
        this.#engine.dispose();
        throw error;
      });
      return this.#engine;
    });
  }

  override async run(parts: LoopParts, step: Fetches): Promise<Session> {
    const { workspace, hooks = [], restore } = parts;
    const name = 'ParameterServerHook';
    // A worker's hooks must start from the servers' step, which is past the checkpoint's.
    const joins: Hook = { name, afterCreateSession: () => workspace.noteRun() };
    const opens: Hook = { name, runsLast: true, afterCreateSession: () => this.#ready() };
    let opened: Loop | undefined;
    const loop = await Loop.open({
      ...parts,
      hooks: this.isChief ? [...hooks, opens] : [joins, ...hooks],
      restore: async () => {
        await (opened ? this.#reconnect(opened) : this.#connect());
        return restore?.();
      },
    });
    opened = loop;
    await loop.use(async () => {
      while (await this.#goesOn(loop)) {
        try {
          await loop.runOnce(step);
        } catch (error) {
          // The wait is outside the recovery, so that a server that never returns costs one timeout, and not one for each retry.
          if (isRecoverable(error)) await this.#reconnect(loop);
          await loop.recover(error);
        }
      }
    });
    return loop.session;
  }

  #defineReadiness(sharing: Sharing): () => unknown {
    const call = this.#engine.define((ops) => {
      const markOn = (server: Task) =>
        new VariableOps(ops, READY, { shape: [], dtype: 'int32' }, { ...sharing, deviceOf: () => deviceOn(server) });
      const marks = this.member.cluster.servers.map(markOn);
      return this.isChief
        ? { effects: marks.map((mark) => mark.overwrite(ops.scalar(1))) }
        : { fetches: marks.map((mark) => mark.read()) };
    });
    return () => call([]);
  }

  async #goesOn(loop: Loop): Promise<boolean> {
    const reason = this.member.chiefsOutcome()?.stopReason;
    if (reason) await follow(loop, reason);
    return !loop.shouldStop();
  }

  /** A pause ends this wait. Nothing is saved then, because the variables are out of reach. */
  async #reconnect({ ending }: Loop): Promise<void> {
    const wait = new AbortController();
    try {
      await ending.interruptible(this.#connect(wait.signal));
    } catch (error) {
      wait.abort();
      if (error instanceof PausedWhileWaiting) ending.admitPause();
      throw error;
    }
  }

  /** Returns with a new session, in which every server answers. */
  #connect(signal?: AbortSignal): Promise<void> {
    const { member } = this;
    const { servers, trainers } = member.cluster;
    return member.waitFor(async () => {
      const absent = await member.absentAmong(servers);
      if (absent) return absent;
      try {
        this.#engine.disconnect();
        if (this.isChief) this.#engine.devices();
        else this.#ready();
        return undefined;
      } catch (error) {
        if (!isRecoverable(error)) throw error;
        return this.isChief
          ? servers.map(describeTask).join(' and ')
          : `${describeTask(trainers[0]!)} to put the variables on the parameter servers`;
      }
    }, signal);
  }
}
