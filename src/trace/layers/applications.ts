// Each time that a layer was applied in a trace, with the name that its variables have and the output that it gave.
import type { Layer } from '../internals.js';
import type { Recording } from '../recording.js';
import { TracedTensor } from '../traced-tensor.js';
import { layersIn } from './structure.js';

export interface Application {
  readonly layer: Layer;
  /** The application in whose `call` this one happened. Models do not count. */
  readonly parent: Application | undefined;
  output?: TracedTensor;
}

export class Applications {
  /** The innermost one that is running. */
  current: Application | undefined;
  readonly #recording: Recording;
  readonly #all: Application[] = [];
  readonly #names = new Map<Layer, string>();

  constructor(recording: Recording) {
    this.#recording = recording;
  }

  during<Output>(layer: Layer, apply: () => Output): Output {
    const application: Application = { layer, parent: this.current };
    this.#all.push(application);
    this.current = application;
    try {
      const output = apply();
      const [first] = [output].flat();
      if (TracedTensor.is(first)) application.output = first;
      return output;
    } finally {
      this.current = application.parent;
    }
  }

  /**
   * `dense_1`, or `block/query` for a part of a layer. A layer with no weights and no parent layer takes its caller's
   * name.
   */
  nameOf(application: Application): string {
    const name = this.#names.get(application.layer) ?? this.#findName(application);
    this.#names.set(application.layer, name);
    return name;
  }

  /** Each layer's first output, by the layer's name, in the order of the model. */
  outputs(): Map<string, TracedTensor> {
    const outputs = new Map<string, TracedTensor>();
    for (const application of this.#all) {
      const name = this.nameOf(application);
      if (application.output && !outputs.has(name)) outputs.set(name, application.output);
    }
    return outputs;
  }

  #findName({ layer, parent }: Application): string {
    const { layers, options } = this.#recording;
    if (!parent || options.store.history.keys.has(layer)) return layers.nameOf(layer);
    const path = layersIn(parent.layer).get(layer) ?? '';
    return `${this.nameOf(parent)}/${path}`.slice(0, -1);
  }
}
