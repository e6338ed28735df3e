// Stops a training step whose loss or gradients are not finite before it changes a variable, and asks the hooks what
// to do. It is on in any session that has a hook with `onDivergence`.
import { allFinite, assertion } from '../graph/assertion.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import type { Diagnosis } from '../runtime/diagnosis.js';
import { checkArgument, is } from '../runtime/options.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { OptimizerStep, Target } from '../trace/trace.js';
import { collectLeaves, type Leaf } from './fetch-tree.js';
import type { DivergenceAction } from './hook.js';
import type { AttachedHook } from './hook-list.js';
import type { Plan, Planner } from './plan.js';

/** A plan that throws, and assigns nothing, if its step may diverge. */
export interface GuardedPlan extends Plan {
  readonly losses: readonly Node[];
  readonly optimizers: readonly OptimizerStep[];
  /** Whether it has any check. A run that does not train has none, and neither has a synchronous replica's. */
  readonly isChecked: boolean;
  /** Whether the first of `losses` is held to the hooks' limit. */
  readonly isLimited: boolean;
}

export class Guard {
  /** False without a hook to ask, and once a diverged step has been let through. A plan then only reads the loss. */
  #isChecking: boolean;
  readonly #hooks: readonly AttachedHook[];
  readonly #limiting: readonly AttachedHook[];
  readonly #watched: readonly Leaf[];
  #plans = new WeakMap<Plan, GuardedPlan>();

  constructor(hooks: readonly AttachedHook[]) {
    const asked = hooks.filter(({ methods }) => methods.onDivergence);
    const isLastResort = ({ hook }: AttachedHook): boolean => hook.handlesDivergence === false;
    this.#hooks = [...asked.filter((hook) => !isLastResort(hook)), ...asked.filter(isLastResort)];
    this.#limiting = asked.filter(({ hook }) => 'lossLimit' in hook);
    this.#watched = collectLeaves(asked.map(({ hook }) => hook.lossTensor));
    this.#isChecking = asked.length > 0;
  }

  /** The lowest loss limit that any hook has set. */
  get lossLimit(): number {
    let limit = Number.POSITIVE_INFINITY;
    for (const { hook } of this.#limiting) limit = Math.min(limit, hook.lossLimit ?? limit);
    return limit;
  }

  protect(plan: Plan, planner: Planner): GuardedPlan {
    let guarded = this.#plans.get(plan);
    if (!guarded) {
      guarded = this.#addChecks(plan, planner);
      this.#plans.set(plan, guarded);
    }
    return guarded;
  }

  /** The first answer that a hook gives. */
  async decide(diagnosis: Diagnosis): Promise<DivergenceAction> {
    for (const { methods, context, name } of this.#hooks) {
      const action = await methods.onDivergence!(context, diagnosis);
      if (action === undefined) continue;
      checkArgument(`What onDivergence of the hook "${name}" returns`, action, is.oneOf('skip', 'stop', 'continue'));
      if (action === 'stop' && !context.stopRequested) context.requestStop(diagnosis.message.split('\n')[0]);
      if (action !== 'continue') return action;
      break;
    }
    this.#isChecking = false;
    this.#plans = new WeakMap();
    return 'continue';
  }

  #addChecks({ leaves, targets, wanted, extra, required }: Plan, planner: Planner): GuardedPlan {
    const { graph, optimizerSteps } = planner.trace;
    const needed = new Set(prune([...wanted, ...extra]));
    const optimizers = optimizerSteps.filter(({ node }) => needed.has(node));
    const [first] = optimizers;
    const isLimited =
      this.#isChecking && this.#limiting.length > 0 && first !== undefined && first === optimizerSteps[0];
    let losses = optimizers.map(({ loss }) => loss);
    let checks = optimizers.flatMap(
      (each) => (isLimited && each === first ? each.guards?.limited : each.guards?.finite) ?? [],
    );
    if (!first) {
      // An update that the user wrote has no gradients to check, so the hooks' losses stand in for them.
      const watched = this.#watched.map((leaf) => planner.resolve(leaf));
      losses = watched.flatMap((target) => ('node' in target && isLoss(target.node, needed) ? target.node : []));
      checks = losses.map((loss) => assertion(graph, allFinite(graph, loss)));
    }
    if (!this.#isChecking) checks = [];
    const outputs = [...wanted, ...checks, ...losses.slice(0, 1)];
    return {
      leaves,
      targets,
      wanted: outputs,
      extra,
      required,
      losses,
      optimizers,
      isChecked: checks.length > 0,
      isLimited,
    };
  }
}

const isLoss = (node: Node, needed: ReadonlySet<Node>): boolean =>
  needed.has(node) && node.dtype === 'float32' && yieldOf(node) === node;

/** What an update op yields, without its effects. */
function yieldOf(node: Node): Node {
  if (node.op === 'after') return yieldOf(node.inputs[0]!);
  return isAssignment(node) ? node.inputs.at(-1)! : node;
}

/** The same fetches, with no assignment but that to the global step. */
export function withoutUpdates({ leaves, targets: given, wanted, extra, required }: Plan): Plan {
  const targets = given.map(
    (target): Target => ('node' in target ? { ...target, node: yieldOf(target.node) } : target),
  );
  const advance = prune([...wanted, ...extra]).filter((node) => isAssignment(node) && node.attrs.name === GLOBAL_STEP);
  const values = targets.flatMap((target) => ('node' in target ? target.node : []));
  return { leaves, targets, wanted: [...values, ...advance], extra: [], required };
}
