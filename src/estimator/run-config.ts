import { isChief, type Role, readTfConfig } from '../cluster/tf-config.js';
import { type EngineChoice, isEngineChoice } from '../engines/create-engine.js';
import { type IfChanged, isIfChanged } from '../run/rules.js';
import { type Clock, isClock } from '../runtime/clock.js';
import { checkAtMostOne, checkOptions, is, type Rules } from '../runtime/options.js';
import { isSink, type Sink } from '../sinks/sink.js';

/** How an estimator runs, saves and logs. As in Python, `null` turns a period off. */
export interface RunConfigOptions {
  /** The same as the estimator's own `modelDir`. */
  readonly modelDir?: string | undefined;
  /** Seeds initializers and random ops. The default is 0. */
  readonly seed?: number | undefined;
  readonly engine?: EngineChoice | undefined;
  readonly threads?: number | undefined;
  readonly clock?: Clock | undefined;
  /** Where to log, in addition to the model folder. */
  readonly sinks?: readonly Sink[] | undefined;
  /** How often to save a checkpoint, in steps. It is also the default interval of `trainAndEvaluate`'s evaluations. */
  readonly saveCheckpointsSteps?: number | null | undefined;
  /**
   * How often to save a checkpoint, in seconds. The default is 600, unless `saveCheckpointsSteps` is given. A call
   * always saves at its start and its end.
   */
  readonly saveCheckpointsSecs?: number | null | undefined;
  /** How many checkpoints to keep. The default is 5. 0 and `null` keep all. */
  readonly keepCheckpointMax?: number | null | undefined;
  /** Also keeps one checkpoint permanently for every this many hours of training. */
  readonly keepCheckpointEveryNHours?: number | undefined;
  /** How often the loss is written to the sinks. The default is 100. */
  readonly saveSummarySteps?: number | null | undefined;
  /** How often the loss and the speed are logged. By default that is every ten seconds. */
  readonly logStepCountSteps?: number | null | undefined;
  /** Set this to false to start the training input from its beginning on every call. */
  readonly resumeInput?: boolean | undefined;
  /** What to do if the model folder holds a run with another model, other data or other settings. The default is `'refuse'`. */
  readonly ifChanged?: IfChanged | undefined;
  /** How long a process of a cluster waits for another. The default is `HOOKSTEP_PEER_TIMEOUT_SECS`, or else 60. */
  readonly peerTimeoutSecs?: number | undefined;
}

const RULES: Rules<RunConfigOptions> = {
  modelDir: is.nonEmptyString,
  seed: is.integer,
  engine: isEngineChoice,
  threads: is.positiveInteger,
  clock: isClock,
  sinks: is.listOf(isSink),
  saveCheckpointsSteps: is.orNull(is.positiveInteger),
  saveCheckpointsSecs: is.orNull(is.nonNegative),
  keepCheckpointMax: is.orNull(is.nonNegativeInteger),
  keepCheckpointEveryNHours: is.positive,
  saveSummarySteps: is.orNull(is.nonNegativeInteger),
  logStepCountSteps: is.orNull(is.nonNegativeInteger),
  resumeInput: is.boolean,
  ifChanged: isIfChanged,
  peerTimeoutSecs: is.positive,
};

/** Validated {@link RunConfigOptions}, with their defaults filled in. An estimator accepts either. */
export class RunConfig implements RunConfigOptions {
  declare readonly modelDir: string | undefined;
  declare readonly engine: EngineChoice | undefined;
  declare readonly threads: number | undefined;
  declare readonly clock: Clock | undefined;
  declare readonly keepCheckpointEveryNHours: number | undefined;
  declare readonly logStepCountSteps: number | null | undefined;
  declare readonly ifChanged: IfChanged | undefined;
  declare readonly peerTimeoutSecs: number | undefined;
  readonly seed: number;
  readonly sinks: readonly Sink[];
  readonly saveCheckpointsSteps: number | null;
  readonly saveCheckpointsSecs: number | null;
  readonly keepCheckpointMax: number | null;
  readonly saveSummarySteps: number | null;
  readonly resumeInput: boolean;

  constructor(options: RunConfigOptions = {}) {
    checkOptions('RunConfig', options, RULES);
    const { saveCheckpointsSteps: steps, saveCheckpointsSecs: secs } = options;
    const periods = { saveCheckpointsSteps: steps ?? undefined, saveCheckpointsSecs: secs ?? undefined };
    checkAtMostOne('RunConfig', periods, ['saveCheckpointsSteps', 'saveCheckpointsSecs']);
    const { seed = 0, sinks = [], keepCheckpointMax = 5, saveSummarySteps = 100, resumeInput = true } = options;
    Object.assign(this, options);
    this.seed = seed;
    this.sinks = sinks;
    this.saveCheckpointsSteps = steps ?? null;
    this.saveCheckpointsSecs = steps === undefined && secs === undefined ? 600 : (secs ?? null);
    this.keepCheckpointMax = keepCheckpointMax;
    this.saveSummarySteps = saveSummarySteps;
    this.resumeInput = resumeInput;
  }

  /** This process's role under `TF_CONFIG`. Outside a cluster, the process is worker 0 and the chief. */
  get taskType(): Role {
    return readTfConfig().cluster?.self.role ?? 'worker';
  }

  /** Its index among the tasks of that role. */
  get taskId(): number {
    return readTfConfig().cluster?.self.index ?? 0;
  }

  get isChief(): boolean {
    const { cluster } = readTfConfig();
    return !cluster || isChief(cluster);
  }

  /** How many processes train, the chief included. */
  get numWorkerReplicas(): number {
    return readTfConfig().cluster?.trainers.length ?? 1;
  }

  get numPsReplicas(): number {
    return readTfConfig().cluster?.servers.length ?? 0;
  }

  /** 0 for the chief, then the workers, then the servers. An evaluator has none. */
  get globalIdInCluster(): number | undefined {
    const { cluster } = readTfConfig();
    const position = cluster ? [...cluster.trainers, ...cluster.servers].indexOf(cluster.self) : 0;
    return position < 0 ? undefined : position;
  }

  /** A copy with some options changed. A new period for checkpoints replaces the old one of either kind. */
  replace(changes: RunConfigOptions): RunConfig {
    const changesPeriod = changes.saveCheckpointsSteps !== undefined || changes.saveCheckpointsSecs !== undefined;
    const cleared = changesPeriod ? { saveCheckpointsSteps: null, saveCheckpointsSecs: null } : {};
    return new RunConfig({ ...this, ...cleared, ...changes });
  }
}
