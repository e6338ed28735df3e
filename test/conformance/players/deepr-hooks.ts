import * as tf from '@tensorflow/tfjs';
import {
  defineGraph,
  EarlyStoppingHookFactory,
  LoggingTensorHookFactory,
  LogVariablesInitHook,
  MonitoredSession,
  NumParamsHook,
  SinkHook,
  StepsPerSecHook,
  SummarySaverHookFactory,
  setLogger,
  setVerbosity,
  variable,
} from 'hookstep';
import { defaultFormatter } from '../../../src/hooks/reporting/format-value.js';
import { Value } from '../../../src/runtime/value.js';
import { overriding } from '../counter-model.js';
import { HookRun } from '../hook-run.js';
import { withNonFinite, withoutNone } from '../python.js';

const CLASSES = { LoggingTensorHookFactory, StepsPerSecHook, SummarySaverHookFactory };

/** Starts a session that has the case's variables, and gives what `hook` then sends to MLflow and to the log. */
async function playOnVariables(hook, variables, engine) {
  // Nothing here is local, in TensorFlow's sense: a metric's sums are kept on the host.
  const declared = variables.filter(({ local }) => !local);
  const step = declared.find(({ name }) => name === 'global_step');
  const graph = defineGraph({}, () =>
    declared
      .filter((each) => each !== step)
      .map(({ name, value, dtype = 'float32', trainable = true }) =>
        variable(name, () => tf.tensor(value, undefined, dtype.startsWith('int') ? 'int32' : 'float32'), { trainable }),
      ),
  );
  // Every session has a global step, so a case that has none keeps it out of the hook's sight.
  const withDeclaredOnly = {
    afterCreateSession(session) {
      session.setVariable('global_step', step?.value ?? 0);
      const shown = session.variables.filter(({ role }) => step || role !== 'step');
      return hook.afterCreateSession(overriding(session, { variables: shown }));
    },
  };
  const [metrics, lines] = [{}, []];
  setLogger((_level, line) => lines.push(line));
  const sinkHook = new SinkHook({
    sinks: [{ outlet: 'mlflow', scalars: (_step, values) => Object.assign(metrics, values) }],
  });
  await MonitoredSession.use({ graph, engine, hooks: [withDeclaredOnly, sinkHook], writer: sinkHook.writer }, () => {});
  return { metrics, lines };
}

/** Stand-ins for the servers that the options ask for. */
function serversOf(run) {
  const { options, graphitePrefix } = run.given;
  const namePart = options.name ? `${options.name}.` : '';
  const prefix = [graphitePrefix, options.name].filter(Boolean).join('.');
  const server = (outlet, describe) => ({
    outlet,
    scalars(step, values) {
      for (const [index, [tag, value]] of Object.entries(values).entries()) {
        run.note(outlet, { ...describe(tag, step), value, index });
      }
    },
  });
  return [
    options.useGraphite && server('graphite', (path) => ({ prefix, metric: path.slice(namePart.length) })),
    options.useMlflow && server('mlflow', (key, step) => ({ key, step })),
  ].filter(Boolean);
}

/** We hand each server a whole line's values at once. deepr goes value by value, so the recordings alternate. */
function valueByValue(events) {
  const lines = [];
  for (const event of events) {
    if (event.index === undefined || lines.length === 0) lines.push([]);
    lines.at(-1).push(event);
  }
  const byIndex = (a, b) => (a.index ?? -1) - (b.index ?? -1);
  return lines.flatMap((line) => line.sort(byIndex)).map(({ index: _index, ...event }) => event);
}

function toLoggedValue({ dtype, value }) {
  if (dtype === 'string' || dtype === 'bool') return value;
  const numbers = withNonFinite(value);
  if (!Array.isArray(numbers)) return dtype === 'float32' ? Math.fround(numbers) : numbers;
  const shapeOf = (list) => (Array.isArray(list) ? [list.length, ...shapeOf(list[0])] : []);
  return new Value(shapeOf(numbers), 'float32', Float32Array.from(numbers.flat(Infinity)));
}

export const claims = ({ kind, type }) =>
  kind === 'hook' ? type in CLASSES : kind !== 'earlyStopping' || type === undefined;

