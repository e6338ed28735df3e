// Translates a program's nodes into a TensorFlow graph that runs in one call.
import { isAssignment, type Node, type NodeOf, prune } from '../../graph/graph.js';
import { simplify } from '../../graph/passes/simplify.js';
import { sizeOf, type TensorType, Value } from '../../runtime/value.js';
import { allReduceTogether } from './all-reduce.js';
import { findFusedUpdates } from './fused-updates.js';
import { fasterForm } from './fusions.js';
import type { Output } from './graph-def.js';
import type { Placement } from './placement.js';
import type { TensorFlowOps } from './tensorflow-ops.js';
import { TRANSLATIONS } from './translations.js';
import { VariableOps } from './variables.js';

/** The engine's variables, as they are when a program is compiled. */
export interface Variables {
  typeOf(name: string): TensorType;
  lowestIn(name: string): number;
}

interface Translated {
  readonly inputs: ReadonlyMap<NodeOf<'input'>, Output>;
  readonly fetches: readonly Output[];
  /** The index among the fetches of each output, and of each node that an output merely passes on. */
  readonly results: ReadonlyMap<Node, number>;
  /**
   * The index among the fetches of each integer scalar's new value. The step is one of these, and is read after every
   * run.
   */
  readonly counters: ReadonlyMap<string, number>;
  readonly assignments: readonly Output[];
}

/**
 * Groups the nodes into rounds. A round starts with the `allReduce` nodes whose operands the earlier rounds compute.
 */
function inRounds(nodes: readonly Node[]): Node[][] {
  const rounds: Node[][] = [];
  const roundOf = new Map<Node, number>();
  for (const node of nodes) {
    const latest = node.inputs.reduce((round, input) => Math.max(round, roundOf.get(input)!), 0);
    const round = node.op === 'allReduce' ? latest + 1 : latest;
    roundOf.set(node, round);
    rounds[round] ??= [];
    rounds[round].push(node);
  }
  return rounds;
}

class Translator {
  readonly variables = new Map<string, VariableOps>();
  readonly #outputs = new Map<Node, Output>();

  constructor(
    private readonly ops: TensorFlowOps,
    private readonly placement: Placement,
    readonly known: Variables,
  ) {}

  /** A variable is read whole only on demand, so a table that is only used for lookups is never copied. */
  outputOf(node: Node): Output {
    return node.op === 'variable' ? this.variable(node.attrs.name).read() : this.#outputs.get(node)!;
  }

  variable(name: string): VariableOps {
    if (!this.variables.has(name)) {
      this.variables.set(name, new VariableOps(this.ops, name, this.known.typeOf(name), this.placement.sharing));
    }
    return this.variables.get(name)!;
  }

  addRound(nodes: readonly Node[]): void {
    const { replicas } = this.placement;
    const parts = new Map(
      nodes.filter(({ op }) => op === 'allReduce').map((node) => [node, this.outputOf(node.inputs[0]!)]),
    );
    const sums = replicas && parts.size > 0 ? allReduceTogether(this.ops, parts, replicas) : parts;
    for (const node of nodes) {
      if (node.op === 'allReduce') this.#outputs.set(node, sums.get(node)!);
      else if (node.op !== 'variable') this.#outputs.set(node, this.#translate(node));
    }
  }

  #translate(node: Exclude<Node, { op: 'variable' | 'allReduce' }>): Output {
    const { ops } = this;
    if (node.op === 'input') return ops.placeholder(node.dtype, node.shape);
    if (isAssignment(node)) return this.outputOf(node.inputs.at(-1)!);
    if (sizeOf(node.shape) === 0) return ops.constant(Value.zeros(node));
    const [table, ids] = node.inputs;
    if (node.op === 'gather' && table?.op === 'variable')
      return this.variable(table.attrs.name).gather(this.outputOf(ids!));
    const faster = fasterForm(node);
    const operands = (faster?.operands ?? node.inputs).map((operand) => this.outputOf(operand));
    return faster ? ops.op(faster.type, operands) : TRANSLATIONS[node.op](ops, node as never, ...operands);
  }
}

