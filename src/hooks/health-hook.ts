import type { Tensor } from '@tensorflow/tfjs';
import * as v from 'valibot';
import {
  FINDING_KINDS,
  HEALTH_HISTORY,
  type HealthFinding,
  type HealthHistory,
  judgeHealth,
} from '../debug/health-findings.js';
import { type Anatomy, measureHealth, type Statistics } from '../debug/health-statistics.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import { filterValues } from '../runtime/records.js';
import { parseState } from '../runtime/saved-state.js';
import { type Period, Trigger } from '../runtime/trigger.js';
import type { Fetches } from '../session/fetch.js';
import type { Every, GraphBuilder, Hook, RunArgs, RunContext, Session } from '../session/hook.js';

/** Options of {@link HealthHook}. */
export interface HealthHookOptions {
  /** How often to measure. The default is `{ steps: 100 }`. */
  readonly every?: Every | undefined;
}

const STATE = v.object({
  history: HEALTH_HISTORY,
  findings: v.array(
    v.object({ kind: v.picklist(FINDING_KINDS), name: v.string(), step: v.number(), message: v.string() }),
  ),
});

/** One cause often shows in every layer of a deep model, so the log names only the first few. */
const MOST_WARNINGS_OF_A_KIND = 5;

function scalarsOf({ layers, variables }: Statistics): Record<string, number> {
  const scalars: Record<string, number> = {};
  for (const [name, { mean, spread, deadShare, saturatedShare }] of Object.entries(layers)) {
    scalars[`health/${name}/mean`] = mean;
    scalars[`health/${name}/spread`] = spread;
    scalars[`health/${name}/dead_share`] = deadShare;
    if (saturatedShare !== undefined) scalars[`health/${name}/saturated_share`] = saturatedShare;
  }
  for (const [name, { gradientNorm, updateNorm, weightNorm, isUpdated = 1 }] of Object.entries(variables)) {
    scalars[`health/${name}/gradient_norm`] = gradientNorm;
    if (isUpdated) scalars[`health/${name}/update_ratio`] = weightNorm > 0 ? updateNorm / weightNorm : 0;
  }
  return scalars;
}

/**
 * Writes statistics of each layer and variable under `health/`, and warns once of dead or saturated units, vanishing or
 * exploding gradients, and weights that do not move. Training ends with the same bits as without it.
 *
 * @example
 * const health = new HealthHook({ every: { steps: 50 } });
 * await fit(model, x, y, { epochs: 10, hooks: [health] });
 * console.log(health.findings);
 */
export class HealthHook implements Hook {
  readonly name = 'HealthHook';
  readonly settings: Every;
  readonly #trigger: Trigger;
  #measured!: { statistics: Statistics<Tensor>; anatomy: Anatomy };
  #history: HealthHistory = { weights: {}, evidence: {} };
  #findings: HealthFinding[] = [];
  /** The statistics that need no more inputs than the caller's run takes, by those inputs. */
  readonly #requests = new Map<string, RunArgs>();
  #stepBeforeRun = 0;

  constructor(options: HealthHookOptions = {}) {
    checkOptions(this.name, options, { every: is.object });
    this.settings = options.every ?? { steps: 100 };
    const period: Period = this.settings;
    checkOptions(`${this.name}: "every"`, period, { steps: is.positiveInteger, secs: is.positive });
    checkExactlyOne(`${this.name}: "every"`, period, ['steps', 'secs']);
    this.#trigger = new Trigger(this.settings, 'multiples');
  }

  /** Each problem that was found, once, in order. A resumed run keeps those from before. */
  get findings(): readonly HealthFinding[] {
    return this.#findings;
  }

  begin(graph: GraphBuilder): void {
    let trained: string | undefined;
    graph.extend(() => {
      const measured = measureHealth();
      // This runs for each new trace. Freezing or thawing a layer changes what there is to measure.
      const names = Object.keys(measured.statistics.variables).join();
      if (names !== trained) {
        [this.#measured, trained] = [measured, names];
        this.#requests.clear();
      }
      return measured;
    });
    this.#history = { weights: {}, evidence: {} };
    this.#findings = [];
  }

  afterCreateSession({ mode, globalStep, clock }: Session): void {
    if (mode !== 'train')
      throw new InvalidArgumentError(`${this.name} watches training. List it among the training hooks.`);
    this.#trigger.restart(globalStep, clock);
  }

  beforeRun({ globalStep, session, originalArgs }: RunContext): RunArgs | undefined {
    // The first step is measured too, as the baseline that later steps are compared with.
    if (this.#history.first && !this.#trigger.isDue(globalStep + 1)) return undefined;
    this.#stepBeforeRun = globalStep;
    const inputs = session.inputsOf(originalArgs.fetches);
    let request = this.#requests.get(inputs.join());
    if (!request) {
      const isFed = (fetches: Fetches): boolean => session.inputsOf(fetches).every((name) => inputs.includes(name));
      const { loss, layers, variables } = this.#measured.statistics;
      const parts = { layers: filterValues(layers, isFed), variables: filterValues(variables, isFed) };
      request = { fetches: { loss: isFed(loss) ? loss : undefined, ...parts } };
      this.#requests.set(inputs.join(), request);
    }
    return request;
  }

  afterRun(context: RunContext, { results }: { readonly results: Statistics | undefined }): void {
    const { globalStep: step, writer } = context;
    if (!results || step === this.#stepBeforeRun || context.isSkipped) return;
    const problems = judgeHealth(step, results, this.#measured.anatomy, this.#history);
    if (!this.#trigger.fire(step)) return;
    writer.scalars(step, scalarsOf(results));
    for (const { kind, name, message } of problems) {
      const earlier = this.#findings.filter((finding) => finding.kind === kind);
      if (earlier.some((finding) => finding.name === name)) continue;
      this.#findings.push({ kind, name, step, message });
      writer.event(step, { kind, name, message, level: 'warning' });
      if (earlier.length < MOST_WARNINGS_OF_A_KIND) log.warn(`Step ${step}: ${message}`);
      else if (earlier.length === MOST_WARNINGS_OF_A_KIND) log.warn(`More ${kind} findings follow in the run log.`);
    }
  }

  saveState(): v.InferOutput<typeof STATE> {
    return structuredClone({ history: this.#history, findings: this.#findings });
  }

  restoreState(state: unknown): void {
    ({ history: this.#history, findings: this.#findings } = parseState(this.name, STATE, state));
  }
}
