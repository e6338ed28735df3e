// Keeps in each checkpoint how the run's hooks and callbacks have changed its step. A new process builds the model as
// it first was, so a resumed run makes the same edits again. Where it cannot, because the value is the user's own, it is
// refused.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Signature } from '../data/batch.js';
import { RunMismatchError } from '../runtime/errors.js';
import { anyNumber, anyState, parseState, recordOf, type SavedState } from '../runtime/saved-state.js';
import type { Change, Hook } from '../session/hook.js';
import { hookStateOf, sessionStateOf } from '../session/saved-session.js';
import type { StepChecks } from '../session/step-checks.js';
import type { StepGraph } from '../session/step-graph.js';
import type { FieldWatch } from '../trace/layers/layer-fields.js';
import type { StepOps } from '../trace/same-step.js';

const NAME = 'StepEdits';
/** A changed value alters a few ops. A changed loss may alter hundreds, of which any few will do. */
const MOST_OPS_KEPT = 64;
const MOST_LINES_KEPT = 3;

const FieldValueSchema = v.union([anyNumber, v.boolean()]);
export const FieldEditsSchema = recordOf(v.tuple([FieldValueSchema, FieldValueSchema]));

/** Ops, each with how often the step had it when the call began. */
const OpsSchema = v.array(v.tuple([v.string(), v.number()]));

const StateSchema = v.object({
  fields: FieldEditsSchema,
  frontEnd: v.optional(anyState),
  /** The ops that the step now has less often, and more often, than at first. */
  removed: OpsSchema,
  added: OpsSchema,
  /** The digests of the step when the run began and when it first ran, apart from any that it has now. */
  outdated: v.array(v.string()),
  changes: v.array(v.object({ what: v.string(), site: v.string() })),
  /** False if the callbacks that come before the next step are known not to make the changes again. */
  mayBeRedone: v.boolean(),
});

type State = v.InferOutput<typeof StateSchema>;

/** How a call resumes from a checkpoint. */
export interface Resumption {
  /** Whether the model object is the one that the checkpoint came from, and so has its edits already. */
  readonly isOwnModel: boolean;
  /** Whether the user has compiled the model, or given it another optimizer, since then. */
  readonly isRecompiled: boolean;
  readonly changes: readonly Change[];
  /** The input types that the run's step is described for. The resumed call's first batch may have others. */
  readonly signature: Signature | undefined;
}

/** The edits that only a front end knows of, such as a `compile` in a callback. */
export interface FrontEndEdits {
  /** Returns undefined if there are none. */
  save(): SavedState;
  /** For a replay: takes over the edits that an earlier call left on the model, so that `restore` can undo them. */
  inherit(): void;
  /** Without `resumption`, the run is going back to one of its own checkpoints. */
  restore(saved: SavedState, resumption?: Resumption & { readonly globalStep: number }): void;
}

/** Steps that were refused once their session had opened. They hold the folder's newest weights, but not its values. */
const refused = new WeakSet<object>();

/** List it after the user's hooks. */
export class StepEditsHook implements Hook {
  readonly name = NAME;
  readonly #fields: FieldWatch;
  #signature: Signature;
  #firstOps: () => StepOps;
  /** The ops after the callbacks that come before the first step. */
  #firstRunOps: (() => StepOps) | undefined;
  #earlierDigests: readonly string[] = [];
  readonly #firstVersion: object;
  /** The checkpoint's state, for as long as the changes that it records are not back in force. */
  #awaited: State | undefined;
  #earlierChanges: State['changes'] = [];
  /** The restorable edits at the last save. A change that they do not explain is one of the user's own values. */
  #savedEdits = JSON.stringify([{}, undefined]);
  #hasChangedAfterStep = false;
  #isOpen = false;
  /** Until the session opens: the state of a call that was cut short, and the step's version with its edits. */
  #unfinished: { readonly saved: State | undefined; readonly version: object } | undefined;

