// The interface between graphs and whatever runs them. An engine knows nothing of hooks, steps or user code.
import type { Node, NodeOf } from '../graph/graph.js';
import type { Feed, TensorData, TensorType, Value } from '../runtime/value.js';

/** Holds a set of variables, and compiles programs that read and assign them. */
export interface Engine {
  /**
   * Throws a `ResourceExhaustedError` if these variables cannot all fit. It is called before their initial values are
   * computed.
   */
  checkRoom?(variables: readonly TensorType[]): void;
  /** Creates the variable, or overwrites it with a value of the same type. The data is copied. */
  write(name: string, value: Value): void;
  /** A copy of the variable's elements. */
  read(name: string): TensorData;
  /** The value of a scalar variable. The session reads the step after every run, so this should be cheap. */
  readScalar(name: string): number;
  /**
   * Compiles a program that computes `outputs`, which come from one graph, and makes the assignments that they depend
   * on. Every variable that they touch must have been written, and none may be assigned twice.
   */
  compile(outputs: readonly Node[]): Promise<Program>;
  /** Frees the variables and every program. */
  dispose(): void;
}

/** A compiled graph. Its results can be read until its engine runs anything else. */
export interface Program {
  readonly inputs: readonly NodeOf<'input'>[];
  /** Takes one feed for each of `inputs`, of exactly its type. A run that throws assigns nothing. */
  run(feeds: readonly Feed[]): void;
  /** Has the same effect as `run`, and also times each op. */
  profile(feeds: readonly Feed[]): OpTiming[];
  /** True for every output, and for any scalar that the program computes anyway and keeps. */
  holds(node: Node): boolean;
  /** A copy of the elements of a node that the program holds. */
  read(node: Node): TensorData;
  readScalar(node: Node): number;
  dispose(): void;
}

/** The time taken by one op, or by several that were fused. */
export interface OpTiming {
  readonly name: string;
  /** The nodes that the op computes, if the engine knows them. */
  readonly nodes?: readonly Node[] | undefined;
  /** The start time, as `performance.now()` measures it. */
  readonly startMs: number;
  readonly durationMs: number;
}

/** The options that every engine takes. */
export interface EngineOptions {
  /** The most threads that a step may use. The default suits the machine. */
  readonly threads?: number | undefined;
}

export type EngineFactory = (options: EngineOptions) => Promise<Engine>;
