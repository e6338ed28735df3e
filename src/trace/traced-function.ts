// A user's function, traced once for each set of input types.
import { LRUCache } from 'lru-cache';
import { randomKey, uniformAt } from '../graph/random.js';
import { mapValues } from '../runtime/records.js';
import { formatType, sizeOf, Value } from '../runtime/value.js';
import { errorAt } from './call-site.js';
import { checkTfjs } from './internals.js';
import { type GraphFunction, RecordedTrace } from './recorded-trace.js';
import { Recording, type RecordingOptions } from './recording.js';
import { isSameStep } from './repeatable.js';
import type { Encoder, InputTypes, Trace } from './trace.js';
import type { TracedTensor } from './traced-tensor.js';
import { VariableStore } from './variable-store.js';
import { StandIn } from './variables/stand-in.js';

export const MOST_TRACES_KEPT = 32;

/** A second run of a function this small costs a few milliseconds. */
const MOST_NODES_CHECKED = 2000;

export interface TracedFunctionOptions {
  /** Shared by the modes of one model. */
  readonly variables?: VariableStore | undefined;
  /** True when the function builds a training step, in which dropout and batch norm should be told so. */
  readonly training?: boolean | undefined;
  readonly replicas?: number | undefined;
}

type Batch = Parameters<Encoder['encode']>[0];

interface Run<Outputs> {
  readonly recording: Recording;
  readonly trace: RecordedTrace<Outputs>;
}

export class TracedFunction<Outputs> {
  readonly variables: VariableStore;
  readonly #fn: GraphFunction<Outputs>;
  readonly #options: TracedFunctionOptions;
  readonly #cache = new LRUCache<string, Run<Outputs> & { trainable: string }>({ max: MOST_TRACES_KEPT });
  #traced = 0;

  constructor(fn: GraphFunction<Outputs>, options: TracedFunctionOptions = {}) {
    checkTfjs();
    this.variables = options.variables ?? new VariableStore();
    this.#fn = fn;
    this.#options = options;
  }

  /** The same object for the same types, until it is dropped from the cache or a layer is frozen or thawed. */
  trace(types: InputTypes): Trace<Outputs> {
    const signature = describeTypes(types);
    const cached = this.#cache.get(signature);
    if (cached && cached.trainable === describeTrainable(cached.recording)) return cached.trace;
    const run = this.#run(types);
    if (++this.#traced === 1) this.#checkRepeatable(run.recording, types);
    if (this.#traced > MOST_TRACES_KEPT) this.#warnOfChurn(signature);
    this.#cache.set(signature, { ...run, trainable: describeTrainable(run.recording) });
    return run.trace;
  }

  /** Runs the function so that each of its tensors can be read. No variable changes. */
  runEagerly(batch: Batch, read: (name: string) => Value): Outputs {
    return this.#run(batch, { valueOfLeaf: (leaf) => valueInDryRun(leaf, batch, read) }).trace.outputs;
  }

  #run(given: InputTypes, overrides: Partial<RecordingOptions> = {}): Run<Outputs> {
    // A batch is its own signature, and the trace must not keep its data.
    const types = mapValues(given, ({ shape, dtype }) => ({ shape, dtype }));
    let redrawn: Recording | undefined;
    const redraw = (seed: number): Recording => {
      if (redrawn?.options.seed === seed) return redrawn;
      const again = this.#run(types, { ...overrides, seed });
      for (const { extension } of recording.sections) if (extension) again.trace.extend(extension);
      redrawn = again.recording;
      return redrawn;
    };
    const { training, replicas = 1 } = this.#options;
    const recording: Recording = new Recording({
      store: this.variables,
      training,
      replicas,
      seed: 0,
      redraw,
      ...overrides,
    });
    return { recording, trace: new RecordedTrace(recording, this.#fn, types) };
  }

  #checkRepeatable(recording: Recording, types: InputTypes): void {
    if (this.#options.training === false || recording.graph.nodes.length > MOST_NODES_CHECKED) return;
    if (isSameStep(recording, this.#run(types).recording)) return;
    this.variables.warnOnce(
      'unrepeatable',
      () =>
        'The graph or model function built a different step when it ran again, so it depends on something like a ' +
        'counter or the time. Such a value is frozen into the step. Use globalStep(), a variable or feedable().',
    );
  }

  #warnOfChurn(signature: string): void {
    this.variables.warnOnce(
      'churn',
      () =>
        `The function has been traced and compiled for more than ${MOST_TRACES_KEPT} input shapes, lately ` +
        `${signature}, which is slow. Pad the batches to a few fixed shapes, as Dataset.bucketByLength does.`,
    );
  }
}

function valueInDryRun({ provenance }: TracedTensor, batch: Batch, read: (name: string) => Value): Value {
  const { origin, node, section } = provenance;
  const { feedables, encoders, options, variables } = section.recording;
  switch (origin.kind) {
    case 'variable':
      // A run with another seed is there to answer `read`, so it cannot ask.
      return options.seed === 0 ? read(origin.name) : variables.initialValue(origin.name, options.seed);
    case 'input':
      return (feedables.get(origin.name) ?? encoders.get(origin.name)?.encode(batch) ?? batch[origin.name]) as Value;
    case 'random': {
      const key = randomKey(0);
      const data = Float32Array.from({ length: sizeOf(node.shape) }, (_, at) => uniformAt(key, origin.site, at));
      return new Value(node.shape, 'float32', data);
    }
    default:
      throw errorAt("A dry run makes no update, so an optimizer's tensors have no value in it.");
  }
}

function describeTypes(types: InputTypes): string {
  const described = Object.entries(types).map(([name, type]) => `${JSON.stringify(name)}: ${formatType(type)}`);
  return described.sort().join(', ');
}

function describeTrainable({ variables }: Recording): string {
  return variables
    .trainable()
    .filter((variable) => !StandIn.is(variable))
    .map(({ id }) => id)
    .join();
}
