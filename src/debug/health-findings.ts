// Reads a step's statistics for the problems that keep a model from learning. The limits are far from what healthy
// models show, since a warning that is often wrong gets ignored.
import * as v from 'valibot';
import { anyNumber } from '../runtime/saved-state.js';
import type { Anatomy, LayerStatistics, Statistics, VariableStatistics } from './health-statistics.js';
import { formatNumber } from './wording.js';

export const FINDING_KINDS = [
  'deadUnits',
  'saturatedUnits',
  'vanishingGradient',
  'explodingGradient',
  'unchangedWeights',
] as const;

/** A problem that `HealthHook` found. */
export interface HealthFinding {
  readonly kind: (typeof FINDING_KINDS)[number];
  /** The layer, for dead and saturated units, and otherwise the variable. */
  readonly name: string;
  readonly step: number;
  /** What was seen, and what to try. */
  readonly message: string;
}

type Problem = Omit<HealthFinding, 'step'>;

/** What earlier checks have shown. A checkpoint holds it. */
export const HEALTH_HISTORY = v.object({
  /** The largest gradient norm at the first check, and that check's step. */
  first: v.optional(v.object({ step: v.number(), gradientNorm: anyNumber })),
  /** For each variable, its norm and the step since which that has stayed the same. */
  weights: v.record(v.string(), v.object({ norm: anyNumber, since: v.number() })),
  /** For each layer, how many values of each unit have been seen since the layer last looked healthy. */
  evidence: v.record(v.string(), v.number()),
});
export type HealthHistory = v.InferOutput<typeof HEALTH_HISTORY>;

// Up to half of a narrow relu layer is dead from its initialization, and it still learns.
const MOSTLY_DEAD = 0.7;
const MOSTLY_SATURATED = 0.8;
// A live unit is often 0 for all of a few examples. So small batches must show more dead units, in several checks.
const ENOUGH_SAMPLES = 8;
const ALL_BUT_DEAD = 0.95;
/** A gradient vanishes when it is this much smaller than the largest in the model, or than the loss. */
const VANISHING = { ofLargest: 1e-4, ofLoss: 1e-10 };
/** A gradient explodes when it is this much larger than its weights, or than the largest was at the start. */
const EXPLODING = { ofWeights: 1e4, ofStart: 100, atLeast: 10 };
/** About the resolution of float32, below which an update is lost to rounding. */
const UNCHANGED = 1e-7;
/** Once the gradients have shrunk this much, the model has converged, and nothing needs to move. */
const CONVERGED = 1e-3;
/** A layer that starts at zero passes no gradient back at first, and a warm-up starts at a rate of 0. */
const SETTLING_STEPS = 4;

const percent = (share: number): string => `${Math.round(100 * share)}%`;

function judgeLayer(name: string, layer: LayerStatistics, anatomy: Anatomy, history: HealthHistory): Problem[] {
  const { deadShare, saturatedShare = 0, samples } = layer;
  const isDead = anatomy.rectifiers.has(name) && deadShare >= (samples < ENOUGH_SAMPLES ? ALL_BUT_DEAD : MOSTLY_DEAD);
  const isSaturated = anatomy.hidden.has(name) && saturatedShare >= MOSTLY_SATURATED;
  history.evidence[name] = isDead || isSaturated ? (history.evidence[name] ?? 0) + samples : 0;
  if (history.evidence[name] < ENOUGH_SAMPLES) return [];
  const message = isDead
    ? `${percent(deadShare)} of the units of "${name}" are dead: they give 0 for the whole batch, so they cannot ` +
      'learn. Lower the learning rate, check the initial biases, or use leakyReLU or elu.'
    : `${percent(saturatedShare)} of the outputs of "${name}" are saturated, where the activation passes almost no ` +
      "gradient. Normalize the layer's input, start with smaller weights, or use relu.";
  return [{ kind: isDead ? 'deadUnits' : 'saturatedUnits', name, message }];
}

