import type { Value } from '../runtime/value.js';
import type { RunEvent } from './event.js';

/** A setting of a run, such as its learning rate. */
export type ParamValue = string | number | boolean;

/** Numbers by the tag of their curve. */
export type Scalars = Readonly<Record<string, number>>;

/** An image, or a batch of images. A fetched `Value` is one. */
export interface Pixels {
  /** `[height, width, channels]` with 1, 3 or 4 channels, `[height, width]`, or `[batch, height, width, channels]`. */
  readonly shape: readonly number[];
  /** In row-major order. Floats run from 0 to 1, and integers from 0 to 255. */
  readonly data: Float32Array | Int32Array | Uint8Array | Uint8ClampedArray;
  /** With `bool`, 1 is white. */
  readonly dtype?: string | undefined;
}

/** A server that a single hook can write to, through {@link SessionWriter.to}. */
export type Outlet = 'mlflow' | 'graphite';

/** A destination for logged values. Calls return at once, and never throw because the destination has failed. */
export interface Writer {
  /** Adds a point to each tag's curve. */
  scalars(step: number, values: Scalars): void;
  /** Records the distribution of `values`. */
  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void;
  text(step: number, tag: string, text: string): void;
  /** Records an image, or each image of a batch. */
  image?(step: number, tag: string, pixels: Pixels): void;
  /**
   * Records that something happened at this step. A sink without this method gets the message as a text.
   *
   * @example
   * writer.event(globalStep, { kind: 'phase', message: 'Unfroze the base model' });
   */
  event?(step: number, event: RunEvent): void;
  /** Records the run's settings. */
  params(values: Readonly<Record<string, ParamValue>>): void;
}

/** The writer that hooks get. It writes to all the sinks of the run. */
export interface SessionWriter extends Required<Writer> {
  /**
   * Returns a writer for one server alone. It uses the run's sink for that server, or else the address in the
   * environment, and throws if there is neither. All hooks share one MLflow run. Tags are sent as given, also during
   * an evaluation.
   *
   * @example
   * writer.to('mlflow').scalars(globalStep, { queue_length: queue.length });
   */
  to(outlet: Outlet): SessionWriter;
  /** Returns a writer for all the run's sinks except those of these servers. */
  except(...outlets: Outlet[]): SessionWriter;
}
