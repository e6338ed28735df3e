// A function of declared inputs, traced once for each set of shapes that it meets.
import type { Tensor } from '@tensorflow/tfjs';
import type { Batch, Signature } from '../data/batch.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { type DType, formatShape, type Shape } from '../runtime/value.js';
import { isHandle } from '../trace/handles.js';
import type { Handle, Trace } from '../trace/trace.js';
import { TracedFunction } from '../trace/traced-function.js';
import { VariableStore } from '../trace/variable-store.js';

/** An input of a graph. A `null` length may differ from run to run. */
export class Placeholder {
  constructor(
    readonly shape: readonly (number | null)[],
    readonly dtype: DType | 'string',
  ) {}
}

/** Declares an input of {@link defineGraph}. It is float32 unless told otherwise. */
export function placeholder(shape: readonly (number | null)[], options: { readonly dtype?: DType } = {}): Placeholder {
  checkArgument('placeholder: the shape', shape, rule('a list of lengths, such as [null, 2]', Array.isArray));
  for (const length of shape) checkArgument('placeholder: a length', length, is.orNull(is.positiveInteger));
  checkOptions('placeholder', options, { dtype: is.oneOf('float32', 'int32', 'bool') });
  return new Placeholder([...shape], options.dtype ?? 'float32');
}

/** A graph that sessions can run. Make one with {@link defineGraph}. */
export interface Graph<Outputs = unknown> {
  /** What the graph's function returned: the things to fetch. */
  readonly outputs: Outputs;
}

type Traced<Outputs> = Pick<TracedFunction<Outputs>, 'trace' | 'variables'>;

export class StepGraph<Outputs = unknown> implements Graph<Outputs> {
  /** The trace whose tensors callers and hooks hold. */
  readonly first: Trace<Outputs>;
  readonly outputs: Outputs;

  constructor(
    readonly traced: Traced<Outputs>,
    readonly placeholders: Readonly<Record<string, Placeholder>>,
    readonly firstSignature: Signature,
    /** The same function on the same variables, with traces that no other session has. */
    readonly fork: () => Traced<Outputs> = () => traced,
  ) {
    this.first = traced.trace(firstSignature);
    this.outputs = this.first.outputs;
  }

  /** A graph whose inputs are the columns of `sample`. Later batches may differ from it in any length. */
  static fromSample<Outputs>(
    traced: Traced<Outputs>,
    sample: Signature,
    fork?: () => Traced<Outputs>,
  ): StepGraph<Outputs> {
    const signature = mapValues(sample, ({ shape, dtype }) => ({ shape, dtype }));
    const anyLengths = (shape: Shape) => shape.map(() => null);
    const placeholders = mapValues(sample, ({ shape, dtype }) => new Placeholder(anyLengths(shape), dtype));
    return new StepGraph(traced, placeholders, signature, fork);
  }

  /** What can be fetched by name in one of its traces, other than variables and inputs. */
  namesIn(trace: Trace): ReadonlyMap<string, Handle> {
    return trace.named;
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

/** The result of {@link defineGraph}, whose outputs also go by their keys. */
class DefinedGraph<Outputs> extends StepGraph<Outputs> {
  override namesIn({ outputs, named }: Trace): ReadonlyMap<string, Handle> {
    const entries = isHandle(outputs) || Array.isArray(outputs) ? [] : Object.entries(outputs ?? {});
    const isFree = ([key, output]: [string, unknown]): boolean => isHandle(output) && !this.traced.variables.get(key);
    return new Map([...(entries.filter(isFree) as [string, Handle][]), ...named]);
  }
}

export const isGraph = rule('the result of defineGraph()', (value) => value instanceof StepGraph);

// Not 1, which broadcasts and squeezes as no other length does.
const STAND_IN_LENGTH = 2;

/**
 * Traces `build` into a graph. It runs at once, and again for each new set of input shapes, on tensors that have
 * shapes and no values.
 */
export function defineGraph<Names extends string, Outputs>(
  inputs: Readonly<Record<Names, Placeholder>>,
  build: (inputs: Record<Names, Tensor>) => Outputs,
): Graph<Outputs> {
  checkArgument('defineGraph: the inputs', inputs, is.object);
  checkArgument('defineGraph: the second argument', build, is.function);
  const isPlaceholder = rule('the result of placeholder()', (value) => value instanceof Placeholder);
  const signature = mapValues<Placeholder, Signature[string]>(inputs, (input, name) => {
    checkArgument(`defineGraph: the input "${name}"`, input, isPlaceholder);
    return { dtype: input.dtype, shape: input.shape.map((length) => length ?? STAND_IN_LENGTH) };
  });
  const variables = new VariableStore();
  const fork = () => new TracedFunction((tensors) => build(tensors as Record<Names, Tensor>), { variables });
  return new DefinedGraph(fork(), inputs, signature, fork);
}

function mapValues<From, To>(
  record: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}
