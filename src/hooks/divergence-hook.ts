import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { CheckpointFolder, SNAPSHOTS_FOLDER } from '../checkpoint/folder.js';
import { formatNumber } from '../debug/wording.js';
import type { Diagnosis } from '../runtime/diagnosis.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { medianOf } from '../runtime/numbers.js';
import { checkOptions, is, rule } from '../runtime/options.js';
import { parseState } from '../runtime/saved-state.js';
import { Trigger } from '../runtime/trigger.js';
import type { Coordinator, GraphBuilder, Hook, RunContext, Session } from '../session/hook.js';
import { divergenceError, NOTHING_CHANGED, warnOfDivergence } from './reporting/divergence.js';

const ACTIONS = ['skip', 'rewind'] as const;

/** Options of {@link DivergenceHook}. */
export interface DivergenceHookOptions {
  /** `'skip'` drops the bad batch. `'rewind'` returns to an earlier snapshot with a lower rate, and needs a model folder. */
  readonly action: (typeof ACTIONS)[number];
  /** For `'rewind'`: a snapshot is saved at each multiple of this many steps. The default is 500. */
  readonly snapshotSteps?: number | undefined;
  /** For `'rewind'`: what each rewind multiplies the learning rate by. The default is 0.5. */
  readonly rateFactor?: number | undefined;
  /** A finite loss that is this many times its recent median counts as a divergence too. It is off by default. */
  readonly spikeFactor?: number | undefined;
  /** After this many events, the next one throws a `NanLossError`. The default is 10. */
  readonly maxTimes?: number | undefined;
}

/** One divergence that a {@link DivergenceHook} handled. */
export interface DivergenceEvent {
  /** The step that diverged. */
  readonly step: number;
  readonly action: DivergenceHookOptions['action'];
}

const STATE = v.object({
  events: v.array(v.object({ step: v.number(), action: v.picklist(ACTIONS) })),
  /** The steps of the last two snapshots, the older one first. */
  snapshots: v.array(v.number()),
  recentLosses: v.array(v.number()),
});

/** The last two, and two that a run may need if it is killed while its newer checkpoints are being written. */
const SNAPSHOTS_KEPT = 4;

/** The median is taken over at most `most` steps. With fewer than `least`, it is too noisy to use. */
const LOSSES_IN_MEDIAN = { least: 5, most: 51 };

const isAboveOne = rule('a number above 1', (value) => typeof value === 'number' && value > 1);

/**
 * Keeps a run going when a loss or a gradient is not finite, where the default is to throw. It logs each event with its
 * diagnosis. A run that is killed and resumed ends exactly as an uninterrupted one does.
 *
 * @example
 * const guard = new DivergenceHook({ action: 'rewind', snapshotSteps: 200 });
 * await fit(model, x, y, { epochs: 10, modelDir: 'runs/a', hooks: [guard] });
 * console.log(guard.events);
 */
export class DivergenceHook implements Hook {
  readonly name = 'DivergenceHook';
  /** A snapshot must hold all that its step caused. */
  readonly runsLast = true;
  readonly settings: DivergenceHookOptions;
  readonly #schedule: Trigger;
  #state: v.InferOutput<typeof STATE> = { events: [], snapshots: [], recentLosses: [] };
  #lockedFolder: string | undefined;
  #folder: CheckpointFolder | undefined;
  /** The state that must survive the restore of a rewind that is under way. */
  #rewind: { readonly diagnosis: Diagnosis; readonly events: DivergenceEvent[] } | undefined;

  constructor(options: DivergenceHookOptions) {
    checkOptions(this.name, options, {
      action: is.required(is.oneOf(...ACTIONS)),
      snapshotSteps: is.positiveInteger,
      rateFactor: rule('a number above 0 and at most 1', (value) => is.fraction.accepts(value) && value !== 0),
      spikeFactor: isAboveOne,
      maxTimes: is.either(is.nonNegativeInteger, is.infinity),
    });
    this.settings = options;
    this.#schedule = new Trigger({ steps: options.snapshotSteps ?? 500 }, 'multiples');
  }

  /** Each divergence so far, in order. A resumed run keeps those from before. */
  get events(): readonly DivergenceEvent[] {
    return this.#state.events;
  }

