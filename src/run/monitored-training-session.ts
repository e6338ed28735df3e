import { CheckpointFolder } from '../checkpoint/folder.js';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import type { SavePeriod } from '../hooks/reporting/periodic-hook.js';
import { SinkHook } from '../hooks/sink-hook.js';
import { StepCounterHook } from '../hooks/step-counter-hook.js';
import { SummarySaverHookFactory } from '../hooks/summary-saver-hook-factory.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkAtMostOne, checkOptions, is } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { filterValues } from '../runtime/records.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { toHook } from '../session/hook-list.js';
import { MonitoredSession, SESSION_RULES, type SessionOptions } from '../session/monitored-session.js';
import type { StepGraph } from '../session/step-graph.js';
import { isSink, type Sink } from '../sinks/sink.js';
import { SteeringHook } from '../steering/steering-hook.js';
import { DEFAULT_SAVE_SECS, type Saving, savesIn, withDefaultHooks } from './default-hooks.js';
import { asReplay, isReplayOptions, Replay, type ReplayOptions } from './replay.js';
import { ReplayRecordHook } from './replay-record.js';

const OWNER = 'MonitoredTrainingSession';
const DEFAULT_SUMMARY_STEPS = 100;

/** The options of a session and of its default hooks. A period of `null` or 0 turns that hook off. */
export interface TrainingSessionOptions extends SessionOptions {
  /** The folder that the session restores from, and that the chief saves to. It is an alias of `modelDir`. */
  readonly checkpointDir?: string | undefined;
  /** Where event files and the run log go. The default is `checkpointDir`. */
  readonly summaryDir?: string | undefined;
  /** Additional destinations for what hooks write. */
  readonly sinks?: readonly Sink[] | undefined;
  /** Hooks that run only on the chief, before the other hooks. */
  readonly chiefOnlyHooks?: readonly HookOrFactory[] | undefined;
  /** How often to save a checkpoint, in seconds. The default is 600, unless `saveCheckpointSteps` is given. */
  readonly saveCheckpointSecs?: number | null | undefined;
  readonly saveCheckpointSteps?: number | null | undefined;
  /** How often every named scalar is written. The default is 100, unless `saveSummariesSecs` is given. */
  readonly saveSummariesSteps?: number | null | undefined;
  readonly saveSummariesSecs?: number | null | undefined;
  /** How often `global_step/sec` is written. The default is 100. */
  readonly logStepCountSteps?: number | null | undefined;
  /** For `use`: runs past steps again, and changes nothing on disk. `shouldStop()` says when they are done. */
  readonly replay?: ReplayOptions | undefined;
}

type Period = number | null | undefined;

/** A period in steps or in seconds as savers take it, or nothing when it is turned off. */
function periodOf(steps: Period, secs: Period, byDefault: SavePeriod): SavePeriod | undefined {
  if (steps) return { saveSteps: steps };
  if (secs) return { saveSecs: secs };
  return steps === undefined && secs === undefined ? byDefault : undefined;
}

function checkTrainingOptions(options: TrainingSessionOptions): void {
  const [inSteps, inSecs] = [is.orNull(is.nonNegativeInteger), is.orNull(is.nonNegative)];
  checkOptions(OWNER, options, {
    ...SESSION_RULES,
    checkpointDir: is.nonEmptyString,
    summaryDir: is.nonEmptyString,
    sinks: is.listOf(isSink),
    chiefOnlyHooks: SESSION_RULES.hooks,
    saveCheckpointSecs: inSecs,
    saveCheckpointSteps: inSteps,
    saveSummariesSteps: inSteps,
    saveSummariesSecs: inSecs,
    logStepCountSteps: inSteps,
    replay: isReplayOptions,
  });
  const turnedOn = filterValues({ ...options }, Boolean);
  checkAtMostOne(OWNER, turnedOn, ['checkpointDir', 'modelDir', 'checkpoint']);
  checkAtMostOne(OWNER, turnedOn, ['saveCheckpointSteps', 'saveCheckpointSecs']);
  checkAtMostOne(OWNER, turnedOn, ['saveSummariesSteps', 'saveSummariesSecs']);
  checkAtMostOne(OWNER, turnedOn, ['sinks', 'writer']);
  checkAtMostOne(OWNER, turnedOn, ['summaryDir', 'writer']);
}

function summaryHooks(options: TrainingSessionOptions): HookOrFactory[] {
  const { saveSummariesSteps, saveSummariesSecs, logStepCountSteps = DEFAULT_SUMMARY_STEPS } = options;
  const period = periodOf(saveSummariesSteps, saveSummariesSecs, { saveSteps: DEFAULT_SUMMARY_STEPS });
  return [
    ...(logStepCountSteps ? [new StepCounterHook({ everyNSteps: logStepCountSteps, logLevel: 'debug' })] : []),
    ...(period ? [new SummarySaverHookFactory(period)] : []),
  ];
}

