// Starts a new model from some of another's weights.
import { type Checkpoint, isCheckpoint } from '../checkpoint/checkpoint.js';
import { loadWeights } from '../exports/export-folder.js';
import { CheckpointMismatchError, InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import { formatType, type Value } from '../runtime/value.js';
import { isScheduleStart, type VariableInfo } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';

/** Which weights a model starts from when its own folder has no checkpoint. The global step always starts at 0. */
export interface WarmStartSettings {
  /** A checkpoint, or the path of one, of a model folder or of an export. */
  readonly ckptToInitializeFrom: string | Checkpoint;
  /**
   * A regular expression, matched from the start of the names of trainable variables; by default all of them.
   * A list of them also reaches the other variables, and the optimizer's.
   */
  readonly varsToWarmStart?: string | readonly string[] | undefined;
  /** For each variable that has been renamed, its name in the checkpoint. */
  readonly varNameToPrevVarName?: Readonly<Record<string, string>> | undefined;
}

const OWNER = 'warmStartFrom';

const isSource = is.either(is.nonEmptyString, isCheckpoint);

export class WarmStart {
  readonly #source: string | Checkpoint;
  readonly #patterns: ReadonlyMap<string, RegExp>;
  readonly #onlyTrainable: boolean;
  readonly #previousNames: ReadonlyMap<string, string>;

  constructor(from: string | Checkpoint | WarmStartSettings) {
    const settings = (isSource.accepts(from) ? { ckptToInitializeFrom: from } : from) as WarmStartSettings;
    checkOptions(OWNER, settings, {
      ckptToInitializeFrom: is.required(isSource),
      varsToWarmStart: is.either(is.string, is.listOf(is.string)),
      varNameToPrevVarName: is.recordOf(is.string),
    });
    const { varsToWarmStart = '.*', varNameToPrevVarName = {} } = settings;
    this.#source = settings.ckptToInitializeFrom;
    this.#patterns = new Map([varsToWarmStart].flat().map((text) => [text, compile(text)]));
    this.#onlyTrainable = typeof varsToWarmStart === 'string';
    this.#previousNames = new Map(Object.entries(varNameToPrevVarName));
  }

  /** Reads the source. Gives a function from a variable to its starting value, if it is one of those chosen. */
  async load(): Promise<(variable: VariableInfo) => Value | undefined> {
    const source = typeof this.#source === 'string' ? await loadWeights(this.#source) : this.#source;
    return (variable) => {
      if (!this.#chooses(variable)) return undefined;
      const previousName = this.#previousNames.get(variable.name) ?? variable.name;
      const saved = source.variables.get(previousName);
      if (saved && formatType(saved) === formatType(variable)) return saved.value;
      // The source may have had another optimizer, or none. Then ours starts afresh.
      if (variable.role !== 'model') return undefined;
      const fault = saved
        ? `"${previousName}" is ${formatType(saved)} there, and ${formatType(variable)} in the model`
        : `it has no "${previousName}", only ${listNames(source.variables.keys())}`;
      throw new CheckpointMismatchError(
        `Cannot warm-start from ${source.path ?? `the checkpoint of step ${source.globalStep}`}: ${fault}. ` +
          'Narrow "varsToWarmStart", or map the names with "varNameToPrevVarName".',
      );
    };
  }

  /** The starting values of those of a model's variables that are chosen. */
  async valuesFor(variables: readonly VariableInfo[]): Promise<Map<string, Value>> {
    this.#checkSettingsFit(variables);
    const startOf = await this.load();
    const values = new Map<string, Value>();
    for (const variable of variables) {
      const value = startOf(variable);
      if (value) values.set(variable.name, value);
    }
    log.info(`Warm-starting ${listNames(values.keys())}.`);
    // A running average starts from its variable.
    for (const { name, averageOf = '' } of variables) {
      if (values.has(averageOf)) values.set(name, values.get(averageOf)!);
    }
    return values;
  }

  #mayChoose({ name, role, trainable }: VariableInfo): boolean {
    // The global step starts at 0, so a schedule does too.
    if (isScheduleStart(name)) return false;
    return this.#onlyTrainable ? role === 'model' && trainable : role === 'model' || role === 'optimizer';
  }

  #chooses(variable: VariableInfo): boolean {
    return this.#mayChoose(variable) && [...this.#patterns.values()].some((pattern) => pattern.test(variable.name));
  }

  /** A pattern or a new name that has no effect is a slip, and would leave weights random in silence. */
  #checkSettingsFit(variables: readonly VariableInfo[]): void {
    const candidates = variables.filter((variable) => this.#mayChoose(variable)).map(({ name }) => name);
    for (const [text, pattern] of this.#patterns) {
      if (candidates.some((name) => pattern.test(name))) continue;
      throw new InvalidArgumentError(
        `${OWNER}: the pattern "${text}" matches no ${this.#onlyTrainable ? 'trainable ' : ''}variable. ` +
          `It is matched from the start of these names: ${listNames(candidates)}.`,
      );
    }
    const chosen = variables.filter((variable) => this.#chooses(variable)).map(({ name }) => name);
    const unused = [...this.#previousNames.keys()].filter((name) => !chosen.includes(name));
    if (unused.length === 0) return;
    throw new InvalidArgumentError(
      `${OWNER}: "varNameToPrevVarName" has ${listNames(unused)}, but the variables to warm-start are ` +
        `${listNames(chosen)}.`,
    );
  }
}

function compile(pattern: string): RegExp {
  try {
    return new RegExp(`^(?:${pattern})`);
  } catch (cause) {
    throw new InvalidArgumentError(`${OWNER}: "${pattern}" is no regular expression. ${messageOf(cause)}`, { cause });
  }
}
