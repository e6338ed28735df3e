// Defines every flag, how its text is parsed, and the types of the parsed options.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { EngineName, IfChanged, TableOptions } from '../index.js';
import type { Recipe, Task } from './recipe.js';

export interface CommonFlags {
  readonly quiet?: boolean;
  readonly verbose?: boolean;
  readonly json?: boolean;
}

export interface EngineFlags {
  readonly engine?: EngineName;
  readonly threads?: number;
}

/** The options of the library's table reader that are flags of the same name. */
export const TABLE_OPTIONS = [
  'sheet',
  'encoding',
  'delimiter',
  'quotes',
  'headerLine',
  'skipLines',
  'keepLines',
  'raggedRows',
  'missing',
  'decimal',
  'dateOrder',
  'firstYear',
] as const;

export type TableFlags = Pick<TableOptions, (typeof TABLE_OPTIONS)[number]>;

export interface PredictFlags extends EngineFlags, TableFlags {
  readonly keep?: readonly string[];
}

export interface TrainFlags extends CommonFlags, EngineFlags, TableFlags {
  readonly label: string;
  readonly modelDir?: string;
  readonly ifChanged?: IfChanged;
  readonly task?: Task;
  readonly positive?: string;
  readonly ignore?: readonly string[];
  readonly numeric?: readonly string[];
  readonly categorical?: readonly string[];
  readonly date?: readonly string[];
  readonly model: Recipe['model']['kind'];
  readonly hidden?: readonly number[];
  readonly dropout?: number;
  readonly maxSteps?: number;
  readonly batchSize?: number;
  readonly learningRate?: number;
  readonly seed: number;
  readonly evalData?: string;
  readonly evalFraction?: number;
  readonly evalEverySteps?: number;
  readonly saveEverySteps?: number;
  readonly logEverySteps?: number;
  readonly patience: number;
  readonly earlyStop: boolean;
  readonly mlflow?: string;
  readonly graphite?: { readonly host: string; readonly port: number };
  readonly hooks?: string;
}

const numberThat = (expected: string, accepts: (value: number) => boolean) => (text: string) => {
  const value = Number(text);
  if (text.trim() !== '' && Number.isFinite(value) && accepts(value)) return value;
  throw new InvalidArgumentError(`It must be ${expected}.`);
};

const count = numberThat('a whole number, 1 or more', (value) => Number.isSafeInteger(value) && value > 0);
const port = numberThat('a port, from 0 to 65535', (value) => Number.isInteger(value) && value >= 0 && value < 65_536);
const integer = numberThat('a whole number', Number.isSafeInteger);
const positive = numberThat('a number above 0', (value) => value > 0);
const share = numberThat('between 0 and 1', (value) => value > 0 && value < 1);
const shareOrZero = numberThat('at least 0, and below 1', (value) => value >= 0 && value < 1);
const counts = (text: string): number[] => text.split(',').map(count);
const moreCounts = (text: string, earlier: readonly number[] = []): number[] => [...earlier, ...counts(text)];
const repeatable = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];
const delimiter = (text: string): string => (/^(tab|\\t)$/i.test(text) ? '\t' : text);

function address(text: string): TrainFlags['graphite'] {
  const [, bracketed, host = bracketed, digits] = /^(?:\[(.+)\]|([^:/]+)):(\d+)$/.exec(text) ?? [];
  if (!host || !digits) throw new InvalidArgumentError('It must be a host and a port, as in localhost:2003.');
  return { host, port: port(digits) };
}

const flag = <Value>(spelling: string, description: string, parse?: (text: string, earlier: Value) => Value): Option =>
  parse ? new Option(spelling, description).argParser(parse) : new Option(spelling, description);

/** Flags, keyed by the heading under which --help lists them. */
export type FlagGroups = Readonly<Record<string, readonly Option[]>>;

export function addOptions(command: Command, groups: FlagGroups): Command {
  for (const [heading, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(`${heading}:`));
  }
  return command;
}

export const COMMON_FLAGS: FlagGroups = {
  Options: [
    flag('--quiet', 'print no progress, only warnings and results'),
    flag('--verbose', 'print more, and the stack trace of an error'),
  ],
};

export const JSON_FLAG: FlagGroups = { Options: [flag('--json', 'print the result as one JSON object')] };

export const PORT_FLAG: FlagGroups = {
  Options: [flag('--port <number>', 'where to listen; 0 takes any free port', port)],
};

