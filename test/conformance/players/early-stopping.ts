import {
  MonitoredSession,
  stopIfHigherHook,
  stopIfLowerHook,
  stopIfNoDecreaseHook,
  stopIfNoIncreaseHook,
} from 'hookstep';
import { counterModel } from '../counter-model.js';
import { errorOf, withNonFinite, withoutNone } from '../python.js';

const MAKERS = {
  noDecrease: stopIfNoDecreaseHook,
  noIncrease: stopIfNoIncreaseHook,
  higher: stopIfHigherHook,
  lower: stopIfLowerHook,
};

/** Whether a run that receives these evaluations has been stopped, or the name of its error. */
async function decisionAfter(history, { type, options }, engine) {
  // These cases are about the rule, so the hook decides at each evaluation.
  const { runEverySecs: _secs, runEverySteps: _steps, ...ruleOptions } = withoutNone(options);
  const evaluator = {
    async betweenRuns({ announceEvaluation }) {
      for (const { step, metrics } of history) {
        await announceEvaluation({ name: 'eval', globalStep: step, metrics, directions: {} });
      }
    },
  };
  let isStopped = false;
  const error = await errorOf(() => {
    const hooks = [evaluator, MAKERS[type](ruleOptions)];
    return MonitoredSession.use({ ...counterModel({}, engine).options, hooks }, async (session) => {
      await session.run([]);
      isStopped = session.shouldStop();
    });
  });
  return error ?? isStopped;
}

export const claims = ({ type }) => type in MAKERS;

export const players = {
  async earlyStopping(given, { engine }) {
    const history = withNonFinite(given.history);
    const decisions = [];
    for (let count = 0; count <= history.length; count++) {
      const soFar = history.slice(0, count).sort((a, b) => a.step - b.step);
      decisions.push(await decisionAfter(soFar, given, engine));
    }
    return { beforeAnyEvaluation: decisions[0], decisions: decisions.slice(1) };
  },
};

export const departures = [
  {
    id: 'D10',
    case: 'early stopping noDecrease: first value is NaN',
    expect: { decisions: [false, false, false, false] },
  },
  { id: 'D10', case: 'early stopping higher: history is stored as float32', expect: { decisions: [false] } },
];
