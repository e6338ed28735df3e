// Says which layer, direction and source line each timed kernel belongs to, and adds the times up by layer.
import { type Node, prune } from '../graph/graph.js';
import type { SourceLine } from '../runtime/diagnosis.js';
import type { Trace } from '../trace/trace.js';
import { formatSource } from './wording.js';

/** Where in the model a kernel's work lies. */
export interface KernelOrigin {
  /** The innermost layer's name, as in its variables' names. */
  readonly layer?: string | undefined;
  readonly direction?: 'forward' | 'backward' | 'update' | undefined;
  /** The user's own call, if there is one. */
  readonly source?: SourceLine | undefined;
}

const MOST_LAYERS_LISTED = 10;
const DIRECTIONS = ['forward', 'backward', 'update'] as const;
const isProduct = ({ op }: Node): boolean => /matMul|conv/i.test(op);

/** The optimizers' own nodes, each with the first variable whose update needs it. The guard's have no variable. */
function updateNodesOf({ optimizerSteps }: Trace): Map<Node, string | undefined> {
  const before = new Set(prune(optimizerSteps.flatMap(({ loss, gradientRows }) => [loss, ...gradientRows])));
  const variables = new Map<Node, string | undefined>();
  const claim = (root: Node, variable?: string): void => {
    for (const pending = [root]; pending.length > 0; ) {
      const node = pending.pop()!;
      if (before.has(node) || variables.has(node)) continue;
      variables.set(node, variable);
      pending.push(...node.inputs);
    }
  };
  for (const { guards, assignments } of optimizerSteps) {
    for (const guard of Object.values(guards ?? {})) claim(guard);
    for (const assignment of assignments) claim(assignment, assignment.attrs.name);
  }
  return variables;
}

/** A kernel that fuses several nodes is attributed to its product, if it has one, and otherwise to its result. */
export function kernelLocator(trace: Trace): (nodes: readonly Node[]) => KernelOrigin {
  const updates = updateNodesOf(trace);
  return (nodes) => {
    const node = nodes.find(isProduct) ?? nodes.at(-1);
    if (!node) return {};
    if (updates.has(node)) return { direction: 'update', layer: trace.layerOfVariable(updates.get(node) ?? '') };
    const site = trace.siteOf(node);
    return site ? { direction: site.direction, layer: site.layer, source: site.source() } : {};
  };
}

/** A table of the costliest layers, in milliseconds. Work outside any layer is listed by its source line. */
export function tabulateLayers(kernels: readonly (KernelOrigin & { readonly durationMs: number })[]): string[] {
  const costs = new Map<string, { source: string; ms: number[]; totalMs: number }>();
  for (const { layer, direction = 'forward', source, durationMs } of kernels) {
    const line = source ? formatSource(source) : '';
    const name = layer ?? (line || '(no layer)');
    const cost = costs.get(name) ?? { source: '', ms: [0, 0, 0], totalMs: 0 };
    cost.ms[DIRECTIONS.indexOf(direction)]! += durationMs;
    cost.totalMs += durationMs;
    if (layer) cost.source ||= line;
    costs.set(name, cost);
  }
  const allMs = kernels.reduce((sum, { durationMs }) => sum + durationMs, 0);
  const costliest = [...costs].sort(([, a], [, b]) => b.totalMs - a.totalMs).slice(0, MOST_LAYERS_LISTED);
  const rows = costliest.map(([name, { source, ms, totalMs }]) => [
    name,
    ...[...ms, totalMs].map((each) => each.toFixed(3)),
    `${Math.round((100 * totalMs) / (allMs || 1))}%`,
    source,
  ]);
  const header = ['layer', ...DIRECTIONS, 'total ms', 'share', rows.some((row) => row.at(-1)) ? 'source' : ''];
  const widths = header.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]!.length)));
  const align = (cell: string, column: number): string =>
    column === 0 || column === header.length - 1 ? cell.padEnd(widths[column]!) : cell.padStart(widths[column]!);
  return [header, ...rows].map((row) => row.map(align).join('  ').trimEnd());
}
