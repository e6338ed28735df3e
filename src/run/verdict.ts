// Compares a call with the run in its folder, and decides whether it trains, has nothing left to do, or is refused.
// It changes nothing.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Input } from '../data/batch.js';
import { ownValue } from '../runtime/records.js';
import { beforeItsEnd } from '../session/before-end.js';
import type { Stop } from '../session/ending.js';
import type { Change } from '../session/hook.js';
import { signatureOf } from '../session/hook-states.js';
import { misfitsOf, type SessionState, sessionStateOf } from '../session/saved-session.js';
import type { ReadyModel, TrainingCall } from './call.js';
import { identityOf } from './describe-call.js';
import { changesBetween, type Identity, keyOf } from './identity.js';
import type { KnownData } from './known-data.js';
import { type EarlierPhase, type Limit, type RunRecord, runRecordOf } from './record.js';
import { refusal, refusedAmong, type Situation } from './rules.js';
import { unrecordedAskers, unrecordedChanges, unrecordedLimit } from './unrecorded.js';
import { editsSince, treatmentSince, type Visit, withoutHooksChanges } from './visits.js';

/** The call, and what was found in its folder. */
interface Meeting {
  readonly call: TrainingCall;
  readonly model: ReadyModel;
  readonly data: KnownData;
  readonly input: Input;
  readonly checkpoint: Checkpoint;
  /** False if the last call is unfinished, or was killed after its last save and before it could return. */
  readonly lastCallReturned: boolean;
  /** This model object's last call on the folder, and whether the folder has stayed as that call left it. */
  readonly visit: Visit | undefined;
  readonly holdsNewest: boolean;
}

/** The call opens a session on the checkpoint. With a `stop`, it takes no step and only runs its end-of-call work. */
export interface GoOn {
  readonly action: 'goOn';
  readonly identity: Identity;
  readonly record: RunRecord;
  readonly stop: Stop | undefined;
  readonly changes: readonly Change[];
  readonly startsPhase: boolean;
  /**
   * Whether training resumes from the last call's final variables, rather than those from before its end-of-call work.
   */
  readonly keepsEnd: boolean;
  /** Whether the call begins at a later epoch than the one that the checkpoint is in. */
  readonly skipsAhead: boolean;
  /** What the model in memory keeps, instead of restoring it from the checkpoint. */
  readonly keepsOwn: 'nothing' | 'weights' | 'everything';
}

/** The call has been made before, and its result is on record. */
export interface Recorded {
  readonly action: 'report';
  readonly identity: Identity;
  readonly stop: Stop;
  /** Present if later phases have followed the one that the call matches. */
  readonly phase?: EarlierPhase | undefined;
}

export type Verdict = GoOn | Recorded | { readonly action: 'restart'; readonly changes: readonly Change[] };

const ANONYMOUS_CHANGE =
  'it begins with other batches. If it is meant to differ from run to run, name it with Dataset.withId';

export function firstLimit({ from = 0, to = Number.POSITIVE_INFINITY, steps }: TrainingCall['limit'], at = 0): Limit {
  return { from, to: steps === undefined ? to : at + steps, steps };
}

export function judge(meeting: Meeting): Promise<Verdict> {
  return new Comparison(meeting).verdict();
}

class Comparison {
  readonly #meeting: Meeting;
  readonly #state: SessionState;
  readonly #record: RunRecord | undefined;
  /** The folder's identity. Absent if its checkpoint implies none. */
  readonly #stored: Identity | undefined;
  readonly #identity: Identity;
  readonly #changes: Change[];
  readonly #isOwnModel: boolean;
  readonly #treatment: ReturnType<typeof treatmentSince>;
  /** The signatures of the call's hooks, callbacks and listeners. */
  readonly #askers: readonly string[];
  readonly #progress: number;
  readonly #lastLimit: Limit;
  readonly #limit: Limit;

