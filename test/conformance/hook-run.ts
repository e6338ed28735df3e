// Runs hooks on the counter model as the recordings did, and notes when each thing happened.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MonitoredSession, SinkHook, setLogger } from 'hookstep';
import { counterModel } from './counter-model.js';
import { errorOf } from './python.js';

export async function withFolder(body) {
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-conformance-'));
  try {
    return await body(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export class HookRun {
  readonly model;
  readonly events = [];
  readonly results = [];
  /** The session that hooks see, once there is one. */
  session;
  #at: 'create' | number | 'end' = 'create';

  constructor(
    readonly given,
    engine: string,
  ) {
    this.model = counterModel(given, engine);
  }

  note(event: string, details = {}) {
    this.events.push({ at: this.#at, event, ...details });
  }

  noteLogLines() {
    setLogger((level, line) => level === 'info' && this.note('log', { line }));
  }

  /** A sink that notes summaries. TensorFlow marks a start beside the first summary, where a sink is opened earlier. */
  summarySink({ marksStart }) {
    let startIsUnmarked = false;
    return {
      open: () => {
        startIsUnmarked = marksStart;
      },
      scalars: (step, values) => {
        if (startIsUnmarked) this.note('sessionStart', { step });
        startIsUnmarked = false;
        for (const [tag, value] of Object.entries(values)) this.note('summary', { step, tag, value });
      },
    };
  }

  /** A scoped session that runs up to `maxRuns` times. `makeHooks` is called here, since it may throw too. */
  async play(makeHooks, sinks = []) {
    const { maxRuns, fetches = 'train' } = this.given;
    const { options, startingStep, fetchesOf } = this.model;
    const left = { stopRequested: false, finalStep: null };
    const error = await errorOf(() => {
      const sinkHook = new SinkHook({ sinks });
      const hooks = [startingStep, ...makeHooks(), sinkHook];
      return MonitoredSession.use({ ...options, hooks, writer: sinkHook.writer }, async (session) => {
        this.session = session.rawSession;
        try {
          while (this.results.length < maxRuns && !session.shouldStop()) {
            this.#at = this.results.length + 1;
            this.results.push(await session.run(fetchesOf(fetches)));
          }
        } finally {
          this.#at = 'end';
          Object.assign(left, { stopRequested: session.shouldStop(), finalStep: session.globalStep });
        }
      });
    });
    return { error, completedRuns: this.results.length, ...left };
  }
}
