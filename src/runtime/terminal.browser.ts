export function writeLogLine(line: string): void {
  console.log('%s', line);
}
