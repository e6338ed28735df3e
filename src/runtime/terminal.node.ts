/** Logs go to standard error, which leaves standard output to results. */
export function writeLogLine(line: string): void {
  console.error('%s', line);
}
