// A function of declared inputs, traced once for each set of shapes that it meets.
import type { Batch, Signature } from '../data/batch.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { filterValues, mapValues } from '../runtime/records.js';
import { type DType, formatShape } from '../runtime/value.js';
import { type Handle, type Trace, UpdateOp } from '../trace/trace.js';
import type { TracedFunction } from '../trace/traced-function.js';

/** An input of a graph. A `null` length may differ from run to run. */
export class Placeholder {
  constructor(
    readonly shape: readonly (number | null)[],
    readonly dtype: DType | 'string',
  ) {}
}

function placeholdersFor(sample: Signature): Record<string, Placeholder> {
  return mapValues(
    sample,
    ({ shape, dtype }) =>
      new Placeholder(
        shape.map(() => null),
        dtype,
      ),
  );
}

export class StepGraph<Outputs = unknown> {
  /** The trace whose tensors callers and hooks hold. */
  readonly first: Trace<Outputs>;
  readonly outputs: Outputs;

  constructor(
    readonly traced: TracedFunction<Outputs>,
    public placeholders: Readonly<Record<string, Placeholder>>,
    readonly firstSignature: Signature,
  ) {
    this.first = traced.trace(firstSignature);
    this.outputs = this.first.outputs;
  }

  /** A graph whose inputs are the columns of `sample`. Later batches may differ from it in any length. */
  static fromSample<Outputs>(traced: TracedFunction<Outputs>, sample: Signature): StepGraph<Outputs> {
    // A new call must not use traces that were made before a value changed.
    traced.refresh();
    const signature = mapValues(sample, ({ shape, dtype }) => ({ shape, dtype }));
    return new StepGraph(traced, placeholdersFor(sample), signature);
  }

  /** For a graph whose sample was a guess: its inputs become the columns of the first real batch. */
  adopt(batch: Signature): void {
    const placeholders = placeholdersFor(batch);
    if (JSON.stringify(placeholders) === JSON.stringify(this.placeholders)) return;
    this.placeholders = placeholders;
    this.traced.invalidate();
  }

  /** What can be fetched by name in one of its traces, other than variables and inputs. */
  namesIn(trace: Trace): ReadonlyMap<string, Handle> {
    return trace.named;
  }

  /**
   * The named tensors that hooks are offered. Update ops are left out, so that a hook that logs them all does not
   * train.
   */
  namedTensors(): Record<string, Handle> {
    return filterValues(Object.fromEntries(this.namesIn(this.first)), (handle) => !(handle instanceof UpdateOp));
  }

  /** The types to trace for. An input that `batch` lacks keeps its previous type, with the batch size of the others. */
  signatureFor(batch: Batch, previous: Signature): Signature {
    const declared = Object.entries(this.placeholders);
    const batchSize = declared.map(([name, { shape }]) => shape[0] === null && batch[name]?.shape[0]).find(Boolean);
    return mapValues(this.placeholders, ({ shape: allowed, dtype }, name) => {
      const shape = batch[name]?.shape;
      if (!shape) {
        const kept = previous[name]!.shape;
        return { dtype, shape: allowed[0] === null && batchSize ? kept.with(0, batchSize) : kept };
      }
      if (shape.length !== allowed.length || shape.some((length, axis) => length !== (allowed[axis] ?? length))) {
        throw new InvalidArgumentError(
          `The input "${name}" takes shape ${formatShape(allowed)}, but got ${formatShape(shape)}.`,
        );
      }
      return { dtype, shape };
    });
  }
}
