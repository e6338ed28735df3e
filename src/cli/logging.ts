// Progress and warnings go to standard error, from the library and the commands alike.
import * as tf from '@tensorflow/tfjs';
import { setLogger, setVerbosity } from '../index.js';
import type { CommonFlags } from './flags.js';
import { printable } from './output.js';

let isQuiet = false;
let warned = new Set<string>();

export function setUpLogging({ quiet = false, verbose = false }: CommonFlags): void {
  // Otherwise TF.js recommends its Node backend, which hookstep has no use for.
  tf.enableProdMode();
  isQuiet = quiet;
  warned = new Set();
  setVerbosity(verbose ? 'debug' : quiet ? 'warn' : 'info');
  setLogger((level, message) => {
    if (level === 'warn') warn(message);
    else write(level === 'error' ? `error: ${message}` : message);
  });
}

function write(line: string): void {
  console.error('%s', printable(line));
}

export function tell(line: string): void {
  if (!isQuiet) write(line);
}

/** A file may be scanned twice, and one warning is enough. */
export function warn(message: string): void {
  if (!warned.has(message)) write(`warning: ${message}`);
  warned.add(message);
}
