// A counter or a clock in a function is frozen into its step. Comparing two runs shows most of them.
import type { Recording } from './recording.js';
import { isSameData } from './tensors.js';
import type { KernelCall, TracedTensor } from './traced-tensor.js';

/** Work on constants is left out: a first run may do more of it, to build layers or fill a cache. */
function callsOf({ sections }: Recording): KernelCall[] {
  const origins = sections[0]!.tensors.flatMap(({ provenance }) => (provenance.varies ? provenance.origin : []));
  return origins.flatMap((origin) => (origin.kind === 'kernel' && origin.output === 0 ? origin.call : []));
}

function isSameOperand(a: TracedTensor, b: TracedTensor | undefined): boolean {
  if (a.provenance.varies !== b?.provenance.varies) return false;
  return a.provenance.varies || isSameData(a.dataSync(), b.dataSync());
}

function isSameCall(a: KernelCall, b: KernelCall): boolean {
  if (a.name !== b.name || JSON.stringify(a.attrs) !== JSON.stringify(b.attrs)) return false;
  return Object.entries(a.operands).every(([key, operand]) => isSameOperand(operand!, b.operands[key]));
}

export function isSameStep(first: Recording, second: Recording): boolean {
  const [ours, theirs] = [callsOf(first), callsOf(second)];
  return ours.length === theirs.length && ours.every((call, place) => isSameCall(call, theirs[place]!));
}
