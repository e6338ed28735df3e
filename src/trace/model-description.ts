// The stored form of a model's computation, and how two of them differ.
import * as v from 'valibot';

/** The computation from the inputs to the loss, as JSON. It holds for the input shapes of the trace that it describes. */
export type ModelDescription = {
  /** Two models are the same if this is. */
  readonly digest: string;
  /** For messages only: how often each layer uses each kind of op. The name `''` stands for the code outside layers. */
  readonly layers: readonly {
    readonly name: string;
    readonly ops: readonly (readonly [op: string, count: number])[];
  }[];
};

/** Validates a {@link ModelDescription} that was read from a file. */
export const modelDescriptionSchema = v.object({
  digest: v.string(),
  layers: v.array(v.object({ name: v.string(), ops: v.array(v.tuple([v.string(), v.number()])) })),
});

type Ops = ModelDescription['layers'][number]['ops'];

/** TF.js fuses these with some activations and not with others, so they change along with the real cause. */
const FUSABLE = /^(Reshape|BatchMatMul|_FusedMatMul|(Fused)?(Depthwise)?Conv2[Dd]|Add$)/;

const withoutFusable = (ops: Ops): Ops => ops.filter(([op]) => !FUSABLE.test(op));

/** The first op that `ops` has more often than `others`. */
function firstSurplus(ops: Ops, others: Ops): string | undefined {
  const counts = new Map(others);
  return ops.find(([op, count]) => count > (counts.get(op) ?? 0))?.[0];
}

/** The first difference, as a clause such as "Relu became Tanh in the layer dense_1", or undefined if there is none. */
export function describeDifference(before: ModelDescription, after: ModelDescription): string | undefined {
  if (before.digest === after.digest) return undefined;
  const [old, now] = [before, after].map(({ layers }) => new Map(layers.map(({ name, ops }) => [name, ops])));
  const only = (ours: typeof old, theirs: typeof old) => [...ours!.keys()].find((name) => name && !theirs!.has(name));
  const [removed, added] = [only(old, now), only(now, old)];
  if (removed && added) return `the layer ${removed} became ${added}`;
  if (removed || added) return `the layer ${removed ?? added} was ${removed ? 'removed' : 'added'}`;

  // A changed layer also changes the shapes in the code that follows it, so the layers are compared first.
  const changes = [...[...old!.keys()].filter(Boolean), ''].flatMap((name) => {
    const [was, is] = [old!.get(name) ?? [], now!.get(name) ?? []];
    const main = [firstSurplus(withoutFusable(was), is), firstSurplus(withoutFusable(is), was)];
    const [gone, come] = main.some(Boolean) ? main : [firstSurplus(was, is), firstSurplus(is, was)];
    const where = name ? `in the layer ${name}` : 'outside the layers';
    if (gone && come) return `${gone} became ${come} ${where}`;
    return gone || come ? `${gone ?? come} was ${gone ? 'removed' : 'added'} ${where}` : [];
  });
  return changes[0] ?? 'its operations are connected differently';
}
