// A user's function, traced once for each set of input types, and again when it has come to compute something else.
import { LRUCache } from 'lru-cache';
import { randomKey, uniformAt } from '../graph/random.js';
import { TraceError } from '../runtime/errors.js';
import { mapValues } from '../runtime/records.js';
import { formatType, sizeOf, Value } from '../runtime/value.js';
import { errorAt } from './call-site.js';
import { checkTfjs } from './internals.js';
import { type Field, FieldWatch, layerFields } from './layers/layer-fields.js';
import { type GraphFunction, type Lifetime, RecordedTrace } from './recorded-trace.js';
import { Recording, type RecordingOptions } from './recording.js';
import { countOps, isSameStep, locateChange, type OpCounts } from './same-step.js';
import type { Encoder, InputTypes, Trace } from './trace.js';
import type { TracedTensor } from './traced-tensor.js';
import { VariableStore } from './variable-store.js';

export const MOST_TRACES_KEPT = 32;

/** A second run of a function this small costs a few milliseconds. */
const MOST_NODES_CHECKED = 2000;

export interface TracedFunctionOptions {
  /** Shared by the modes of one model. */
  readonly variables?: VariableStore | undefined;
  /** True when the function builds a training step, in which dropout and batch norm should be told so. */
  readonly training?: boolean | undefined;
  readonly replicas?: number | undefined;
  /** Whether the function runs code of the user's, which may read any JavaScript value. `refresh` then runs it again. */
  readonly runsOwnCode?: (() => boolean) | undefined;
  /** Fields that the function reads, other than those of layers. Any change to one makes the traces stale. */
  readonly dependsOn?: (() => Field[]) | undefined;
}

type Batch = Parameters<Encoder['encode']>[0];

interface Run<Outputs> {
  readonly recording: Recording;
  readonly trace: RecordedTrace<Outputs>;
}

/** The first trace since the function last changed. Later runs are compared with it. */
interface Reference {
  readonly types: InputTypes;
  readonly recording: Recording;
  /** The same run without the gradients, if the function runs the user's code. */
  probe: Recording | undefined;
  fields: FieldWatch;
  readonly dependencies: FieldWatch;
}

export class TracedFunction<Outputs> {
  readonly variables: VariableStore;
  readonly #fn: GraphFunction<Outputs>;
  readonly #options: TracedFunctionOptions;
  readonly #cache = new LRUCache<string, Run<Outputs>>({ max: MOST_TRACES_KEPT });
  #lifetime: Lifetime = { isOver: false };
  #reference: Reference | undefined;
  /** How many traces have been made since the function last changed. */
  #traced = 0;
  #hasCheckedRepeatable = false;

  constructor(fn: GraphFunction<Outputs>, options: TracedFunctionOptions = {}) {
    checkTfjs();
    this.variables = options.variables ?? new VariableStore();
    this.#fn = fn;
    this.#options = options;
  }