/** The model as a whole, in this check. */
interface Overview {
  readonly step: number;
  readonly loss: number;
  readonly largestGradient: number;
  readonly first: NonNullable<HealthHistory['first']>;
  readonly hasDeadLayer: boolean;
}

function judgeVariable(name: string, variable: VariableStatistics, stillSince: number, model: Overview): Problem[] {
  const { gradientNorm, updateNorm, weightNorm, isUpdated = 1 } = variable;
  const { step, loss, largestGradient, first } = model;
  const norm = formatNumber(gradientNorm);
  const hasGrown = gradientNorm > Math.max(EXPLODING.ofStart * first.gradientNorm, EXPLODING.atLeast);
  if (hasGrown || gradientNorm > EXPLODING.ofWeights * Math.max(weightNorm, 1)) {
    const beside = hasGrown
      ? `the largest at step ${first.step} was ${formatNumber(first.gradientNorm)}`
      : `that of the weights is ${formatNumber(weightNorm)}`;
    const message =
      `The gradient of "${name}" is exploding: its norm is ${norm}, and ${beside}. Lower the learning rate, clip ` +
      'with optimizers.clipByGlobalNorm(), or scale the inputs and labels.';
    return [{ kind: 'explodingGradient', name, message }];
  }

  // A dead layer passes no gradient back, so only the dead layer is reported.
  const isExplained = gradientNorm === 0 && (model.hasDeadLayer || step <= SETTLING_STEPS);
  if (isExplained || largestGradient < CONVERGED * first.gradientNorm) return [];
  const problems: Problem[] = [];
  const isVanishing =
    gradientNorm < VANISHING.ofLargest * largestGradient ||
    (gradientNorm > 0 && gradientNorm < VANISHING.ofLoss * Math.abs(loss));
  if (isVanishing) {
    const message =
      `The gradient of "${name}" is vanishing: its norm is ${norm}, and the largest in the model is ` +
      `${formatNumber(largestGradient)}. Use relu in place of sigmoid, add residual connections or normalization, ` +
      'or check the initializers.';
    problems.push({ kind: 'vanishingGradient', name, message });
  }
  const isStill = isUpdated && step - stillSince >= SETTLING_STEPS && updateNorm <= UNCHANGED * weightNorm;
  if (isStill && largestGradient > 0 && (!isVanishing || gradientNorm === 0)) {
    const remedy = gradientNorm === 0 ? 'Its gradient is 0.' : 'Raise the learning rate, or check its schedule.';
    const message = `The weights of "${name}" have not moved since step ${stillSince}. ${remedy}`;
    problems.push({ kind: 'unchangedWeights', name, message });
  }
  return problems;
}

/** The problems that the statistics of `step` show, layers first. It adds this check to `history`. */
export function judgeHealth(step: number, statistics: Statistics, anatomy: Anatomy, history: HealthHistory): Problem[] {
  const { layers, variables, loss = 0 } = statistics;
  const problems = Object.entries(layers).flatMap(([name, layer]) => judgeLayer(name, layer, anatomy, history));
  const largestGradient = Math.max(0, ...Object.values(variables).map(({ gradientNorm }) => gradientNorm));
  history.first ??= { step, gradientNorm: largestGradient };
  const hasDeadLayer = problems.some(({ kind }) => kind === 'deadUnits');
  const overview = { step, loss, largestGradient, first: history.first, hasDeadLayer };

  for (const [name, variable] of Object.entries(variables)) {
    if (!anatomy.main.has(name)) continue;
    const [before, norm] = [history.weights[name], variable.weightNorm];
    const weights = before && Math.abs(norm - before.norm) <= UNCHANGED * norm ? before : { norm, since: step };
    history.weights[name] = weights;
    problems.push(...judgeVariable(name, variable, weights.since, overview));
  }
  for (const name of anatomy.unreached) {
    const message =
      `The weights of "${name}" never move, because no gradient reaches them. Look for stopGradient(), argMax() or ` +
      'a comparison between them and the loss. If that is intended, make them not trainable.';
    problems.push({ kind: 'unchangedWeights', name, message });
  }
  return problems;
}
