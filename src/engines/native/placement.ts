// Where an engine's work runs and where its variables live. This is the only difference between the engines of a single
// process and of each kind of cluster.
import type { Message } from './protobuf.js';

export interface Placement {
  /** The server that runs the session, or an empty string for a local session. */
  readonly target: string;
  /** More fields of the session's ConfigProto. */
  readonly config?: Message;
  /** The device that computes. If it is empty, TensorFlow chooses, and prefers a GPU. */
  readonly device: string;
  readonly sharing?: Sharing;
  readonly replicas?: Replicas;
}

/** Describes variables that other processes use at the same time. */
export interface Sharing {
  /** False if another process sets the variables. This process's calls of `write` are then ignored. */
  readonly ownsVariables: boolean;
  deviceOf(variable: string): string;
  /**
   * Whether a run adds its change to the variable, so that concurrent runs all count. Otherwise the last write wins.
   */
  addsUp(variable: string): boolean;
}

/** The processes that `allReduce` sums over. */
export interface Replicas {
  readonly count: number;
  readonly timeoutSecs: number;
}
