// Starts a new model from some of another's weights.
import { type Checkpoint, isCheckpoint } from '../checkpoint/checkpoint.js';
import { digestOfData } from '../data/fingerprint.js';
import { isWeightLocation, nameAt, SavedWeights, type WeightLocation } from '../exports/saved-weights.js';
import { CheckpointMismatchError, InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Value } from '../runtime/value.js';
import { isScheduleStart, type VariableInfo } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';

/** Which weights a model starts from when its own folder has no checkpoint. The global step always starts at 0. */
export interface WarmStartSettings {
  /** A `Checkpoint`, or the path of a model folder, an export, the folder of `saveModel` or any safetensors file. */
  readonly ckptToInitializeFrom: string | Checkpoint;
  /**
   * A regular expression, matched from the start of the names of trainable variables; by default all of them. A list of
   * expressions also matches non-trainable variables and the optimizer's.
   */
  readonly varsToWarmStart?: string | readonly string[] | undefined;
  /** For each variable that the source stores differently, its name there, or `{ name, permutation }`. */
  readonly varNameToPrevVarName?: Readonly<Record<string, WeightLocation>> | undefined;
}

const OWNER = 'warmStartFrom';

const isSource = is.either(is.nonEmptyString, isCheckpoint);

export class WarmStart {
  #digest: string | undefined;
  readonly #source: string | Checkpoint;
  readonly #patterns: ReadonlyMap<string, RegExp>;
  readonly #onlyTrainable: boolean;
  readonly #previousNames: ReadonlyMap<string, WeightLocation>;

  constructor(from: string | Checkpoint | WarmStartSettings) {
    const settings = (isSource.accepts(from) ? { ckptToInitializeFrom: from } : from) as WarmStartSettings;
    checkOptions(OWNER, settings, {
      ckptToInitializeFrom: is.required(isSource),
      varsToWarmStart: is.either(is.string, is.listOf(is.string)),
      varNameToPrevVarName: is.recordOf(isWeightLocation),
    });
    const { varsToWarmStart = '.*', varNameToPrevVarName = {} } = settings;
    this.#source = settings.ckptToInitializeFrom;
    this.#patterns = new Map([varsToWarmStart].flat().map((text) => [text, compile(text)]));
    this.#onlyTrainable = typeof varsToWarmStart === 'string';
    this.#previousNames = new Map(Object.entries(varNameToPrevVarName));
  }

  /** Reads the source. Returns a function that gives a variable's starting value, if the settings choose it. */
  async load(): Promise<(variable: VariableInfo) => Value | undefined> {
    const source = await this.#read();
    return (variable) => {
      const found = this.#find(source, variable);
      if (typeof found === 'string') throw this.#mismatch(source, new Map([[variable.name, found]]));
      return found;
    };
  }

  /** Identifies the weights that it gives these variables. Absent if the source is gone, as a resumed run does not need it. */
  async digest(variables: readonly VariableInfo[]): Promise<string | undefined> {
    try {
      if (this.#digest) return this.#digest;
      const startOf = await this.load();
      const weights = variables.filter(({ role }) => role === 'model');
      this.#digest = `#${digestOfData(weights.map((weight) => [weight.name, startOf(weight)?.data]))}`;
    } catch (error) {
      log.debug(`The source of the warm start is not compared: ${messageOf(error)}`);
    }
    return this.#digest;
  }

  /** The starting values of the chosen variables. */
  async valuesFor(variables: readonly VariableInfo[]): Promise<Map<string, Value>> {
    this.#checkSettingsFit(variables);
    const source = await this.#read();
    const values = new Map<string, Value>();
    const problems = new Map<string, string>();
    for (const variable of variables) {
      const found = this.#find(source, variable);
      if (typeof found === 'string') problems.set(variable.name, found);
      else if (found) values.set(variable.name, found);
    }
    if (problems.size > 0) throw this.#mismatch(source, problems);
    log.info(`Warm-starting ${listNames(values.keys())}.`);
    // A running average starts from its variable.
    for (const { name, averageOf = '' } of variables) {
      if (values.has(averageOf)) values.set(name, values.get(averageOf)!);
    }
    return values;
  }

  async #read(): Promise<SavedWeights> {
    if (typeof this.#source !== 'string') return SavedWeights.of(this.#source);
    const renamed = new Set([...this.#previousNames.values()].map(nameAt));
    return SavedWeights.read(this.#source, (name) => renamed.has(name) || this.#matches(name));
  }

  #locationOf(name: string): WeightLocation {
    return this.#previousNames.get(name) ?? name;
  }

  /** The variable's starting value, nothing if it starts afresh, or a phrase that says what is wrong. */
  #find(source: SavedWeights, variable: VariableInfo): Value | string | undefined {
    if (!this.#chooses(variable)) return undefined;
    const found = source.find(this.#locationOf(variable.name), variable);
    // The source may have had another optimizer, or none.
    return typeof found === 'string' && variable.role !== 'model' ? undefined : found;
  }

  #mismatch(source: SavedWeights, problems: ReadonlyMap<string, string>): CheckpointMismatchError {
    const names = [...problems.keys()].map((name) => nameAt(this.#locationOf(name)));
    return new CheckpointMismatchError(
      `Cannot warm-start from ${source.origin}: ${source.explain([...problems.values()], names)} ` +
        'Narrow "varsToWarmStart", or map the names with "varNameToPrevVarName".',
    );
  }

  #matches(name: string): boolean {
    return [...this.#patterns.values()].some((pattern) => pattern.test(name));
  }

  #mayChoose({ name, role, trainable }: VariableInfo): boolean {
    // The global step starts at 0, so a schedule does too.
    if (isScheduleStart(name)) return false;
    return this.#onlyTrainable ? role === 'model' && trainable : role === 'model' || role === 'optimizer';
  }

  #chooses(variable: VariableInfo): boolean {
    return this.#mayChoose(variable) && this.#matches(variable.name);
  }

  /** A pattern or a new name that has no effect is a mistake, and would silently leave weights random. */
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
