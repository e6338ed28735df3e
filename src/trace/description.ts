// Describes what a trace computes in terms of TF.js's kernels, so that a stored run can be compared with today's code.
// It holds nothing of an engine, a lowering or a gradient rule, so a later release describes the same model alike.
import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex } from '@noble/hashes/utils';
import type * as tf from '@tensorflow/tfjs';
import { roundToDigits } from '../runtime/numbers.js';
import { bytesOf, formatType, type Value } from '../runtime/value.js';
import type { ModelDescription } from './model-description.js';
import type { Recording } from './recording.js';
import type { Settings, StepDescription } from './trace.js';
import { type KernelCall, operandsOf, TracedTensor } from './traced-tensor.js';

/** Stands in a description for all the kernels between a tensor and `operands`. */
export interface Summary {
  /** Without it, the tensor counts as its first operand, as for a layer that only adds noise in training. */
  readonly op?: string;
  readonly operands: readonly tf.Tensor[];
}

/** A layer has a few kinds of op. The rest of a long function still counts in the digest. */
const MOST_OPS_LISTED = 48;
const MOST_NAMES_LISTED = 8;

/** A short hash of text or bytes. */
export function digestOf(content: string | Uint8Array): string {
  return bytesToHex(sha256(content)).slice(0, 16);
}

