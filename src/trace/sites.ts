// Where each node came from: its TF.js kernel, its layer, its direction and the user's line. Nodes are shared and
// compared by value, so this is a table beside the graph. A shared node belongs to the first kernel that made it.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../graph/graph.js';
import type { SourceLine } from '../runtime/diagnosis.js';
import { divert } from './divert.js';
import { type Patches, type TapeEntry, tfjsEngine } from './internals.js';
import type { Application } from './layers/applications.js';
import type { Recording } from './recording.js';
import type { Site } from './trace.js';
import type { KernelCall } from './traced-tensor.js';

/** A kernel, or an op with a gradient of its own, as the function called it. */
interface Call {
  readonly kernel: string;
  readonly operands: readonly tf.Tensor[];
  readonly application: Application | undefined;
  /** Finds the same call in another run of the function. */
  readonly key: string;
}

interface Entry {
  readonly call: Call;
  readonly direction: Site['direction'];
}

export class Sites {
  readonly #recording: Recording;
  /** By node id. */
  readonly #entries: (Entry | undefined)[] = [];
  /** Filled only in a recording `withSites`. */
  readonly #lines = new Map<string, () => SourceLine | undefined>();
  /** Work on constants is not counted, because a first run does more of it to build its layers. */
  #varyingCalls = 0;
  #latest: Entry | undefined;
  #differentiating: Entry | undefined;
  #retraced: Sites | undefined;

  constructor(recording: Recording) {
    this.#recording = recording;
  }

  /** Notes that `call` made the nodes from `firstId` to the end of the graph. */
  note({ name: kernel, operands, outputs, site }: KernelCall, firstId: number): void {
    const { graph, layers, stackDepth } = this.#recording;
    const isBackward = this.#differentiating && tfjsEngine().state.scopeStack.some(({ name }) => name === 'backward');
    if (isBackward) {
      this.#latest = this.#differentiating;
    } else {
      const key = `${kernel} ${outputs[0]?.provenance.varies ? ++this.#varyingCalls : `after ${this.#varyingCalls}`}`;
      const application = layers.applications.current;
      const call = { kernel, operands: Object.values(operands) as tf.Tensor[], application, key };
      this.#latest = { call, direction: 'forward' };
      if (site) this.#lines.set(key, () => site.userLine(stackDepth));
    }
    for (let id = firstId; id < graph.nodes.length; id++) this.#entries[id] = this.#latest;
  }

  /** Makes the kernels that the entry's gradient runs count as the backward pass of the call that was just noted. */
  watchGradient(entry: TapeEntry, name: string, operands: readonly tf.Tensor[]): void {
    const { gradient } = entry;
    if (!gradient || !this.#latest) return;
    let { call, direction } = this.#latest;
    if (direction === 'forward' && name !== call.kernel) {
      const kernel = name.endsWith(tf.OP_SCOPE_SUFFIX) ? name.slice(0, -tf.OP_SCOPE_SUFFIX.length) : 'customGrad';
      call = { ...call, kernel, operands };
    }
    entry.gradient = (...dys) => {
      this.#differentiating = { call, direction: 'backward' };
      return gradient(...dys);
    };
  }

  of(node: Node): Site | undefined {
    const entry = this.#entries[node.id];
    if (!entry) return undefined;
    const { kernel, operands, application, key } = entry.call;
    const recording = this.#recording;
    return {
      kernel,
      direction: entry.direction,
      layer: application && recording.layers.applications.nameOf(application),
      operands: operands.map((operand) => recording.traced(operand).provenance.node),
      source: () => {
        // Capturing a stack for each kernel is slow, so it is done in a second trace, when a line is first wanted.
        this.#retraced ??= recording.options.retraceWithSites().sites;
        return this.#retraced.#lines.get(key)?.();
      },
    };
  }
}

/** Call it last, so that it sees each gradient as the other diversions have left it. */
export function divertTape(patches: Patches): void {
  const engine = tfjsEngine();
  divert(patches, engine, 'addTapeNode', ({ recording, original }, name, operands, outputs, gradient, ...rest) => {
    original(name, operands, outputs, gradient, ...rest);
    const entry = engine.state.activeTape!.at(-1);
    if (entry?.outputs !== outputs) return;
    // TF.js's ops define their gradients in a scope that has their name, and save their copies with the tape off.
    if (gradient && engine.isTapeOn() && !name.endsWith(tf.OP_SCOPE_SUFFIX)) noteCustomGradient(recording, entry);
    recording.sites.watchGradient(
      entry,
      name,
      Object.values(operands).flatMap((operand) => operand ?? []),
    );
  });
}

function noteCustomGradient(recording: Recording, entry: TapeEntry): void {
  const gradient = entry.gradient!;
  recording.hasCustomGradient = true;
  entry.gradient = (...dys) => {
    const firstCall = recording.calls.length;
    const result = gradient(...dys);
    recording.customGradientCalls.push(...recording.calls.slice(firstCall));
    return result;
  };
}