  /** The same object for the same types, until it is dropped from the cache or becomes stale. */
  trace(types: InputTypes): Trace<Outputs> {
    this.noticeEdits();
    const signature = describeTypes(types);
    return (this.#cache.get(signature) ?? this.#keep(types, this.#run(types))).trace;
  }

  /** Makes the traces stale if a field of a layer has been set so that the step differs. Cheap enough for every step. */
  noticeEdits(): void {
    const reference = this.#reference;
    if (reference?.dependencies.hasChanged()) this.invalidate();
    else if (reference?.fields.hasChanged()) this.#compare(reference);
  }

  /**
   * Like `noticeEdits`, but also finds a change in any JavaScript value that the user's code reads, by running that code
   * again. For such a change, it returns what changed and on which line.
   */
  refresh(): string | undefined {
    const reference = this.#reference;
    if (!reference?.probe || reference.dependencies.hasChanged()) return void this.noticeEdits();
    const { types, probe } = reference;
    const now = this.#run(types, { isProbe: true }).recording;
    if (isSameStep(probe, now)) {
      reference.fields = watchLayers(now);
      return undefined;
    }
    const again = this.#run(types, { isProbe: true, withSites: true }).recording;
    if (!isSameStep(now, again)) throw unrepeatable(locateChange(now, again));
    return this.#compare(reference, again) ? locateChange(probe, again) : undefined;
  }

  /** Makes every trace so far stale. */
  invalidate(): void {
    this.#lifetime.isOver = true;
    this.#lifetime = { isOver: false };
    this.#cache.clear();
    this.#reference = undefined;
    this.#traced = 0;
  }

  /** A watch on the layers that were built outside the function, from now on. */
  watchLayers(): FieldWatch {
    return this.#reference ? watchLayers(this.#reference.recording) : new FieldWatch([]);
  }

  /** Counts the ops of the step as it is traced now. The count is made on the first call of the result. */
  opCounter(): () => OpCounts {
    const { recording } = this.#reference!;
    let counts: OpCounts | undefined;
    return () => (counts ??= countOps(recording));
  }

  /** Runs the function so that each of its tensors can be read. No variable changes. */
  runEagerly(batch: Batch, read: (name: string) => Value): Outputs {
    return this.#run(batch, { valueOfLeaf: (leaf) => valueInDryRun(leaf, batch, read) }).trace.outputs;
  }

  #keep(types: InputTypes, run: Run<Outputs>, probe?: Recording): Run<Outputs> {
    const { recording } = run;
    this.#reference ??= {
      types: typesOf(types),
      recording,
      probe: probe ?? this.#probe(types, recording),
      fields: watchLayers(recording),
      dependencies: new FieldWatch(this.#options.dependsOn?.() ?? []),
    };
    const signature = describeTypes(types);
    if (++this.#traced > MOST_TRACES_KEPT) this.#warnOfChurn(signature);
    this.#cache.set(signature, run);
    return run;
  }

  #probe(types: InputTypes, recording: Recording): Recording | undefined {
    if (this.#options.runsOwnCode?.()) return this.#run(types, { isProbe: true }).recording;
    if (!this.#options.runsOwnCode) this.#checkRepeatable(recording, types);
    return undefined;
  }

  /** Traces the function in full, and keeps the result if it differs. Tells whether it did. */
  #compare(reference: Reference, probe?: Recording): boolean {
    const { types } = reference;
    const lifetime = { isOver: false };
    const run = this.#run(types, {}, lifetime);
    if (isSameStep(reference.recording, run.recording)) {
      reference.probe = probe ?? this.#probe(types, run.recording);
      reference.fields = watchLayers(run.recording);
      return false;
    }
    this.invalidate();
    this.#lifetime = lifetime;
    this.#keep(types, run, probe);
    return true;
  }

  #run(given: InputTypes, overrides: Partial<RecordingOptions> = {}, lifetime = this.#lifetime): Run<Outputs> {
    const types = typesOf(given);
    const recordAgain = (changes: Partial<RecordingOptions>): Recording => {
      const again = this.#run(types, { ...overrides, ...changes });
      for (const { extension } of recording.sections) if (extension) again.trace.extend(extension);
      return again.recording;
    };
    let redrawn: Recording | undefined;
    const redraw = (seed: number): Recording => {
      if (redrawn?.options.seed !== seed) redrawn = recordAgain({ seed });
      return redrawn;
    };
    const { training, replicas = 1 } = this.#options;
    const recording: Recording = new Recording({
      store: this.variables,
      training,
      replicas,
      seed: 0,
      redraw,
      retraceWithSites: () => recordAgain({ withSites: true }),
      ...overrides,
    });
    return { recording, trace: new RecordedTrace(recording, this.#fn, types, lifetime) };
  }

  #checkRepeatable(recording: Recording, types: InputTypes): void {
    if (this.#hasCheckedRepeatable || this.#options.training === false) return;
    this.#hasCheckedRepeatable = true;
    if (recording.graph.nodes.length > MOST_NODES_CHECKED) return;
    const second = this.#run(types).recording;
    // A first run may fill a cache, so a difference counts only if a third run differs again.
    if (isSameStep(recording, second) || isSameStep(second, this.#run(types).recording)) return;
    this.variables.warnOnce(
      'unrepeatable',
      () =>
        'The graph function built a different step when it ran again, so it depends on something like a ' +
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

/** A batch is its own signature, and a trace must not keep its data. */
function typesOf(batch: InputTypes): InputTypes {
  return mapValues(batch, ({ shape, dtype }) => ({ shape, dtype }));
}

/** A layer that the function builds anew on each run cannot be changed from outside. */
function watchLayers({ layers }: Recording): FieldWatch {
  return new FieldWatch(layerFields([...layers.roots].filter((layer) => !layers.birthplaceOf(layer))));
}

function unrepeatable(change: string): TraceError {
  return new TraceError(
    `The step is different each time that it is traced: ${change}. It reads something like a counter or the time, ` +
      'which a compiled step cannot follow. Use globalStep(), a variable or feedable().',
  );
}