/** An assignment whose operands are already in the graph. `add` adds the assignment's own op. */
interface Pending {
  readonly node: NodeOf<'assign'> | NodeOf<'assignRows'>;
  readonly operands: readonly Output[];
  add(after: readonly Output[]): Output;
}

function pendingAssignments(translator: Translator, nodes: readonly Node[], { sharing }: Placement): Pending[] {
  const variableOf = ({ attrs }: Pending['node']): VariableOps => translator.variable(attrs.name);
  // A fused kernel needs its variables on one device, which parameter servers do not guarantee.
  const updates = sharing ? [] : findFusedUpdates(nodes, translator.known.lowestIn);
  const fused = updates.map(({ kernel, assignments, operands: given }): Pending => {
    const [weight, ...slots] = assignments.map(variableOf);
    const operands = given.map((node) => translator.outputOf(node));
    return { node: assignments[0]!, operands, add: (after) => weight!.apply(kernel, slots, operands, after) };
  });
  const covered = new Set<Node>(updates.flatMap(({ assignments }) => assignments));
  const plain = nodes
    .filter(isAssignment)
    .filter((node) => !covered.has(node))
    .map((node): Pending => {
      const operands = node.inputs.map((input) => translator.outputOf(input));
      const [variable, [first, rows]] = [variableOf(node), operands];
      return {
        node,
        operands,
        add: rows ? variable.prepareAssignRows(first!, rows, node) : variable.prepareAssign(first!),
      };
    });
  return [...fused, ...plain];
}

/** The distinct tensors that a run returns. */
class Fetches {
  readonly list: Output[] = [];
  readonly #indices = new Map<Output, number>();

  constructor(
    private readonly ops: TensorFlowOps,
    private readonly feeds: readonly Output[],
  ) {}

  indexOf(output: Output): number {
    if (!this.#indices.has(output)) {
      this.#indices.set(output, this.list.length);
      // TensorFlow refuses to fetch a tensor that is also fed.
      this.list.push(this.feeds.includes(output) ? this.ops.op('Identity', [output]) : output);
    }
    return this.#indices.get(output)!;
  }
}

export function translate(
  ops: TensorFlowOps,
  outputs: readonly Node[],
  placement: Placement,
  variables: Variables,
): Translated {
  const simplified = simplify(outputs);
  const nodes = prune(outputs.map((node) => simplified.get(node)!));
  const translator = new Translator(ops, placement, variables);
  for (const round of inRounds(nodes)) translator.addRound(round);
  const outputOf = (node: Node): Output => translator.outputOf(simplified.get(node)!);

  const inputs = new Map(
    [...simplified.keys()].filter((node) => node.op === 'input').map((node) => [node, outputOf(node)]),
  );
  const fetches = new Fetches(ops, [...inputs.values()]);
  const held = new Set(outputs);
  for (const node of held) if (node.op === 'after') held.add(node.inputs[0]!);
  const results = new Map([...held].map((node) => [node, fetches.indexOf(outputOf(node))]));

  const pending = pendingAssignments(translator, nodes, placement);
  // No assignment runs until everything has been read and computed. So every read sees the old value, and a failure
  // changes nothing.
  const gathers = [...translator.variables.values()].flatMap((variable) => variable.gathers);
  const barrier = ops.add('NoOp', [], {
    after: [...gathers, ...fetches.list, ...pending.flatMap(({ operands }) => operands)],
  });

  const counters = new Map<string, number>();
  const assignments = pending.map(({ node: { op, attrs, dtype, shape }, operands, add }) => {
    const assignment = add([barrier]);
    if (op === 'assign' && dtype === 'int32' && shape.length === 0) {
      const value = placement.sharing ? translator.variable(attrs.name).readAfter(assignment) : operands[0]!;
      counters.set(attrs.name, fetches.indexOf(value));
    }
    return assignment;
  });
  return { inputs, fetches: fetches.list, results, counters, assignments };
}
