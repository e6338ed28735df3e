// Graphite's plaintext protocol: one line of `path value seconds` for each point.

import { environmentVariable } from '#platform/runtime/host';
import { hasSockets, sendText } from '#platform/sinks/graphite/socket';
import { FailedPreconditionError, InvalidArgumentError } from '../../runtime/errors.js';
import { checkArgument, checkOptions, is, type Rule, rule } from '../../runtime/options.js';
import { describeValue } from '../../runtime/wording.js';
import { LatestPoints } from '../latest-points.js';
import { DELIVERY_RULES, type DeliveryOptions, Outbox } from '../outbox.js';
import type { Sink } from '../sink.js';
import { warnOncePerSubject } from '../warnings.js';
import type { Scalars } from '../writer.js';

/** Options of {@link GraphiteSink}. `intervalSecs` defaults to `GRAPHITE_INTERVAL` where that is set. */
export interface GraphiteSinkOptions extends DeliveryOptions {
  /** The carbon server's host. The default is `GRAPHITE_HOST`. */
  readonly host?: string | undefined;
  /** The carbon server's port. The default is `GRAPHITE_PORT`, or else 2003. */
  readonly port?: number | undefined;
  /** Goes before every path, with a dot. The default is `GRAPHITE_PREFIX`. */
  readonly prefix?: string | undefined;
}

const USUAL_PORT = 2003;
const LINES_PER_BATCH = 10_000;
/** Carbon makes a file name of each part, and adds `.wsp` to the last. */
const LONGEST_PART_BYTES = 251;
/** A path must fit the file system's limit too. That is well within carbon's limit for a line. */
const LONGEST_PATH_BYTES = 2048;

const isPort = rule('a port from 1 to 65535', (port) => is.positiveInteger.accepts(port) && Number(port) < 65536);

/** Sends a run's scalars to Graphite. */
export class GraphiteSink implements Sink {
  readonly name = 'GraphiteSink';
  readonly outlet = 'graphite';
  readonly #prefix: string;
  readonly #createOutbox: () => Outbox<string>;
  readonly #warn = warnOncePerSubject();
  readonly #paths = new Map<string, string | undefined>();
  #latest = new LatestPoints();
  #outbox: Outbox<string> | undefined;

  constructor(options: GraphiteSinkOptions = {}) {
    checkOptions(this.name, options, { host: is.nonEmptyString, port: isPort, prefix: is.string, ...DELIVERY_RULES });
    if (!hasSockets) throw new FailedPreconditionError('GraphiteSink needs Node: a browser has no TCP connections.');
    const host = options.host ?? environmentVariable('GRAPHITE_HOST');
    if (!host) throw new InvalidArgumentError('GraphiteSink has no address. Give it "host", or set GRAPHITE_HOST.');
    if (/\/|^[^:]*:\d+$/.test(host)) {
      throw new InvalidArgumentError(
        `Graphite's host must be a name or an address alone, but got ${describeValue(host)}. ` +
          'The port goes in "port" or GRAPHITE_PORT.',
      );
    }
    const port = options.port ?? numberInEnvironment('GRAPHITE_PORT', isPort) ?? USUAL_PORT;
    const intervalSecs = options.intervalSecs ?? numberInEnvironment('GRAPHITE_INTERVAL', is.nonNegative);
    this.#prefix = options.prefix ?? environmentVariable('GRAPHITE_PREFIX') ?? '';
    const send = (lines: readonly string[], signal: AbortSignal): Promise<number> =>
      sendText(host, port, lines.join(''), signal).then(() => 0);
    const destination = { label: `Graphite at ${host}:${port}`, batchSize: LINES_PER_BATCH, send };
    this.#createOutbox = () => new Outbox(destination, { ...options, intervalSecs });
  }

  scalars(step: number, values: Scalars): void {
    // Of several points in one second carbon keeps the last if the time is whole, and otherwise the first.
    const secs = Math.floor(Date.now() / 1000);
    for (const [tag, value] of Object.entries(values)) {
      if (!this.#paths.has(tag)) this.#paths.set(tag, this.#pathOf(tag));
      const path = this.#paths.get(tag);
      if (path === undefined || !this.#latest.isNew(step, tag, value)) continue;
      if (Number.isNaN(value)) this.#warn(tag, `Graphite cannot store NaN, so ${describeValue(tag)} has gaps there.`);
      else {
        this.#outbox ??= this.#createOutbox();
        this.#outbox.push(`${path} ${value} ${secs}\n`);
      }
    }
  }

  flush(): void {
    this.#outbox?.flush();
  }

  async close(): Promise<void> {
    const outbox = this.#outbox;
    this.#outbox = undefined;
    this.#latest = new LatestPoints();
    await outbox?.close();
  }

  /** White space would end the path or the line, a semicolon would begin tags, and an empty part hides a file. */
  #pathOf(tag: string): string | undefined {
    const path = `${this.#prefix}.${tag}`
      .replace(/[\s\p{Cc}\p{Cs};]/gu, '_')
      .replace(/[./]{2,}/g, '.')
      .replace(/^[./]|[./]$/g, '');
    const bytesIn = (text: string): number => new TextEncoder().encode(text).length;
    const fits =
      bytesIn(path) <= LONGEST_PATH_BYTES && path.split(/[./]/).every((part) => bytesIn(part) <= LONGEST_PART_BYTES);
    if (fits && /[^./]/.test(tag)) return path;
    this.#warn(
      tag,
      `${describeValue(tag)} is not sent to Graphite: each part of a name needs 1 to ${LONGEST_PART_BYTES} bytes.`,
    );
    return undefined;
  }
}

function numberInEnvironment(variable: string, expected: Rule): number | undefined {
  const text = environmentVariable(variable);
  if (text === undefined) return undefined;
  checkArgument(variable, Number.isNaN(Number(text)) ? text : Number(text), expected);
  return Number(text);
}
