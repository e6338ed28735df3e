// `hookstep steer`: sends one command to a live run, and prints its answer.
import { parseCommand } from '../steering/command.js';
import { sendCommand } from '../steering/send-command.js';
import { print, printJson } from './output.js';
import { untilStopped } from './stop-signal.js';

/** Returns the exit status. */
export function steer(
  modelDir: string,
  words: { readonly action: string; readonly value: string | undefined },
  flags: { readonly json?: boolean | undefined },
): Promise<number> {
  return untilStopped(async (signal) => {
    const { step, message } = await sendCommand(modelDir, parseCommand(words), signal);
    if (flags.json) printJson({ step });
    else print(`After step ${step}: ${message}`);
  });
}
