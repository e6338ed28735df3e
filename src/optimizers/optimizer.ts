// Turns a loss into an update op: gradients, then the parts of a chain in order, one of which is the update rule.
import type { LayerVariable, Scalar, Tensor, Variable } from '@tensorflow/tfjs';
import { type Graph, isAssignment, type Node } from '../graph/graph.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, type Rule, rule } from '../runtime/options.js';
import { formatShape } from '../runtime/value.js';
import { FLUSH, GLOBAL_STEP } from '../runtime/variables.js';
import { currentTrace, type TraceContext } from '../trace/current-trace.js';
import { isHandle } from '../trace/handles.js';
import { named } from '../trace/in-function.js';
import { type Settings, UpdateOp } from '../trace/trace.js';
import { toDense, toGradient, totalRows } from './gradient.js';
import { guardsFor } from './guard.js';
import { rateInForce } from './learning-rate.js';
import { describeRate, type LearningRate, lengthOfSchedule, mentionsCustomRate } from './schedules.js';
import { Term } from './term.js';
import { UpdateStep } from './update-step.js';

/** One variable as an update rule sees it. Under a sparse gradient, every term holds only the rows looked up. */
export interface VariableUpdate {
  readonly weight: Term;
  readonly gradient: Term;
  readonly rate: Term;
  /** How many updates there have been, this one included. */
  count(): Term;
  /** Keeps state for this variable: stores `next` of its old value, which starts as `fill`, and returns the new one. */
  slot(name: string, next: (old: Term) => Term, fill?: number): Term;
  /** That state's old value. */
  slotBefore(name: string, fill?: number): Term;
}

/** An elementwise formula for the new weight. */
export interface UpdateRule {
  readonly name: string;
  readonly learningRate: LearningRate;
  /** The other options, with their defaults filled in. */
  readonly settings: Settings;
  /** Whether rows that the batch did not look up are left alone, slots and all. */
  readonly sparse: boolean;
  update(variable: VariableUpdate): Term;
}

/** Several update rules that stand in for one. `learningRate` is the first's, and so is the rate that `apply` gets. */
export interface GroupedRules extends Pick<UpdateRule, 'name' | 'learningRate' | 'settings'> {
  apply(step: UpdateStep, rate: Term): void;
}

/** A link of `optimizers.chain` that is not the optimizer: clipping, accumulation or averaging. */
export class OptimizerPart {
  readonly name: string;
  /**
   * Its position in a chain. A part before the optimizer acts on the gradients, and a part after it on the new weights.
   */
  readonly side: 'before' | 'after';
  /** @internal Its one argument, such as a limit. */
  readonly setting: number | undefined;
  /** @internal */
  readonly apply: (step: UpdateStep) => void;

  /** @internal */
  constructor(name: string, setting: number | undefined, side: OptimizerPart['side'], apply: OptimizerPart['apply']) {
    this.name = name;
    this.setting = setting;
    this.side = side;
    this.apply = apply;
  }
}

/** The options of {@link Optimizer.minimize}. */
export interface MinimizeOptions {
  /** The variables to update. The default is every trainable variable that the loss depends on. */
  readonly variables?: readonly (Variable | LayerVariable | string)[] | undefined;
  /** Set this to false to leave the global step unchanged. */
  readonly advanceStep?: boolean | undefined;
}

/** Applies one update when it is fetched. */
export class TrainOp extends UpdateOp<undefined> {
  constructor(
    tensor: Tensor,
    /** The gradients by variable name, before any clipping. */
    readonly gradients: Readonly<Record<string, Tensor>>,
    /** The learning rate that this step uses. */
    readonly learningRate: Scalar,
  ) {
    super(tensor, false);
  }
}

/** An update rule with its settings. It holds no state, so one may be made anywhere and used in any model. */
export class Optimizer {
  /** @internal */
  readonly rule: UpdateRule | GroupedRules;
  /** @internal */
  readonly parts: readonly OptimizerPart[];

  /** @internal */
  constructor(updateRule: UpdateRule | GroupedRules, parts: readonly OptimizerPart[] = []) {
    this.rule = updateRule;
    this.parts = parts;
  }

  /** @internal The rule, its options and the parts, flat, so that two optimizers can be compared key by key. */
  get settings(): Settings {
    const { name, learningRate, settings } = this.rule;
    const parts = this.parts.flatMap((part) => (part.setting === undefined ? [] : `${part.name}(${part.setting})`));
    return {
      optimizer: name,
      learningRate: describeRate(learningRate),
      ...settings,
      parts: parts.join(', ') || 'none',
    };
  }

  /** @internal Whether the user's own code computes a rate. */
  get hasCustomRate(): boolean {
    return mentionsCustomRate(this.settings.learningRate!);
  }

