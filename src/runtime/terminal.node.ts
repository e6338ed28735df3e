// Writes logs to standard error, and keeps one status line below them.

/** A line that is redrawn in place. */
export interface StatusLine {
  readonly columns: number;
  readonly hasColor: boolean;
  draw(text: string): void;
  /** Leaves the line on screen, and releases the terminal. */
  close(): void;
}

const ERASE_LINE = '\r\x1b[2K';

/** Turns wrapping off. A wrapped line could not be erased, and some characters take more than one column. */
const withoutWrapping = (text: string): string => `\x1b[?7l${text}\x1b[?7h`;

let isTaken = false;

/** Logs go to standard error, which leaves standard output to results. */
export function writeLogLine(line: string): void {
  console.error('%s', line);
}

/**
 * Takes the terminal's last line, unless there is no terminal or the line is taken. Until it is closed, whatever else
 * the process prints, a hook's own `console.log` included, goes above it.
 */
export function openStatusLine(): StatusLine | undefined {
  const { stderr, stdout, env } = process;
  if (!stderr.isTTY || env.TERM === 'dumb' || isTaken) return undefined;
  isTaken = true;
  const write = stderr.write.bind(stderr);
  let shown = '';
  let isMidLine = false;

  const redraw = (text: string): void => {
    if (shown && !isMidLine) write(ERASE_LINE + withoutWrapping(text));
  };
  const restorers = [stdout, stderr].map((stream) => {
    const original = stream.write;
    stream.write = (...args: [chunk: string | Uint8Array]) => {
      const [chunk] = args;
      redraw('');
      const result = original.apply(stream, args);
      if (stream.isTTY && chunk.length > 0) isMidLine = chunk.at(-1) !== (typeof chunk === 'string' ? '\n' : 0x0a);
      redraw(shown);
      return result;
    };
    return () => Object.assign(stream, { write: original });
  });

  return {
    get columns() {
      return stderr.columns || 80;
    },
    hasColor: !env.NO_COLOR,
    draw(text) {
      shown = text;
      redraw(text);
    },
    close() {
      for (const restore of restorers) restore();
      isTaken = false;
      if (shown) write(isMidLine ? `\n${shown}\n` : '\n');
    },
  };
}
