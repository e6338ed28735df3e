// Compares two runs of one function, to see whether a JavaScript value that it reads has changed in between.
import type { Node } from '../graph/graph.js';
import { sameType } from '../runtime/value.js';
import { describeCall, digestOf } from './description.js';
import { isVariable } from './handles.js';
import type { Recording } from './recording.js';
import { isSameData } from './tensors.js';
import { UpdateOp } from './trace.js';
import { type KernelCall, TracedTensor } from './traced-tensor.js';

/** The nodes of what the function returned or named, by path. */
function resultsOf(recording: Recording): Map<string, Node> {
  const results = new Map<string, Node>();
  for (const [path, handle] of [...recording.sections[0]!.paths, ...recording.named]) {
    if (isVariable(handle)) continue;
    const tensor = handle instanceof UpdateOp ? handle.tensor : handle;
    // A hook among the results may hold tensors that have nothing to do with this run.
    const isOwn = TracedTensor.is(tensor)
      ? tensor.provenance.section.recording === recording
      : recording.hasCaptured(tensor);
    if (isOwn) results.set(path, recording.traced(tensor).provenance.node);
  }
  return results;
}

function isSameOp(a: Node, b: Node): boolean {
  if (a.op !== b.op || a.inputs.length !== b.inputs.length || !sameType(a, b)) return false;
  if (a.op === 'constant' && b.op === 'constant') return isSameData(a.attrs.data, b.attrs.data);
  return JSON.stringify(a.attrs) === JSON.stringify(b.attrs);
}

function hasSameHostInputs(a: Recording, b: Recording): boolean {
  const isSameDefault = ([name, { data }]: [string, { data: Parameters<typeof isSameData>[0] }]) =>
    b.feedables.has(name) && isSameData(data, b.feedables.get(name)!.data);
  const [ours, theirs] = [a, b].map(({ encoders }) => [...encoders.values()].map(({ spec }) => spec));
  const isSameSpec = (spec: unknown, index: number) =>
    spec === theirs![index] || JSON.stringify(spec) === JSON.stringify(theirs![index]);
  return [...a.feedables].every(isSameDefault) && ours!.every(isSameSpec);
}

/** Whether each result is computed alike. Work that leads to no result, such as building a layer, does not count. */
export function isSameStep(first: Recording, second: Recording): boolean {
  const [ours, theirs] = [resultsOf(first), resultsOf(second)];
  const pending = [...ours].flatMap(([path, node]): [Node, Node][] =>
    theirs.has(path) ? [[node, theirs.get(path)!]] : [],
  );
  if (pending.length < ours.size || pending.length < theirs.size) return false;
  const compared = new Map<Node, Node>();
  while (pending.length > 0) {
    const [a, b] = pending.pop()!;
    if (compared.get(a) === b) continue;
    if (!isSameOp(a, b)) return false;
    compared.set(a, b);
    for (const [index, input] of a.inputs.entries()) pending.push([input, b.inputs[index]!]);
  }
  const trainsAlike =
    String([...first.trained]) === String([...second.trained]) && first.hasCustomGradient === second.hasCustomGradient;
  return trainsAlike && hasSameHostInputs(first, second);
}

/** The kernels that a function ran, each with its constants and attributes. Each setting counts as one more. */
export interface StepOps {
  readonly counts: ReadonlyMap<string, number>;
  /** A hash of them all, in order. */
  readonly digest: string;
}

const varyingCalls = ({ calls }: Recording): KernelCall[] =>
  calls.filter(({ outputs }) => outputs[0]?.provenance.varies);

export function opsOf(recording: Recording): StepOps {
  const settings = Object.entries(recording.settings).map(([name, value]) => `${name}: ${value}`);
  const ops = [...varyingCalls(recording).map(describeCall), ...settings];
  const counts = new Map<string, number>();
  for (const op of ops) counts.set(op, (counts.get(op) ?? 0) + 1);
  return { counts, digest: digestOf(ops.join()) };
}

/** How a step has changed, and the user's line that caused it. */
export type StepChange = { readonly what: string; readonly site: string };

/** The first difference. `now` must have been recorded `withSites`. */
export function locateChange(before: Recording, now: Recording): StepChange {
  const [old, calls] = [varyingCalls(before), varyingCalls(now)];
  const index = calls.findIndex((call, at) => !old[at] || describeCall(call) !== describeCall(old[at]));
  const call = calls[index];
  if (call) {
    const [was, is] = [old[index] && describeCall(old[index]), describeCall(call)];
    return { what: was ? `${was} became ${is}` : `${is} was added`, site: String(call.site) };
  }
  const setting = Object.keys(now.settings).find((name) => now.settings[name] !== before.settings[name]);
  const what = setting ? `${setting} ${before.settings[setting]} became ${now.settings[setting]}` : 'the step changed';
  return { what, site: String((setting && now.settingsSite) ?? calls.at(-1)?.site ?? 'an unknown line') };
}