export const players = {
  async earlyStopping(given, { engine }) {
    const waiting = withNonFinite(given.history).sort((a, b) => a.step - b.step);
    const evaluator = {
      async betweenRuns({ globalStep, announceEvaluation }) {
        while (waiting[0]?.step <= globalStep) {
          const { step, metrics } = waiting.shift();
          await announceEvaluation({ name: 'eval', globalStep: step, metrics, directions: {} });
        }
      },
    };
    const checkedAtSteps = [];
    setVerbosity('debug');
    setLogger((_level, line) => checkedAtSteps.push(...(line.match(/(?<=deciding at step )\d+/) ?? []).map(Number)));
    // deepr's default is to look for a decrease in any metric.
    const options = { mode: 'decrease', ...withoutNone(given.options) };
    const makeHooks = () => [evaluator, new EarlyStoppingHookFactory(options).createFromEstimator()];
    return { ...(await new HookRun(given, engine).play(makeHooks)), checkedAtSteps };
  },

  async logVariablesInit({ options, variables }, { engine }) {
    const { metrics } = await playOnVariables(
      new LogVariablesInitHook({ ...options, useMlflow: true }),
      variables,
      engine,
    );
    return { metrics };
  },

  numParams: ({ variables }, { engine }) => playOnVariables(new NumParamsHook({ useMlflow: true }), variables, engine),

  formatter: ({ tag, values }) => ({
    results: values.map((value) => ({ text: defaultFormatter(tag, toLoggedValue(value)) })),
  }),

  async hook(given, { engine }) {
    const run = new HookRun(given, engine);
    run.noteLogLines();
    const options = { ...withoutNone(given.options), ...(given.options.everyNSteps === null && { everyNSteps: null }) };
    for (const [name, constant] of Object.entries(options.functions ?? {})) options.functions[name] = () => constant;
    const makeHooks = () => {
      const made = new CLASSES[given.type](options);
      return [made.createFromTensors?.(run.model.fetchesOf(given.tensors)) ?? made];
    };
    const isSummarising = given.type === 'SummarySaverHookFactory';
    const { error } = await run.play(
      makeHooks,
      isSummarising ? [run.summarySink({ marksStart: true })] : serversOf(run),
    );
    return { events: valueByValue(run.events), error };
  },
};

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** Its row `[1, -1]` sums to zero, and is not all zeros. */
const oneZeroRowInKernel = ({ metrics }) => ({ metrics: { ...metrics, 'dense/kernel_init_num_zeros': 1 } });

export const departures = [
  { id: 'D5', case: 'StepsPerSecHook: everyNSecs alone is refused', expect: { error: null } },
  {
    // The plateau that ended at step 30 is history by step 33. The next one is long enough at step 40.
    id: 'D10',
    case: 'early stopping: minSteps only delays the check',
    expect: { finalStep: 40, completedRuns: 40, checkedAtSteps: range(1, 40) },
  },
  { id: 'D12', case: 'LogVariablesInitHook: defaults', expect: oneZeroRowInKernel },
  { id: 'D12', case: 'LogVariablesInitHook: whitelist', expect: oneZeroRowInKernel },
  { id: 'D12', case: 'LogVariablesInitHook: no blacklist', expect: oneZeroRowInKernel },
  {
    // Its slice `[[1, 2], [-3, 0]]` sums to zero, and is not all zeros.
    id: 'D12',
    case: 'LogVariablesInitHook: rank 3',
    expect: ({ metrics }) => ({ metrics: { ...metrics, 'conv/kernel_init_num_zeros': 1 } }),
  },
  {
    id: 'D12',
    case: 'LogVariablesInitHook: partitions are merged',
    expect: {
      metrics: {
        'emb/part_0_init_average_norm': 5 / 3,
        'emb/part_0_init_num_zeros': 2,
        'emb/part_1_init_average_norm': 10,
        'emb/part_1_init_num_zeros': 0,
        'particle/mass_init_average_norm': 1,
        'particle/mass_init_num_zeros': 1,
      },
    },
  },
  {
    id: 'D12',
    case: 'default formatter: awkward values',
    expect: ({ results }) => ({ results: results.with(1, { text: 'v = inf' }).with(5, { text: 'v = [1, 2]' }) }),
  },
  { id: 'D19', case: 'early stopping: no schedule', expect: { error: null, completedRuns: 40, finalStep: 40 } },
];
