import { type GraphBuilder, MonitoredSession, MonitoredTrainingSession, SingularMonitoredSession } from 'hookstep';
import { counterModel } from '../counter-model.js';
import { withFolder } from '../hook-run.js';
import { errorName, errorNamed, errorOf } from '../python.js';

/** A hook that logs each call, and then does what the case's actions say. */
function scriptedHook({ id, fetches, feeds, actions = [] }, { log, fetchesOf, namesOf }) {
  const calls = {};
  let graph: GraphBuilder;

  async function handle(event, { session, context }, details = {}) {
    log({ event, hook: id, ...details });
    calls[event] = (calls[event] ?? 0) + 1;
    for (const action of actions) {
      if (action.on !== event || (action.call ?? calls[event]) !== calls[event]) continue;
      const perform = {
        requestStop: () => context.requestStop(),
        throw: () => Promise.reject(errorNamed(action.error)),
        rawRun: async () => log({ event: 'rawRun', hook: id, result: await session.run(fetchesOf(action.fetches)) }),
        readContext() {
          const { stopRequested, originalArgs } = context;
          const args = { fetches: namesOf(originalArgs.fetches), feeds: originalArgs.feeds ?? {} };
          log({ event: 'context', hook: id, stopRequested, ...args });
        },
        async extendGraph() {
          log({ event: 'extendGraph', hook: id, error: await errorOf(() => graph.extend(({ x }) => x.add(1))) });
        },
      };
      await perform[action.do]();
    }
  }

  return {
    name: id,
    begin(builder) {
      graph = builder;
      return handle('begin', {});
    },
    afterCreateSession: (session, context) => handle('afterCreateSession', { session, context }),
    async beforeRun(context) {
      await handle('beforeRun', { session: context.session, context });
      return { fetches: fetchesOf(fetches), feeds };
    },
    afterRun: (context, { results }) =>
      handle('afterRun', { session: context.session, context }, { results: results ?? null }),
    end: (session) => handle('end', { session }),
  };
}

function operationsOn(session, { log, fetchesOf }) {
  const run = async ({ fetches, feeds }) =>
    log({ event: 'runResult', result: await session.run(fetchesOf(fetches), feeds) });
  const stepFnOf = (body) => async (step) => {
    let result = null;
    for (const { op, fetches } of body) {
      if (op === 'requestStop') step.requestStop();
      result = await (op === 'rawRun' ? step.session.run(fetchesOf(fetches)) : step.runWithHooks(fetchesOf(fetches)));
      log({ event: 'stepFnOp', op, result });
    }
    return result;
  };
  return {
    run,
    async loop(item) {
      for (let runs = 0; runs < item.max && !session.shouldStop(); runs++) await run(item);
    },
    shouldStop: () => log({ event: 'shouldStop', result: session.shouldStop() }),
    close: () => session.close(),
    throw: ({ error }) => Promise.reject(errorNamed(error)),
    stepFn: async ({ body }) => log({ event: 'stepFnResult', result: await session.runStepFn(stepFnOf(body)) }),
  };
}

async function runProgram(program, session, script) {
  const operations = operationsOn(session, script);
  for (const item of program) {
    try {
      await operations[item.op](item);
    } catch (error) {
      if (!item.catch) throw error;
      script.log({ event: 'caught', error: errorName(error) });
    }
  }
}

function scriptFor(model, events) {
  // Remembers the names behind each fetch, for a hook that reads the caller's arguments.
  const names = new Map();
  return {
    log: (event) => void events.push(event),
    namesOf: (fetches) => names.get(fetches),
    fetchesOf(given) {
      const fetches = model.fetchesOf(given);
      names.set(fetches, given);
      return fetches;
    },
  };
}

async function playSession(given, engine, folder) {
  const events = [];
  const model = counterModel(given, engine);
  const script = scriptFor(model, events);
  const hooksWhere = (test) => given.hooks.filter(test).map((hook) => scriptedHook(hook, script));
  const Session =
    { singular: SingularMonitoredSession, training: MonitoredTrainingSession }[given.session] ?? MonitoredSession;
  const options = { ...model.options, hooks: hooksWhere(() => true) };
  if (given.session === 'training') {
    Object.assign(options, {
      isChief: given.isChief,
      hooks: hooksWhere(({ chiefOnly }) => !chiefOnly),
      chiefOnlyHooks: hooksWhere(({ chiefOnly }) => chiefOnly),
      checkpointDir: given.saveCheckpointSteps ? folder : undefined,
      saveCheckpointSteps: given.saveCheckpointSteps,
      saveSummariesSteps: null,
      logStepCountSteps: null,
    });
  }

  let unscoped: MonitoredSession | undefined;
  const error = await errorOf(async () => {
    if (given.scoped ?? true) return Session.use(options, (session) => runProgram(given.program, session, script));
    unscoped = await Session.create(options);
    return runProgram(given.program, unscoped, script);
  });
  // A program may leave its session open. Closing it with an error frees it, and calls no hook's `end`.
  await unscoped?.close(new Error('The program is over.'));
  return { events, error };
}

export const players = {
  session: (given, { engine }) => withFolder((folder) => playSession(given, engine, folder)),
};

const hookEvent = (hook, event, details) => ({ event, hook, ...details });
const runOfA = [hookEvent('A', 'beforeRun'), hookEvent('A', 'afterRun', { results: null })];

export const departures = [
  { id: 'D2', case: 'second close', expect: ({ events }) => ({ events: events.slice(0, -2) }) },
  {
    id: 'D2',
    case: 'run after close',
    expect: ({ events }) => ({ events: events.with(-1, { event: 'caught', error: 'RuntimeError' }) }),
  },
  {
    id: 'D3',
    case: 'raw run in a replayed step function',
    expect: ({ events }) => ({
      error: null,
      events: [
        ...events,
        { event: 'stepFnOp', op: 'rawRun', result: 1 },
        ...runOfA,
        { event: 'stepFnOp', op: 'runWithHooks', result: 2 },
        { event: 'stepFnOp', op: 'rawRun', result: 2 },
        { event: 'stepFnResult', result: 2 },
        hookEvent('A', 'end'),
      ],
    }),
  },
  {
    // The saver comes after every `afterRun`, so the step whose hook threw was never saved, and is taken again.
    id: 'D8',
    case: 'AbortedError from afterRun also recovers',
    expect({ events }) {
      const results = [[0, 0], 1, [1, 1], 2, 3];
      return { events: events.map((event) => ('result' in event ? { ...event, result: results.shift() } : event)) };
    },
  },
];
