// A user's function, traced once for each set of input types, and again when its computation changes.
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
import { isSameStep, locateChange, opsOf, type StepChange, type StepOps } from './same-step.js';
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
  ops?: StepOps;
}

/** The first trace since the function last changed. Later runs are compared with it. */
interface Reference {
  readonly types: InputTypes;
  readonly recording: Recording;
  /** The same run without TF.js's own layers and gradients, if the function runs the user's code. */
  probe: Recording | undefined;
  fields: FieldWatch;
  readonly dependencies: FieldWatch;
}

export class TracedFunction<Outputs> {
  readonly variables: VariableStore;
  readonly #fn: GraphFunction<Outputs>;
  readonly #options: TracedFunctionOptions;
  readonly #cache = new LRUCache<string, Run<unknown>>({ max: MOST_TRACES_KEPT });
  #lifetime: Lifetime = { isOver: false };
  #reference: Reference | undefined;
  /** How many traces have been made since the function last changed. */
  #traced = 0;
  #hasCheckedRepeatable = false;
  /** For a fork, the function that it was forked from, which alone looks for changes. */
  #origin: TracedFunction<Outputs> | undefined;
  /** The latest change that was found on each line of the user's code. */
  readonly #changes = new Map<string, StepChange>();

  constructor(fn: GraphFunction<Outputs>, options: TracedFunctionOptions = {}) {
    checkTfjs();
    this.variables = options.variables ?? new VariableStore();
    this.#fn = fn;
    this.#options = options;
  }

  /** A new object after each change. */
  get version(): object {
    return this.#lifetime;
  }

  /** What has changed in the user's code so far. */
  get changes(): StepChange[] {
    return [...this.#changes.values()];
  }

  /** The same object for the same types, until it is dropped from the cache or becomes stale. */
  trace(types: InputTypes): Trace<Outputs> {
    return this.#runFor(types).trace;
  }

  /** The same function with traces of its own, for a session to extend. They become stale along with this one's. */
  fork(): TracedFunction<Outputs> {
    const fork = new TracedFunction(this.#fn, { ...this.#options, variables: this.variables });
    fork.#origin = this;
    return fork;
  }

  /** Makes the traces stale if a field of a layer has been set so that the step differs. Cheap enough for every step. */
  noticeEdits(): boolean {
    const reference = this.#reference;
    if (reference?.dependencies.hasChanged()) this.invalidate();
    else if (!reference?.fields.hasChanged()) return false;
    // A probe can name the user's line, but only a full trace shows a change in one of TF.js's layers.
    else if (!reference.probe || !this.#compareProbes(reference, reference.probe)) this.#compare(reference);
    return true;
  }

  /**
   * Like `noticeEdits`, but also runs the user's code again, to find a change in any other value that it reads. It
   * returns such a change, which may have been made at any time since the last check.
   */
  refresh(): StepChange | undefined {
    const reference = this.#reference;
    return this.noticeEdits() || !reference?.probe ? undefined : this.#compareProbes(reference, reference.probe);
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
  watchLayers(types: InputTypes): FieldWatch {
    return watchLayers(this.#runFor(types).recording);
  }

  /** Returns a function that lists the ops of the step as it is now. The list is made only once, on first use. */
  lazyOps(types: InputTypes): () => StepOps {
    const run = this.#runFor(types);
    return () => (run.ops ??= opsOf(run.recording));
  }

  /** Runs the function so that each of its tensors can be read. No variable changes. */
  runEagerly(batch: Batch, read: (name: string) => Value): Outputs {
    return this.#run(batch, { valueOfLeaf: (leaf) => valueInDryRun(leaf, batch, read) }).trace.outputs;
  }

  #runFor(types: InputTypes): Run<Outputs> {
    const origin = this.#origin ?? this;
    origin.noticeEdits();
    if (origin !== this && !origin.#reference) origin.trace(types);
    if (this.#lifetime !== origin.#lifetime) {
      this.#cache.clear();
      this.#traced = 0;
      this.#lifetime = origin.#lifetime;
    }
    return (this.#cache.get(describeTypes(types)) as Run<Outputs> | undefined) ?? this.#keep(types, this.#run(types));
  }

  #keep(types: InputTypes, run: Run<Outputs>): Run<Outputs> {
    const { recording } = run;
    if (!this.#origin)
      this.#reference ??= {
        types: typesOf(types),
        recording,
        probe: this.#probe(types, recording),
        fields: watchLayers(recording),
        dependencies: new FieldWatch(this.#options.dependsOn?.() ?? []),
      };
    const signature = describeTypes(types);
    if (++this.#traced > MOST_TRACES_KEPT) this.#warnOfChurn(signature);
    this.#cache.set(signature, run);
    return run;
  }

  #probe(types: InputTypes, recording: Recording): Recording | undefined {
    if (this.#options.runsOwnCode?.()) return this.#run(types, { probeOf: recording }).recording;
    if (!this.#options.runsOwnCode) this.#checkRepeatable(recording, types);
    return undefined;
  }

  #compareProbes(reference: Reference, probe: Recording): StepChange | undefined {
    const { types, recording: probeOf } = reference;
    const now = this.#run(types, { probeOf }).recording;
    if (isSameStep(probe, now)) {
      // The user's layers may set their own fields as they run.
      if (reference.fields.hasChanged()) reference.fields = watchLayers(now);
      return undefined;
    }
    const again = this.#run(types, { probeOf, withSites: true }).recording;
    if (!isSameStep(now, again)) throw unrepeatable(locateChange(now, again));
    if (!this.#compare(reference)) return undefined;
    const change = locateChange(probe, again);
    this.#changes.set(change.site, change);
    return change;
  }

  /** Traces the function in full, and keeps the result if it differs. Returns whether it did. */
  #compare(reference: Reference): boolean {
    const { types } = reference;
    const lifetime = { isOver: false };
    const run = this.#run(types, {}, lifetime);
    if (isSameStep(reference.recording, run.recording)) {
      reference.probe = this.#probe(types, reference.recording);
      reference.fields = watchLayers(run.recording);
      return false;
    }
    this.invalidate();
    this.#lifetime = lifetime;
    this.#keep(types, run);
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
      // A run with another seed exists to answer `read`, so it cannot call `read` itself.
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

function watchLayers({ layers }: Recording): FieldWatch {
  return new FieldWatch(layerFields(layers.watchedRoots()));
}

function unrepeatable({ what, site }: StepChange): TraceError {
  return new TraceError(
    `The step is different each time that it is traced: ${what} at ${site}. It reads something like a counter or the time, ` +
      'which a compiled step cannot follow. Use globalStep(), a variable or feedable().',
  );
}
