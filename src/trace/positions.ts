// Finds a tensor's counterpart in another trace by how it was computed. Sizes and constants may differ, as they do with
// the batch, but the kernels that lead to it must be the same.
import { hashText } from './hash.js';
import type { Section } from './recording.js';
import { operandsOf, type TracedTensor } from './traced-tensor.js';

const lineages = new WeakMap<TracedTensor, string>();

function describeStep(tensor: TracedTensor): string {
  const { origin } = tensor.provenance;
  const type = `${tensor.dtype} ${tensor.rank}`;
  if (origin.kind === 'kernel') return `${origin.call.name} ${origin.output}/${origin.call.outputs.length} ${type}`;
  return `${origin.kind} ${'name' in origin ? origin.name : ''} ${type}`;
}

/** Hashes each tensor's whole ancestry. Operands come first, so one pass does it. */
function traceLineages({ recording }: Section): void {
  for (const tensor of recording.sections.flatMap(({ tensors }) => tensors)) {
    if (lineages.has(tensor)) continue;
    const operands = operandsOf(tensor).map((operand) => lineages.get(operand));
    lineages.set(tensor, hashText(`${describeStep(tensor)} ${operands}`).join());
  }
}

const usesOf = (tensor: TracedTensor): string =>
  tensor.provenance.section.tensors
    .filter((other) => operandsOf(other).includes(tensor))
    .map(describeStep)
    .join();

export function twinIn(section: Section, tensor: TracedTensor): TracedTensor | undefined {
  const home = tensor.provenance.section;
  const [ours, theirs] = [home, section].map((each) => {
    traceLineages(each);
    return each.tensors.filter((other) => lineages.get(other) === lineages.get(tensor));
  }) as [TracedTensor[], TracedTensor[]];
  // x.mul(2) and x.mul(3) have one lineage. Their order tells them apart, as long as neither is missing.
  const twin = ours.length === theirs.length ? theirs[ours.indexOf(tensor)] : undefined;
  // The last iteration of a short loop has the lineage of a middle iteration of a longer one, but is used differently.
  const isSameLength = home.tensors.length === section.tensors.length;
  return twin && (isSameLength || usesOf(twin) === usesOf(tensor)) ? twin : undefined;
}