  /** Returns an update op that minimizes a loss and advances the global step. It does not add regularization losses. */
  minimize(given: Tensor, options: MinimizeOptions = {}): TrainOp {
    checkOptions('minimize', options, { variables: is.listOf(is.anything), advanceStep: is.boolean });
    const trace = currentTrace('minimize');
    checkArgument('minimize: the loss', given, rule('a tensor that is already computed', isHandle));
    if (given.size !== 1) {
      throw new InvalidArgumentError(
        `minimize needs a scalar loss, but got shape ${formatShape(given.shape)}. Reduce it first, as with loss.mean().`,
      );
    }
    const loss = given.rank === 0 ? given : given.reshape([]);
    trace.warnOfMissingRegularizers(loss);
    const { graph } = trace;
    const gradients = trace.gradients(loss, options.variables && [...options.variables]);

    const step = new UpdateStep(trace, trace.uniqueName(this.rule.name));
    const rate = this.#prepare(step, gradients);
    const gradientRows = [...step.gradients.values()].map(({ values }) => values.node);
    let guards = trace.replicas > 1 ? undefined : guardsFor(trace.nodeOf(loss), gradientRows, rate);
    this.#update(step, rate);
    trace.noteSettings(this.settings);
    const assignments = step.assignments().filter(isAssignment);
    if (guards && this.rule.settings.epsilon === 0) {
      // Without an epsilon, a gradient of 0 makes 0/0. So the new values are checked too, at the cost of a copy.
      guards = guardsFor(
        trace.nodeOf(loss),
        [...gradientRows, ...assignments.map(({ inputs }) => inputs.at(-1)!)],
        rate,
      );
    }
    const effects: Node[] = [...assignments, ...trace.forwardUpdates()];
    if (options.advanceStep !== false) effects.push(stepAdvance(graph));
    const node = graph.add('after', [trace.nodeOf(loss), ...effects]);
    trace.noteOptimizerStep({
      name: step.name,
      node,
      loss: trace.nodeOf(loss),
      rate: rate.node,
      scheduleLength: lengthOfSchedule(this.rule.learningRate),
      variables: trace.namesOf(options.variables),
      gradients,
      gradientRows,
      assignments,
      gate: step.gate?.node,
      guards,
    });
    if (step.gate) this.#nameFlush(trace, step.name, gradients);
    return new TrainOp(
      trace.tensorOf(node),
      Object.fromEntries([...gradients].map(([name, node]) => [name, trace.tensorOf(node)])),
      trace.tensorOf(rate.node) as Scalar,
    );
  }

  /** Gives `step` its gradients, and returns the rate. */
  #prepare(step: UpdateStep, gradients: ReadonlyMap<string, Node>): Term {
    const { graph, replicas } = step.trace;
    for (const [name, local] of gradients) {
      const node = replicas > 1 ? new Term(graph, graph.add('allReduce', [local])).over(replicas).node : local;
      step.addGradient(name, toGradient(graph, node), node.shape);
    }
    return rateInForce(step, this.rule.learningRate);
  }

  /** Runs the chain on `step`. */
  #update(step: UpdateStep, rate: Term): void {
    for (const part of this.parts) if (part.side === 'before') part.apply(step);
    applyRule(step, this.rule, rate);
    for (const part of this.parts) if (part.side === 'after') part.apply(step);
  }

  /** Builds the update that applies a partial window of accumulated gradients. It takes no batch and no step. */
  #nameFlush(trace: TraceContext, name: string, gradients: ReadonlyMap<string, Node>): void {
    const step = new UpdateStep(trace, name, { isFlush: true });
    this.#update(step, this.#prepare(step, gradients));
    const node = trace.graph.add('after', [trace.graph.scalar(0), ...step.assignments()]);
    named(name + FLUSH, new UpdateOp(trace.tensorOf(node), false));
  }
}

/** Every optimizer builds this same node, so a run advances the step once however many it has. */
function stepAdvance(graph: Graph): Node {
  const before = graph.variable(GLOBAL_STEP, { shape: [], dtype: 'int32' });
  return graph.add('assign', [graph.add('add', [before, graph.scalar(1, 'int32')])], { name: GLOBAL_STEP });
}

/** Updates each variable that has a gradient. */
export function applyRule(step: UpdateStep, updateRule: UpdateRule | GroupedRules, rate: Term): void {
  if ('apply' in updateRule) updateRule.apply(step, rate);
  else applyFormula(step, updateRule, rate);
}

function applyFormula(step: UpdateStep, { sparse, update }: UpdateRule, rate: Term): void {
  for (const [name, gradient] of step.gradients) {
    const ids = sparse ? gradient.sparse?.ids : undefined;
    const weight = update({
      weight: step.read(name, ids),
      gradient: ids ? totalRows(gradient) : toDense(gradient),
      rate,
      count: () => step.count('updates'),
      slot(slotName, next, fill) {
        const slot = step.slot(name, slotName, fill);
        const value = next(step.read(slot, ids));
        step.write(slot, value, ids);
        return value;
      },
      slotBefore: (slotName, fill) => step.read(step.slot(name, slotName, fill), ids),
    });
    step.write(name, weight, ids);
    if (step.trace.hasConstraint(name)) {
      step.write(name, weight.of(step.trace.constrain(name, step.readUpdated(name).node)));
    }
  }
}

export const isOptimizer: Rule = rule('an optimizer, such as optimizers.adam()', (value) => value instanceof Optimizer);