  get lossLimit(): number | undefined {
    const { spikeFactor } = this.settings;
    const { recentLosses } = this.#state;
    if (!spikeFactor || recentLosses.length < LOSSES_IN_MEDIAN.least) return undefined;
    const median = medianOf(recentLosses)!;
    // A loss may be negative, as a log-likelihood is. It must then rise by as much as a positive one would.
    return median === 0 ? undefined : median + (spikeFactor - 1) * Math.abs(median);
  }

  begin({ lockedFolder }: GraphBuilder): void {
    this.#state = { events: [], snapshots: [], recentLosses: [] };
    this.#lockedFolder = lockedFolder;
    this.#folder = this.#rewind = undefined;
  }

  async afterCreateSession(session: Session): Promise<void> {
    // A replay follows the run as it went on after its last rewind, so it needs no snapshots.
    if (this.settings.action === 'skip' || session.isReplay) return;
    const modelDir = this.#lockedFolder ?? session.modelDir;
    if (modelDir === undefined || !session.isChief) {
      throw new InvalidArgumentError(
        `${this.name} keeps the snapshots that it rewinds to in the model folder, which only the chief writes. ` +
          "Give the run a modelDir, or use action: 'skip'.",
      );
    }
    this.#folder = new CheckpointFolder(files.join(modelDir, SNAPSHOTS_FOLDER));
    this.#schedule.restart(session.globalStep);
    if (this.#rewind) return this.#finishRewind(session);
    // A snapshot from before a change of data or settings would bring the old ones back.
    const { startsPhase } = session.restoredFrom ?? {};
    const onDisk = await this.#folder.steps();
    this.#state.snapshots = startsPhase ? [] : this.#state.snapshots.filter((step) => onDisk.includes(step));
    if (this.#state.snapshots.length === 0) await this.#snapshot(session);
  }

  async onDivergence(context: RunContext, diagnosis: Diagnosis): Promise<'skip'> {
    const { action, maxTimes = 10 } = this.settings;
    const events = [...this.#state.events, { step: diagnosis.step, action }];
    if (events.length > maxTimes || (action === 'rewind' && context.session.isReplay)) {
      const outcome = `${this.name} gives up after ${events.length - 1} earlier events. ${NOTHING_CHANGED}`;
      throw divergenceError(context.writer, diagnosis, outcome);
    }
    if (action === 'rewind') {
      const snapshot = await this.#folder!.load(this.#state.snapshots[0]!);
      this.#rewind = { diagnosis, events };
      context.rewindTo(snapshot);
    }
    this.#state.events = events;
    warnOfDivergence(context.writer, diagnosis, { action, outcome: `The batch was skipped. ${NOTHING_CHANGED}` });
    return 'skip';
  }

  afterRun({ loss, isSkipped }: RunContext): void {
    if (!this.settings.spikeFactor || isSkipped || !Number.isFinite(loss)) return;
    const { recentLosses } = this.#state;
    if (recentLosses.push(loss!) > LOSSES_IN_MEDIAN.most) recentLosses.shift();
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.#folder && this.#schedule.fire(context.globalStep)
      ? this.#snapshot(context.session, context)
      : undefined;
  }

  saveState(): object {
    return structuredClone(this.#state);
  }

  restoreState(state: unknown): void {
    this.#state = parseState(this.name, STATE, state);
  }

  async #snapshot(session: Session, coordinator?: Coordinator): Promise<void> {
    this.#state.snapshots = [...this.#state.snapshots.slice(-1), session.globalStep];
    await this.#folder!.save(await session.snapshot(), { keepMax: SNAPSHOTS_KEPT });
    coordinator?.requestSave();
  }

  /** The snapshot's file stays as it was, so that a run that is killed now repeats this rewind exactly. */
  #finishRewind(session: Session): void {
    const { diagnosis, events } = this.#rewind!;
    const { globalStep } = session;
    const rewinds = events.slice(this.#state.events.length).filter(({ action }) => action === 'rewind');
    const factor = (this.settings.rateFactor ?? 0.5) ** rewinds.length;
    // The variable holds a fixed rate or, negated, a factor on the optimizer's own. Scaling it scales either.
    for (const { name, role } of session.variables) {
      if (role === 'learningRate') session.setVariable(name, (session.getVariable(name) as number) * factor);
    }
    this.#state = { ...this.#state, events, snapshots: [globalStep] };
    this.#rewind = undefined;
    const outcome = `The run has returned to step ${globalStep}, with ${formatNumber(factor)} times the rate that it had there.`;
    warnOfDivergence(session.writer, diagnosis, { action: 'rewind', outcome, atStep: globalStep });
  }
}
