// Parameter groups: one optimizer that gives each variable to the update rule of its group.
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { listNames } from '../runtime/wording.js';
import { digestOf } from '../trace/description.js';
import type { Settings } from '../trace/trace.js';
import { isVariableMatch, matches, modelVariables, type VariableMatch } from '../trace/variable-matching.js';
import { rateOfGroup } from './learning-rate.js';
import { applyRule, type GroupedRules, isOptimizer, Optimizer } from './optimizer.js';
import { describeRate } from './schedules.js';
import type { UpdateStep } from './update-step.js';

/** One entry of {@link groups}. */
export interface ParameterGroup {
  /** The variables of this group. Without it, the group takes those that no other group matches. */
  readonly match?: VariableMatch | undefined;
  /** It may be a `chain` with clipping, which then covers this group alone. */
  readonly optimizer: Optimizer;
}

const OWNER = 'optimizers.groups';

/**
 * One optimizer that updates each group of variables in its own way. A variable belongs to the first group that matches
 * it. A learning rate that a hook or callback sets is the first group's, and the others keep their ratios to it.
 *
 * @example
 * const optimizer = optimizers.chain(
 *   optimizers.clipByGlobalNorm(1),
 *   optimizers.groups([
 *     { match: ({ shape }) => shape.length > 1, optimizer: optimizers.adamw({ weightDecay: 0.1 }) },
 *     { optimizer: optimizers.adam() },
 *   ]),
 * );
 */
export function groups(list: readonly ParameterGroup[]): Optimizer {
  checkArgument(`${OWNER}: the groups`, list, is.nonEmptyListOf(is.object));
  list.forEach(checkGroup);
  if (list.filter(({ match }) => !match).length > 1) {
    throw new InvalidArgumentError(`${OWNER}: only one group can take the rest. Give the others a "match".`);
  }
  const rules = list.map(({ optimizer }) => optimizer.rule);
  const { name, learningRate } = rules[0]!;
  const grouped: GroupedRules = {
    // Groups of one rule name their state as that rule does alone, so a run can change to them and keep it.
    name: rules.every((each) => each.name === name) ? name : 'groups',
    learningRate,
    settings: settingsOf(list),
    apply(step, firstRate) {
      for (const [index, names] of assign(list, step).entries()) {
        const { rule: own, parts } = list[index]!.optimizer;
        const rate = index === 0 ? firstRate : rateOfGroup(step, index + 1, own.learningRate, learningRate);
        step.within(names, () => {
          for (const part of parts) part.apply(step);
          applyRule(step, own, rate);
        });
      }
    },
  };
  return new Optimizer(grouped);
}

function checkGroup(group: ParameterGroup, index: number): void {
  const owner = `${OWNER}: group ${index + 1}`;
  checkOptions(owner, group, { match: isVariableMatch, optimizer: is.required(isOptimizer) });
  if ('apply' in group.optimizer.rule) throw new InvalidArgumentError(`${owner} has groups of its own. Use one list.`);
  const shared = group.optimizer.parts.find(({ name }) => !name.startsWith('clip'));
  if (!shared) return;
  throw new InvalidArgumentError(
    `${owner} has ${shared.name}, which applies to all groups or none. Chain it with the groups as a whole.`,
  );
}

function settingsOf(list: readonly ParameterGroup[]): Settings {
  const entries = list.flatMap(({ match = 'the rest', optimizer }, index) => {
    const { learningRate: _, ...others } = optimizer.settings;
    return Object.entries({ match: String(match), ...others }).map(([key, value]) => [
      `group ${index + 1} ${key}`,
      value,
    ]);
  });
  const rates = list.map(({ optimizer }) => describeRate(optimizer.rule.learningRate));
  return { ...Object.fromEntries(entries), learningRate: rates.join(', ') };
}

/** The names of the variables that each group updates. */
function assign(list: readonly ParameterGroup[], step: UpdateStep): string[][] {
  const rest = list.findIndex(({ match }) => !match);
  // Frozen variables count too, so that a group does not become an error while its layers are frozen.
  const groupOf = new Map(
    modelVariables(OWNER).map((variable) => {
      const index = list.findIndex(({ match }) => match && matches(match, variable));
      return [variable.name, index < 0 ? rest : index];
    }),
  );
  const used = new Set(groupOf.values());
  const unused = list.findIndex(({ match }, index) => match && !used.has(index));
  if (unused >= 0) {
    throw new InvalidArgumentError(
      `${OWNER}: ${list[unused]!.match} matches no variable${unused > 0 ? ' that the earlier groups leave' : ''}. ` +
        `The variables are ${listNames([...groupOf.keys()])}.`,
    );
  }
  // The text of a `match` function does not show the values that it closes over.
  if (!step.isFlush) step.trace.noteSettings({ 'the grouping of the variables': `#${digestOf(String([...groupOf]))}` });
  const inGroup = (index: number) => [...step.gradients.keys()].filter((name) => groupOf.get(name) === index);
  const leftOver = inGroup(-1);
  if (leftOver.length === 0) return list.map((_, index) => inGroup(index));
  throw new InvalidArgumentError(
    `${OWNER}: no group matches ${listNames(leftOver)}. Add a group without "match" to take the rest.`,
  );
}
