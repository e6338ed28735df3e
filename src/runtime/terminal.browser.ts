export function writeLogLine(line: string): void {
  console.log('%s', line);
}

/** A console cannot redraw a line. */
export const openStatusLine = (): undefined => undefined;