  constructor(
    private readonly graph: StepGraph,
    private readonly checks: StepChecks,
    private readonly frontEnd: FrontEndEdits | undefined,
  ) {
    const { traced, firstSignature } = graph;
    this.#fields = traced.watchLayers(firstSignature);
    this.#signature = firstSignature;
    this.#firstOps = traced.lazyOps(firstSignature);
    this.#firstVersion = traced.version;
  }

  /** Makes the checkpoint's edits. Call it before the session opens, since they decide which variables the step has. */
  resume(checkpoint: Checkpoint, resumption: Resumption): void {
    const saved = hookStateOf(checkpoint, NAME, StateSchema);
    const { isOwnModel, signature = this.#signature } = resumption;
    const { traced } = this.graph;
    this.#signature = signature;
    this.#firstOps = traced.lazyOps(signature);
    this.#fields.inherit(saved?.fields ?? {});
    this.#restore(saved, { ...resumption, globalStep: checkpoint.globalStep });
    traced.noticeEdits();
    if (!isOwnModel && !sessionStateOf(checkpoint).finished) this.#unfinished = { saved, version: traced.version };
    if (!saved) return;
    this.#earlierChanges = saved.changes;
    this.#earlierDigests = saved.outdated;
    this.#savedEdits = JSON.stringify([saved.fields, saved.frontEnd]);
    const wasRefused = refused.delete(traced);
    if ((!isOwnModel || wasRefused) && isLost(saved, traced.lazyOps(signature))) this.#awaited = saved;
  }

  /** For a replay: gives the model the edits of any of the run's checkpoints. It may have those of the newest already. */
  goTo(checkpoint: Checkpoint, newest: Checkpoint): void {
    this.#fields.inherit(hookStateOf(newest, NAME, StateSchema)?.fields ?? {});
    this.frontEnd?.inherit();
    this.#restore(hookStateOf(checkpoint, NAME, StateSchema));
  }

  /** Whether a value of the user's own had changed the step by the time of the checkpoint. */
  hasUsersValues(checkpoint: Checkpoint): boolean {
    return (hookStateOf(checkpoint, NAME, StateSchema)?.changes.length ?? 0) > 0;
  }

  /**
   * Refuses a run that would go on with its step as it first was. If a hook or a callback may yet restore the values,
   * the refusal waits for the first step.
   */
  refuseIfLost({ mayBeRestored }: { readonly mayBeRestored: boolean }): void {
    if (!this.#awaited || this.#awaited.mayBeRedone || mayBeRestored) return;
    this.#fields.restore({});
    throw refusal(this.#awaited);
  }

  /** Lets the run continue even if edits have been lost. */
  acceptLoss(): void {
    this.#awaited = undefined;
  }

  afterCreateSession(): void {
    const { traced } = this.graph;
    traced.noticeEdits();
    // `onTrainBegin` comes again in a resumed call, and must not undo what later callbacks had done.
    if (this.#unfinished && this.#unfinished.version !== traced.version) this.#restore(this.#unfinished.saved);
    this.#unfinished = undefined;
    this.#isOpen = true;
    this.#checkAwaited();
  }

  beforeRun(): void {
    this.#firstRunOps ??= this.#refreshedOps();
    this.#checkAwaited();
    if (!this.#awaited) return;
    refused.add(this.graph.traced);
    throw refusal(this.#awaited);
  }

  saveState(): State | undefined {
    if (this.#awaited) return this.#awaited;
    const { traced } = this.graph;
    this.checks.beforeSave();
    const currentOps = traced.lazyOps(this.#signature);
    const [fields, frontEnd] = [this.#fields.edits(), this.frontEnd?.save()];
    const edits = JSON.stringify([fields, frontEnd]);
    if (this.checks.hasChangedSinceStep && edits === this.#savedEdits) this.#hasChangedAfterStep = true;
    this.#savedEdits = edits;

    const isAsAtFirst = traced.version === this.#firstVersion;
    const { removed, added } = isAsAtFirst ? { removed: [], added: [] } : compareOps(this.#firstOps(), currentOps());
    const outdated = isAsAtFirst ? [] : this.#earliestDigests().filter((digest) => digest !== currentOps().digest);
    const changeCount = removed.length + added.length + outdated.length + Object.keys(fields).length;
    if (changeCount === 0 && frontEnd === undefined) return undefined;
    const changes = (traced.changes.length > 0 ? traced.changes : this.#earlierChanges).slice(-MOST_LINES_KEPT);
    const mayBeRedone = this.checks.isDue && !this.#hasChangedAfterStep;
    return { fields: fields as State['fields'], frontEnd, removed, added, outdated, changes, mayBeRedone };
  }

  /** The first restore is `resume`'s. Any later one is a recovery. */
  restoreState(state: unknown): void {
    if (this.#isOpen) this.#restore(parseState(NAME, v.optional(StateSchema), state));
  }

  #restore(saved: State | undefined, resumption?: Parameters<FrontEndEdits['restore']>[1]): void {
    const restoreFields = (): void => void (resumption?.isOwnModel || this.#fields.restore(saved?.fields ?? {}));
    // Twice, because compiling traces the layers, and also thaws the weights of a sequential model.
    restoreFields();
    this.frontEnd?.restore(saved?.frontEnd, resumption);
    restoreFields();
  }

  #earliestDigests(): readonly string[] {
    if (this.#earlierDigests.length > 0) return this.#earlierDigests;
    return [this.#firstOps, this.#firstRunOps ?? this.#firstOps].map((ops) => ops().digest);
  }

  #refreshedOps(): () => StepOps {
    this.graph.traced.refresh();
    return this.graph.traced.lazyOps(this.#signature);
  }

  #checkAwaited(): void {
    if (this.#awaited && !isLost(this.#awaited, this.#refreshedOps())) this.#awaited = undefined;
  }
}

/** The ops that `now` has less often than `first`, and those that it has more often. */
function compareOps({ counts: first }: StepOps, { counts: now }: StepOps): Pick<State, 'removed' | 'added'> {
  const ops = [...new Set([...first.keys(), ...now.keys()])];
  const changed = (sign: number): State['added'] =>
    ops
      .filter((op) => Math.sign((now.get(op) ?? 0) - (first.get(op) ?? 0)) === sign)
      .slice(0, MOST_OPS_KEPT)
      .map((op) => [op, first.get(op) ?? 0]);
  return { removed: changed(-1), added: changed(1) };
}

/**
 * An annealed value may have moved on since the checkpoint, so only a return to the first step counts as a loss. The
 * digests show a complete return, and the counts show that of one value among several.
 */
function isLost({ removed, added, outdated }: State, currentOps: () => StepOps): boolean {
  if (removed.length + added.length + outdated.length === 0) return false;
  const { counts, digest } = currentOps();
  if (outdated.includes(digest)) return true;
  const isAsAtFirst = ([op, count]: [string, number]): boolean => (counts.get(op) ?? 0) === count;
  return removed.length > 0 ? removed.some(isAsAtFirst) : added.length > 0 && added.every(isAsAtFirst);
}

function refusal({ changes, removed, added }: State): RunMismatchError {
  const lines = changes.map(({ what, site }) => `${what} at ${site}`);
  const firstOp = (removed[0] && `${removed[0][0]} was removed`) ?? (added[0] && `${added[0][0]} was added`);
  const how = lines.join('; ') || (firstOp ?? 'its operations were rearranged');
  return new RunMismatchError(
    `This run had changed its step before the checkpoint (${how}), and would now go on with the step as it first was. ` +
      'hookstep cannot restore your own values. Keep them with saveState() and restoreState() in the callback or hook ' +
      "that changes them, or in a tf.variable. To go on from this checkpoint regardless, pass ifChanged: 'continue'.",
    'model',
  );
}