  constructor(meeting: Meeting) {
    const { call, model, data, checkpoint, lastCallReturned, visit, holdsNewest } = meeting;
    this.#meeting = meeting;
    this.#state = sessionStateOf(checkpoint);
    this.#record = runRecordOf(checkpoint);
    this.#stored = this.#record?.identity ?? model.ownIdentity?.of(checkpoint);
    this.#isOwnModel = holdsNewest && (visit!.tookSteps || this.#state.finished);
    this.#treatment = treatmentSince(visit, visit && model.inspect?.());
    const hooks = [...model.hooks, ...model.chiefOnlyHooks];
    const delegates = [...hooks.flatMap((hook) => hook.delegates ?? []), ...(call.saving?.listeners ?? [])];
    this.#askers = [...hooks, ...delegates].map(signatureOf);
    this.#progress = model.progressOf(beforeItsEnd(checkpoint));

    const seen = identityOf(call, model, data, this.#stored);
    this.#identity = visit ? withoutHooksChanges(seen, visit) : seen;
    const changes = this.#findChanges();
    const edits = this.#isOwnModel ? editsSince(visit!, seen) : [];
    this.#changes = [...changes, ...edits.filter((edit) => !changes.some(({ name }) => name === edit.name))];

    // An interrupted call keeps its original target when it is repeated.
    const asNew = firstLimit(call.limit, this.#progress);
    this.#lastLimit = this.#record?.limit ?? unrecordedLimit(checkpoint, asNew);
    const isRepeat = !lastCallReturned && asNew.steps !== undefined && asNew.steps === this.#lastLimit.steps;
    this.#limit = isRepeat && !(this.#state.finished && this.#differsIn('data')) ? this.#lastLimit : asNew;
  }

  async verdict(): Promise<Verdict> {
    const { call, model, checkpoint, visit } = this.#meeting;
    const identity = this.#identity;
    let stop = this.#standingStop();
    if (stop) this.#changes.push(...(await this.#changesInFirstBatches()));

    const phase = await this.#matchingPhase(stop !== undefined);
    const hasSteps = !stop && !phase;
    const situation: Situation = {
      frontEnd: call.frontEnd,
      hasSteps,
      lastCallFinished: this.#state.finished,
      isOwnModel: this.#isOwnModel,
    };
    const refused = [...this.#rollbacks(hasSteps), ...(phase ? [] : refusedAmong(this.#changes, situation))];
    if (refused.length > 0) {
      const { ifChanged = 'refuse', replica, saving } = call;
      if (ifChanged === 'restart') return { action: 'restart', changes: refused };
      // Only the chief of a cluster refuses. The others may have data of their own, and they follow it.
      if (ifChanged === 'refuse' && !replica?.rank) {
        const causes = model.ownIdentity?.causesAmong(refused) ?? refused;
        throw refusal(causes, situation, { modelDir: saving!.checkpointDir, globalStep: checkpoint.globalStep });
      }
      // The stop was based on a different run's results.
      if (ifChanged === 'continue' && !this.#isLimitReached) stop = undefined;
      if (this.#differsIn('model')) this.#changes.push(...this.#everyEvaluation('the model has changed'));
    }

    if (phase) return { action: 'report', identity, phase, stop: phase.stop ?? this.#limitStop(phase.progress) };
    if (stop && !this.#hasWorkLeft()) return { action: 'report', identity, stop };
    const isForced = refused.length > 0;
    const { hasNewWeights, hasNewStates, isRecompiled } = this.#treatment;
    const isOwn = this.#isOwnModel && !isForced && visit !== undefined;
    const keepsOwn =
      isOwn && isRecompiled ? 'everything' : isOwn && (hasNewWeights || hasNewStates) ? 'weights' : 'nothing';
    return this.#goOn(stop, keepsOwn, isForced);
  }

  get #isLimitReached(): boolean {
    return Math.max(this.#progress, this.#limit.from) >= this.#limit.to;
  }

  #differsIn(...parts: Change['part'][]): boolean {
    return this.#changes.some(({ part }) => parts.includes(part));
  }

  #findChanges(): Change[] {
    const { call, model, input, checkpoint } = this.#meeting;
    const { graph } = model;
    const variables = graph.traced.variables.list().filter(({ name }) => graph.first.variables.has(name));
    const changes = this.#stored
      ? changesBetween(this.#stored, this.#identity)
      : unrecordedChanges(checkpoint, { input, seed: call.seed, variables });
    const misfits = misfitsOf(
      checkpoint,
      variables.filter(({ role }) => role === 'model'),
      ({ name, role }) =>
        role !== 'model' || graph.first.variables.has(name) || this.#state.hookVariables.includes(name),
    );
    if (misfits.length === 0 || model.ownIdentity) return changes;
    return [
      ...changes,
      { part: 'model', name: 'variables', description: `its variables differ. ${misfits.join(' ')}` },
    ];
  }

  /** An iterable with no id may just be random, so this counts only when the call has no step to take. */
  async #changesInFirstBatches(): Promise<Change[]> {
    const { data, model } = this.#meeting;
    const changes: Change[] = [];
    if (!(await data.beginsWith(this.#stored?.data.firstBatches))) {
      changes.push({ part: 'data', name: 'its source', description: ANONYMOUS_CHANGE });
    }
    for (const [name, evaluated] of Object.entries(model.evaluations)) {
      if (!evaluated || (await evaluated.beginsWith(ownValue(this.#stored?.evaluations, name)?.firstBatches))) continue;
      changes.push({ part: 'evaluation', name, description: ANONYMOUS_CHANGE });
    }
    return changes;
  }

  #everyEvaluation(description: string): Change[] {
    return Object.keys(this.#meeting.model.evaluations).map((name) => ({ part: 'evaluation', name, description }));
  }

  #limitStop(progress: number): Stop {
    const { from, to } = this.#limit;
    const isFit = this.#meeting.call.frontEnd === 'fit';
    const message = isFit ? `finished epoch ${Math.max(progress, from)}` : `reached step ${to}`;
    return { reason: { kind: 'maxSteps', message }, by: [] };
  }

  /** Why the call takes no step, if it takes none. This is the one place that says whether a run is over. */
  #standingStop(): Stop | undefined {
    const { call, input, checkpoint, lastCallReturned } = this.#meeting;
    const { stopReason, stoppedBy = unrecordedAskers(checkpoint, this.#askers) } = this.#state;
    const isSameCall = this.#limit.from === this.#lastLimit.from && !(call.frontEnd === 'train' && lastCallReturned);
    const by = isSameCall ? stoppedBy.filter((asker) => this.#askers.includes(asker)) : [];
    const { stopRequest: request = stopReason?.message } = this.#state;
    const isHooksOwn = stopReason?.kind === 'hook' || !this.#isLimitReached;
    if (by.length > 0 && isHooksOwn) return { reason: { kind: 'hook', message: request! }, by };
    if (this.#isLimitReached) return { ...this.#limitStop(this.#progress), by, request: by[0] && request };
    // After a plain `train`, the next call reads an exhausted input again, as in TensorFlow.
    const isExhausted =
      stopReason?.kind === 'endOfInput' &&
      this.#state.input?.fingerprint === input.fingerprint &&
      !(this.#record?.frontEnd === 'train' && lastCallReturned) &&
      !this.#differsIn('data');
    return isSameCall && isExhausted ? { reason: stopReason, by } : undefined;
  }

  /** The earlier phase that this call repeats, as when a script of several calls is run again. */
  async #matchingPhase(isOver: boolean): Promise<EarlierPhase | undefined> {
    const { call, data, visit } = this.#meeting;
    const key = keyOf(this.#identity);
    const { from, to, steps } = this.#limit;
    const isOtherThanNewest = key !== this.#record?.key || (isOver && this.#differsIn('data'));
    const repeats = ({ limit, progress, stop }: EarlierPhase): boolean => {
      const isSameLimit = limit.from === from && (steps === undefined ? limit.to === to : limit.steps === steps);
      if (steps === undefined && to <= progress) return isSameLimit || isOtherThanNewest;
      if (!isSameLimit || visit?.tookSteps) return false;
      // A plain `train` is a new call, unless it would otherwise interrupt another call that is unfinished.
      if (call.frontEnd === 'train')
        return isOtherThanNewest && !this.#state.finished && (!!stop || progress >= limit.to);
      return stop?.reason.kind === 'endOfInput' || !!stop?.by.some((asker) => this.#askers.includes(asker));
    };
    for (const phase of this.#record?.earlier ?? []) {
      if (phase.key === key && repeats(phase) && (await data.beginsWith(phase.firstBatches))) return phase;
    }
    return undefined;
  }

  /** The ways in which restoring the checkpoint would undo something that was done to the model in memory. */
  #rollbacks(hasSteps: boolean): Change[] {
    const { call, visit } = this.#meeting;
    const { isTrainedElsewhere, hasNewWeights } = this.#treatment;
    const problem =
      (isTrainedElsewhere && 'it has been trained elsewhere since it last used this folder') ||
      (hasNewWeights &&
        !(hasSteps && this.#isOwnModel) &&
        'its weights have been set since it last used this folder') ||
      (call.frontEnd === 'fit' &&
        visit?.tookSteps &&
        !hasSteps &&
        'it has already trained here in this process. "epochs" is a total, so a loop of fits must raise it and ' +
          '"initialEpoch" on each call');
    return problem ? [{ part: 'model', name: 'state', description: problem }] : [];
  }

  /** Whether a call with no step to take must still open a session that saves. */
  #hasWorkLeft(): boolean {
    const { model, checkpoint } = this.#meeting;
    const { finished, stopReason } = this.#state;
    // An unfinished run that is far past this call's limit belongs to a later call of the same script.
    if (!finished && (stopReason !== undefined || this.#limit.to === this.#lastLimit.to)) return true;
    return model.hasWorkAt !== undefined && (this.#differsIn('evaluation') || model.hasWorkAt(checkpoint));
  }

  #goOn(stop: Stop | undefined, keepsOwn: GoOn['keepsOwn'], isForced: boolean): GoOn {
    const { call, model, data, checkpoint } = this.#meeting;
    const { finished, stopReason, stoppedBy = [] } = this.#state;
    const [record, limit, key] = [this.#record, this.#limit, keyOf(this.#identity)];
    const followsStop = stopReason?.kind === 'hook' && limit.from !== this.#lastLimit.from;
    const startsPhase =
      !stop && (isForced || followsStop || keepsOwn !== 'nothing' || this.#differsIn('model', 'data', 'settings'));

    // An iterable with no id is read from its start after a finished call, and may then give other batches.
    const endsPhase = !stop && (startsPhase || key !== record?.key || (data.isAnonymous && finished));
    const ended: EarlierPhase | undefined = record && {
      key: record.key,
      limit: record.limit,
      progress: model.progressOf(checkpoint),
      globalStep: checkpoint.globalStep,
      result: model.resultOf?.(checkpoint),
      stop: stopReason && stopReason.kind !== 'maxSteps' ? { reason: stopReason, by: stoppedBy } : undefined,
      firstBatches: record.identity.data.firstBatches,
    };
    const stored = this.#stored;
    const identity: Identity = {
      ...this.#identity,
      data:
        (finished && !stop) || this.#differsIn('data') ? this.#identity.data : (stored?.data ?? this.#identity.data),
      evaluations: { ...stored?.evaluations, ...this.#identity.evaluations },
    };
    for (const name of Object.keys(model.evaluations)) {
      const isSame = !this.#changes.some((change) => change.part === 'evaluation' && change.name === name);
      const before = ownValue(stored?.evaluations, name);
      if (isSame && before && (!finished || stop)) identity.evaluations[name] = before;
    }
    const earlier = [...(record?.earlier ?? []), ...(ended && endsPhase ? [ended] : [])];

    // `train` without `maxSteps` adds to whatever the last call left, as in TensorFlow.
    const isAddition = call.frontEnd === 'train' && call.limit.to === undefined;
    const isOtherJob = call.frontEnd !== 'fit' && this.#differsIn('model', 'data');
    return {
      action: 'goOn',
      identity: this.#identity,
      record: { identity, key, frontEnd: call.frontEnd, limit, earlier },
      stop,
      changes: this.#changes,
      startsPhase,
      keepsEnd: stop !== undefined || isAddition || isOtherJob,
      skipsAhead: !stop && limit.from > this.#progress,
      keepsOwn,
    };
  }
}
