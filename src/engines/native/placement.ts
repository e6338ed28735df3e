// Where an engine's work runs and where its variables live. A lone process and each kind of cluster differ in this alone.
import type { Message } from './protobuf.js';

export interface Placement {
  /** The server that runs the session. Empty for none. */
  readonly target: string;
  /** More fields of the session's ConfigProto. */
  readonly config?: Message;
  /** The device that computes. If it is empty, TensorFlow chooses, and prefers a GPU. */
  readonly device: string;
  readonly sharing?: Sharing;
  readonly replicas?: Replicas;
}

/** For variables that other processes use at the same time. */
export interface Sharing {
  /** False for a process that joins variables which another has set. Its writes are dropped. */
  readonly ownsVariables: boolean;
  deviceOf(variable: string): string;
  /** Whether a run adds its change to the variable, so that runs that overlap all count. If not, the last one wins. */
  addsUp(variable: string): boolean;
}

/** The processes that `allReduce` sums over. */
export interface Replicas {
  readonly count: number;
  readonly timeoutSecs: number;
}