/** Absent if saving is turned off, and none of `hooks` saves in the folder. */
function savingOf(checkpointDir: string, hooks: readonly Hook[], options: TrainingSessionOptions): Saving | undefined {
  const period = periodOf(options.saveCheckpointSteps, options.saveCheckpointSecs, { saveSecs: DEFAULT_SAVE_SECS });
  return period || hooks.some((hook) => savesIn(hook, checkpointDir)) ? { checkpointDir, ...period } : undefined;
}

/** Runs `body` in a session that starts from an older checkpoint. Such a session has no identity to compare. */
async function replayIn<Result>(
  options: TrainingSessionOptions,
  body: (session: MonitoredSession) => MaybePromise<Result>,
): Promise<Result | undefined> {
  checkTrainingOptions(options);
  const { graph, modelDir = options.checkpointDir, chiefOnlyHooks = [], hooks = [], engine, threads } = options;
  if (modelDir === undefined)
    throw new InvalidArgumentError('"replay" needs the "checkpointDir" of the run to replay.');
  const replay = await Replay.open(options.replay!, new CheckpointFolder(modelDir));
  const toHooks = (list: readonly HookOrFactory[]) =>
    list.map((each) => toHook(each, (graph as StepGraph).namedTensors()));
  const own = toHooks([...chiefOnlyHooks, ...hooks]).filter(({ savesTo }) => savesTo === undefined);
  const shared = filterValues({ ...options }, (_value, key) => key in SESSION_RULES && key !== 'modelDir');
  const sessionOptions = { ...shared, graph, checkpoint: replay.start, resumeInput: true, maxRecoveries: 0 };
  let session: MonitoredSession | undefined;
  try {
    const all = replay.hooksAround(
      [...own, new SteeringHook({ modelDir })],
      toHooks(options.replay!.hooks ?? []),
      () => [],
    );
    const result = await MonitoredSession.use({ ...sessionOptions, hooks: all }, (opened) => {
      session = opened;
      return body(opened);
    });
    replay.result(session!.globalStep, session!.stopReason?.message ?? 'its loop ended');
    return result;
  } finally {
    // Layers that were built outside the graph keep the weights of their last session.
    if (session) await (await MonitoredSession.create({ graph, checkpoint: replay.newest, engine, threads })).close();
  }
}

/**
 * A monitored session with default hooks. On the chief, it saves checkpoints, pauses on a signal, and writes summaries.
 *
 * @example
 * const hooks = [new StopAtStepHook({ lastStep: 1000 })];
 * await MonitoredTrainingSession.use({ graph, input, hooks, checkpointDir: 'runs/line' }, async (session) => {
 *   while (!session.shouldStop()) await session.run(graph.outputs.train);
 * });
 */
export class MonitoredTrainingSession extends MonitoredSession {
  static override async create(options: TrainingSessionOptions): Promise<MonitoredSession> {
    checkTrainingOptions(options);
    if (options.replay)
      throw new InvalidArgumentError(`"replay" needs a scope. Give it to ${OWNER}.use, not to create.`);
    const { modelDir = options.checkpointDir, summaryDir = modelDir, sinks, isChief = true } = options;
    const { chiefOnlyHooks = [], hooks = [] } = options;
    const shared = filterValues({ ...options }, (_value, key) => key in SESSION_RULES);
    const sessionOptions = { ...shared, graph: options.graph, modelDir };
    // biome-ignore lint/complexity/noThisInStatic: `super` keeps `this`, and so the class of the result
    const create = (more: Partial<SessionOptions>) => super.create({ ...sessionOptions, ...more });
    if (!isChief) return create({});

    const needsSinks = !options.writer && (summaryDir ?? sinks) !== undefined;
    const sinkHook = needsSinks ? new SinkHook({ modelDir: summaryDir, sinks }) : undefined;
    const writer = options.writer ?? sinkHook?.writer;
    const tensors = (options.graph as StepGraph).namedTensors();
    const given = [...chiefOnlyHooks, ...(writer ? summaryHooks(options) : []), ...hooks];
    const all = given.map((each) => toHook(each, tensors));
    const saving = modelDir === undefined ? undefined : savingOf(modelDir, all, options);
    const record = saving
      ? [new ReplayRecordHook(resolveOutputPath(modelDir!), { isNewStart: options.resumeInput === false })]
      : [];
    return create({ writer, hooks: withDefaultHooks([...all, ...record], { saving, sinkHook }) });
  }

  static override use<Options, Result>(
    this: { create(options: Options): Promise<MonitoredSession> },
    options: Options,
    body: (session: MonitoredSession) => MaybePromise<Result>,
  ): Promise<Result | undefined> {
    const given = options as TrainingSessionOptions | undefined;
    if (given?.replay) return asReplay(() => replayIn(given, body));
    // biome-ignore lint/complexity/noThisInStatic: `super` keeps `this`, and so the class of the result
    return super.use(options as never, body);
  }
}
