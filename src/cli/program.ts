// Declares the commands. Each loads its code when it runs, so that --help does not wait for TF.js.
import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { Command, CommanderError, type OutputConfiguration } from 'commander';
import { EXIT_STATUS, exitStatusOf } from './exit-status.js';
import {
  addOptions,
  COMMON_FLAGS,
  type CommonFlags,
  ENGINE_FLAGS,
  type FlagGroups,
  JSON_FLAG,
  KEEP_FLAG,
  PORT_FLAG,
  TABLE_FLAGS,
  TRAIN_FLAGS,
  TYPE_FLAGS,
} from './flags.js';
import { printable } from './output.js';

const EXAMPLES = `
Examples:
  hookstep train sales.xlsx --label Revenue --model-dir runs/sales
  hookstep predict runs/sales new-rows.csv --keep Invoice > predictions.csv

Only --label is needed: the rest is inferred.`;

const STEERING_COMMANDS = `
Commands:
  hold          wait between two steps
  continue      go on after a hold
  save          write a checkpoint now
  evaluate      evaluate now; it moves no patience, best score or rate
  rate RATE     set the learning rate
  watch NAME    log a tensor from now on, such as dense_1/output
  unwatch NAME  stop logging it
  stop          finish cleanly, with the final evaluation and export`;

const DATA = 'a table as CSV, .xlsx, Parquet or JSON, in one file or several; - for standard input';
const DIR = 'the model folder that train wrote';

/** Commander's own errors do not mention --help, so this appends a pointer to it. */
const pointingToHelp = (command: string): OutputConfiguration => ({
  outputError: (text, write) => write(`${text.trim().replaceAll('\n', ' ')} (see hookstep ${command} --help)\n`),
});

/** Returns the exit status. */
export async function runCommandLine(args: readonly string[]): Promise<number> {
  let status: number = EXIT_STATUS.done;
  let isVerbose = false;
  const program = new Command('hookstep')
    .description('Trains a model on a table, and predicts with it.')
    .version(createRequire(import.meta.url)('../../package.json').version)
    .addHelpText('after', EXAMPLES)
    .exitOverride()
    .hook('preAction', async (_program, command) => {
      const flags = command.opts<CommonFlags>();
      isVerbose = flags.verbose ?? false;
      // These log nothing, so they need not wait for the library and TF.js to load.
      if (['board', 'steer'].includes(command.name())) return;
      (await import('./logging.js')).setUpLogging(flags);
    });

  const command = (name: string, description: string, ...flags: FlagGroups[]) =>
    [...flags, COMMON_FLAGS].reduce(
      addOptions,
      program.command(name).description(description).configureOutput(pointingToHelp(name)),
    );

  command(
    'train',
    'train on a table, or go on with a run that was cut short',
    TRAIN_FLAGS,
    ENGINE_FLAGS,
    TYPE_FLAGS,
    TABLE_FLAGS,
    JSON_FLAG,
  )
    .argument('<data...>', DATA)
    .addHelpText('after', EXAMPLES)
    .action(async (data, flags) => {
      status = await (await import('./train-command.js')).train(data, flags);
    });
  command('evaluate', 'score a trained model on a table with labels', ENGINE_FLAGS, TABLE_FLAGS, JSON_FLAG)
    .argument('<dir>', DIR)
    .argument('<data...>', DATA)
    .action(async (dir, data, flags) => (await import('./evaluate-command.js')).evaluate(dir, data, flags));
  command('predict', 'print a prediction for each row of a table, as CSV', KEEP_FLAG, ENGINE_FLAGS, TABLE_FLAGS)
    .argument('<dir>', DIR)
    .argument('<data...>', DATA)
    .action(async (dir, data, flags) => (await import('./predict-command.js')).predict(dir, data, flags));
  command('onnx', 'save a trained model as an ONNX file, for other runtimes')
    .argument('<dir>', 'a model folder, for its best export, or any export')
    .argument('<file>', 'the file to write, such as model.onnx')
    .action(async (dir, file) => (await import('./onnx-command.js')).onnx(dir, file));
  command('inspect', 'show the newest checkpoint: step, variables and evaluations', JSON_FLAG)
    .argument('<dir>', 'a model folder, or one checkpoint')
    .action(async (dir, flags) => (await import('./inspect-command.js')).inspect(dir, flags));
  command('board', 'serve a live dashboard of runs, on this machine only', PORT_FLAG)
    .argument('<dirs...>', 'model folders, or folders that hold some')
    .action(async (dirs, flags) => {
      status = await (await import('./board-command.js')).board(dirs, flags);
    });
  command('steer', 'send a command to a live run, and wait until it has taken effect', JSON_FLAG)
    .argument('<dir>', 'the model folder of a run that is training')
    .argument('<command>', 'one of those below')
    .argument('[value]', 'a rate, or the name of a tensor')
    .addHelpText('after', STEERING_COMMANDS)
    .action(async (dir, action, value, flags) => {
      status = await (await import('./steer-command.js')).steer(dir, { action, value }, flags);
    });
  command('doctor', 'say which engines work here, and how to get the rest', JSON_FLAG).action(async (flags) =>
    (await import('./doctor-command.js')).doctor(flags),
  );

  try {
    await program.parseAsync(args, { from: 'user' });
    return status;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT_STATUS.done : EXIT_STATUS.badUsage;
    const message = isVerbose || !(error instanceof Error) ? inspect(error) : error.message;
    console.error('error: %s', printable(message));
    return exitStatusOf(error);
  }
}