/** A float32 with the digits that it has, so that 0.1 does not show as 0.10000000149. */
function formatNumber(value: number): string {
  for (const digits of [6, 7, 8]) {
    const short = roundToDigits(value, digits);
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

function describeConstant(value: Value): string {
  const { data, dtype } = value;
  const format = dtype === 'float32' ? formatNumber : String;
  if (data.length > 0 && data.every((element) => Object.is(element, data[0]))) return format(data[0]!);
  if (data.length <= 4) return `[${Array.from(data, (element) => format(element)).join(', ')}]`;
  return `a constant ${formatType(value)} #${digestOf(bytesOf(data))}`;
}

const constantOf = (tensor: TracedTensor): Value => tensor.provenance.section.recording.read(tensor);

function withArguments(op: string, operands: readonly TracedTensor[], attrs: object = {}): string {
  const constants = operands
    .filter(({ provenance }) => !provenance.varies)
    .map(constantOf)
    .map(describeConstant);
  const options = Object.entries(attrs)
    .filter(([, value]) => value != null)
    .map(([key, value]) => `${key}: ${typeof value === 'object' ? JSON.stringify(value) : value}`);
  const all = [...constants, ...options.sort()];
  return all.length > 0 ? `${op}(${all.join(', ')})` : op;
}

/** The kernel's name with its constant operands and its attributes, such as `Multiply(0.5)`. */
export function describeCall({ name, operands, attrs }: KernelCall): string {
  return withArguments(name, Object.values(operands) as TracedTensor[], attrs);
}

function callOf(tensor: TracedTensor | undefined, kernel?: string): KernelCall | undefined {
  const origin = tensor?.provenance.origin;
  return origin?.kind === 'kernel' && (kernel ?? origin.call.name) === origin.call.name ? origin.call : undefined;
}

/** The rate, if the call is the last of `tf.dropout`: `x * (floor(random + kept) / kept)`. */
function dropoutRateOf(call: KernelCall): number | undefined {
  const scaled = call.name === 'Multiply' ? callOf(call.operands.b, 'RealDiv') : undefined;
  const shifted = callOf(callOf(scaled?.operands.a, 'Floor')?.operands.x, 'Add');
  const kept = shifted?.operands.b;
  if (shifted?.operands.a?.provenance.origin.kind !== 'random' || !kept || kept.provenance.varies) return undefined;
  return Number((1 - constantOf(kept).data[0]!).toFixed(6));
}

/** One walk from some tensors back to the inputs and variables. */
class Walk {
  /** For each layer, how often it uses each kind of op. `''` is whatever is outside the layers. */
  readonly layers = new Map<string, Map<string, number>>();
  readonly dropoutRates = new Map<string, Set<number>>();
  readonly variables = new Set<string>();
  readonly digest: string;
  /** For each dropout or noise, the number of the tensor that it applies to and the shape of its mask. */
  readonly noise: string[];
  readonly #recording: Recording;
  readonly #noisy = new Map<TracedTensor, TracedTensor>();

  constructor(recording: Recording, given: readonly TracedTensor[]) {
    this.#recording = recording;
    const roots = [...new Set(given.map((root) => this.#skipToOp(root)))];
    // Tensors are numbered in the order of this walk, so code that does not lead to a root changes nothing.
    const numbers = new Map<TracedTensor, number>();
    const hash = sha256.create();
    // A loop and not recursion, because an unrolled recurrent layer is tens of thousands of ops deep.
    for (const stack = roots.toReversed(); stack.length > 0; ) {
      const tensor = stack.at(-1)!;
      const operands = numbers.has(tensor) ? [] : this.#operandsOf(tensor);
      const waiting = operands.filter((operand) => operand.provenance.varies && !numbers.has(operand));
      if (waiting.length > 0) stack.push(...waiting.reverse());
      else if (!numbers.has(stack.pop()!)) {
        const { origin } = tensor.provenance;
        const output = origin.kind === 'kernel' ? origin.output : 0;
        hash.update(`${this.#note(tensor, operands)} ${output} ${operands.map((each) => numbers.get(each))}\n`);
        numbers.set(tensor, numbers.size);
      }
    }
    this.digest = bytesToHex(hash.update(String(roots.map((root) => numbers.get(root)))).digest()).slice(0, 16);
    this.noise = [...this.#noisy].map(
      ([noisy, source]) => `${numbers.get(this.#skipToOp(source))} ${callOf(noisy)?.operands.b?.shape}`,
    );
  }

  #operandsOf(tensor: TracedTensor): TracedTensor[] {
    if (!tensor.provenance.varies) return [];
    const summary = this.#recording.summaries.get(tensor);
    const operands = summary ? (summary.operands as TracedTensor[]) : operandsOf(tensor);
    return operands.map((operand) => this.#skipToOp(operand));
  }

  /** Skips copies, and over dropout and noise, which are settings and not part of the model. */
  #skipToOp(start: TracedTensor): TracedTensor {
    for (let tensor = start; ; ) {
      const summary = this.#recording.summaries.get(tensor);
      const source = summary ? !summary.op && (summary.operands[0] as TracedTensor) : this.#sourceOf(callOf(tensor));
      if (!source) return tensor;
      if (!callOf(tensor, 'Identity')) this.#noisy.set(tensor, source);
      tensor = source;
    }
  }

  #sourceOf(call: KernelCall | undefined): TracedTensor | undefined {
    if (call?.name === 'Reshape' && callOf(call.operands.x, 'Multiply')) {
      // A recurrent layer's first state is a constant, and must stay one when dropout is skipped.
      const source = this.#skipToOp(call.operands.x!);
      return source.provenance.varies ? undefined : source;
    }
    if (call?.name !== 'Multiply') return call?.name === 'Identity' ? call.operands.x : undefined;
    const rate = dropoutRateOf(call);
    if (rate !== undefined) {
      const layer = this.#layerOf(call);
      this.dropoutRates.set(layer, (this.dropoutRates.get(layer) ?? new Set<number>()).add(rate));
      return call.operands.a;
    }
    // A recurrent layer drops from a tensor of ones, and multiplies by that.
    let mask = call.operands.b!;
    while (callOf(mask, 'Identity')) mask = callOf(mask)!.operands.x!;
    const drop = callOf(mask);
    const isMask = drop && dropoutRateOf(drop) !== undefined && callOf(this.#skipToOp(mask), 'OnesLike');
    return isMask ? call.operands.a : undefined;
  }

  #layerOf(call: KernelCall | undefined): string {
    return call?.layer ? this.#recording.layers.nameOf(call.layer) : '';
  }

  /** Counts the tensor's op under its layer, and returns the op's description. */
  #note(tensor: TracedTensor, operands: readonly TracedTensor[]): string {
    const { origin } = tensor.provenance;
    const isWeight = origin.kind === 'variable' && origin.name.includes('/');
    const layer = isWeight ? origin.name.split('/')[0]! : this.#layerOf(callOf(tensor));
    const op = this.#describe(tensor, operands);
    const counts = this.layers.get(layer) ?? new Map<string, number>();
    this.layers.set(layer, counts.set(op, (counts.get(op) ?? 0) + 1));
    return op;
  }

  #describe(tensor: TracedTensor, operands: readonly TracedTensor[]): string {
    const { summaries, encoders, feedables } = this.#recording;
    const { origin, varies } = tensor.provenance;
    if (!varies) return describeConstant(constantOf(tensor));
    const summary = summaries.get(tensor);
    if (summary) return withArguments(summary.op!, operands);
    if (origin.kind === 'kernel') return withArguments(origin.call.name, operands, origin.call.attrs);
    const type = formatType(tensor);
    if (origin.kind === 'variable') {
      this.variables.add(origin.name);
      return `the variable "${origin.name}" (${type})`;
    }
    if (origin.kind !== 'input') return `${origin.kind === 'random' ? 'random numbers' : 'a tensor'} (${type})`;
    const [spec, byDefault] = [encoders.get(origin.name)?.spec, feedables.get(origin.name)];
    if (spec !== undefined) return `the column "${origin.name}" (${type}, encoding #${digestOf(JSON.stringify(spec))})`;
    return `the input "${origin.name}" (${type}${byDefault ? `, by default ${describeConstant(byDefault)}` : ''})`;
  }
}

/** A hash of how the tensor is computed. */
export function digestOfTensor(recording: Recording, tensor: tf.Tensor): string {
  return new Walk(recording, [recording.traced(tensor)]).digest;
}

/** The computation up to each loss that is minimized or is named `loss`, and apart from it the step's settings. */
export function describeStep(recording: Recording): StepDescription {
  const losses = [...recording.losses, recording.named.get('loss')].filter(TracedTensor.is);
  const walk = new Walk(recording, losses);
  const model: ModelDescription = {
    digest: walk.digest,
    layers: [...walk.layers].map(([name, ops]) => ({ name, ops: [...ops].slice(0, MOST_OPS_LISTED) })),
  };
  const rates = [...walk.dropoutRates].map(([layer, each]) => [
    `dropout rate${layer && ` of ${layer}`}`,
    [...each].join(),
  ]);
  const frozen = [...walk.variables].filter((name) => !recording.trained.has(name)).sort();
  const settings: Settings = {
    ...recording.settings,
    ...Object.fromEntries(rates),
    ...digestSetting('the placement of dropout', walk.noise),
    ...digestSetting('a custom gradient', recording.customGradientCalls.map(describeCall)),
    frozen: describeNames(frozen),
  };
  return { model, settings };
}

const digestSetting = (name: string, parts: readonly string[]): Settings =>
  parts.length > 0 ? { [name]: `#${digestOf(parts.join())}` } : {};

function describeNames(names: readonly string[]): string {
  if (names.length <= MOST_NAMES_LISTED) return names.join(', ') || 'nothing';
  return `${names.length} variables from ${names[0]} to ${names.at(-1)} #${digestOf(names.join())}`;
}