export const ENGINE_FLAGS: FlagGroups = {
  Engine: [
    flag('--engine <name>', 'what computes; by default cpu').choices(['cpu', 'wasm', 'native', 'tfjs']),
    flag('--threads <count>', 'the most threads that a step may use', count),
  ],
};

export const KEEP_FLAG: FlagGroups = {
  Options: [flag('--keep <columns>', 'copy these columns, such as an id, into the output', repeatable)],
};

export const TYPE_FLAGS: FlagGroups = {
  Columns: [
    flag('--ignore <columns>', 'leave out these columns, separated by commas', repeatable),
    flag('--numeric <columns>', 'use these as numbers', repeatable),
    flag('--categorical <columns>', 'use these as categories, exactly as they are spelt', repeatable),
    flag('--date <columns>', 'use these as dates', repeatable),
  ],
};

export const TABLE_FLAGS: FlagGroups = {
  'Reading the table (needed only when a message asks for one)': [
    flag('--sheet <name>', 'the sheet of a workbook; by default the first'),
    flag('--encoding <name>', 'how the text is stored, such as windows-1252; by default utf-8'),
    flag('--delimiter <character>', 'what stands between cells; "tab" for a tab', delimiter),
    flag('--quotes <meaning>', 'whether quotes enclose cells, or are text like any other').choices(['csv', 'text']),
    flag('--header-line <line>', 'the line of the column names', count),
    flag('--skip-lines <lines>', 'lines that are not data, such as 2,104', moreCounts),
    flag('--keep-lines <lines>', 'lines that are data, although they look like totals', moreCounts),
    flag('--ragged-rows <action>', 'what to do with rows of too few or too many cells').choices(['skip', 'pad']),
    flag('--missing <text>', 'a further spelling of a gap; may be repeated', repeatable),
    flag('--decimal <mark>', 'the decimal mark, where 1,234 could mean two things').choices(['.', ',']),
    flag('--date-order <order>', 'day or month first, where 03/04/2020 could mean two things').choices(['dmy', 'mdy']),
    flag('--first-year <year>', 'the earliest year that a year of two digits can mean', count),
  ],
};

export const TRAIN_FLAGS: FlagGroups = {
  'What to learn': [
    flag('--label <column>', 'the column to predict').makeOptionMandatory(),
    flag('--task <kind>', 'whether the label is a class or an amount; by default inferred').choices([
      'classification',
      'regression',
    ]),
    flag('--positive <class>', 'of two classes, the one that precision and recall are about; by default the rarer'),
    flag('--model-dir <folder>', 'where the run is kept; by default runs/ and the name of the file'),
    flag(
      '--if-changed <action>',
      "when the data or flags are not those of the folder's run: refuse (default), continue from its weights, or restart",
    ).choices(['refuse', 'continue', 'restart']),
  ],
  Model: [
    flag('--model <kind>', 'a network, a linear model, or their sum')
      .choices(['dnn', 'linear', 'wide-deep'])
      .default('wide-deep'),
    flag('--hidden <widths>', "the sizes of the network's layers, such as 64,32; by default 128", counts),
    flag('--dropout <share>', 'the share of each layer that training drops', shareOrZero),
    flag('--batch-size <rows>', 'rows in a step; by default from 32 to 256, by the size of the table', count),
    flag('--learning-rate <rate>', 'how far a step goes; by default 0.003, or 0.01 for a linear model', positive),
    flag('--seed <number>', 'fixes the held-out rows, their order and the first weights', integer).default(0),
  ],
  'Evaluating and stopping': [
    flag('--eval-data <file>', 'a table to evaluate on').conflicts('evalFraction'),
    flag('--eval-fraction <share>', 'the share of rows to hold out instead; by default 0.15', share),
    flag(
      '--eval-every-steps <count>',
      'how often to evaluate; by default about once for each pass over the rows',
      count,
    ),
    flag('--patience <count>', 'stop after this many evaluations with no better loss', count).default(15),
    flag('--no-early-stop', 'train until --max-steps').conflicts('patience'),
    flag('--max-steps <count>', 'the step to stop at, also across resumes', count),
  ],
  'Saving and logging': [
    flag('--save-every-steps <count>', 'save this often, besides after each evaluation', count),
    flag('--log-every-steps <count>', 'print and log the training loss this often', count),
    flag('--mlflow <url>', 'log to an MLflow server too'),
    flag('--graphite <host:port>', 'log to Graphite too', address),
    flag('--hooks <file>', 'a module whose default export is a list of hooks'),
  ],
};
