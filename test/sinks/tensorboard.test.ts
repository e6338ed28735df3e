// The order of an evaluation folder's summaries. test/services/ checks what the real TensorBoard makes of it.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { TensorBoardSink } from 'hookstep';
import { expect, test } from 'vitest';
import { eventFilesIn, eventsIn, summariesFrom } from '../../src/sinks/tensorboard/stored-events.js';
import { scratchFolder } from '../support/folders.js';

const textsIn = (folder) =>
  summariesFrom(folder, 0).flatMap(({ step, values }) =>
    values.map(({ tag, bytes }) => `${step} ${tag} ${/<\d+>/.exec(Buffer.from(bytes).toString('latin1'))}`),
  );

test('whatever the order of evaluations, restarts and torn files, the newest value of each step is kept, in order', () => {
  const action = fc.record({
    kind: fc.constantFrom('a', 'a', 'b', 'b', 'rewind', 'reopen'),
    step: fc.integer({ min: 1, max: 6 }),
  });
  const property = fc.property(fc.array(action, { maxLength: 12 }), (actions) => {
    const logDir = scratchFolder();
    const [sink, folder] = [new TensorBoardSink({ logDir }), join(logDir, 'eval')];
    let expected = [];
    for (const [index, { kind, step }] of actions.entries()) {
      if (kind === 'rewind') {
        sink.rewind(step);
        expected = expected.filter((each) => each.step <= step);
      } else if (kind === 'reopen') {
        sink.close();
        for (const name of eventFilesIn(folder).slice(-1)) appendFileSync(join(folder, name), 'a record that is torn');
      } else {
        sink.evaluationWriter('eval').text(step, kind, `<${index}>`);
        expected = [...expected.filter((each) => each.step !== step || each.kind !== kind), { step, kind, index }];
      }
    }
    sink.close();
    const sorted = expected.toSorted((a, b) => a.step - b.step);
    expect(textsIn(folder)).toEqual(sorted.map(({ step, kind, index }) => `${step} ${kind} <${index}>`));
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test("the first file holds each hyperparameter's newest value", () => {
  const logDir = scratchFolder();
  for (const params of [{ rate: 'old', size: 'kept' }, { rate: 'new' }]) {
    const sink = new TensorBoardSink({ logDir });
    sink.params(params);
    sink.close();
  }
  const first = Buffer.concat(eventsIn(join(logDir, eventFilesIn(logDir)[0]))).toString('latin1');
  expect(first.match(/old|kept|new/g)).toEqual(['kept', 'new']);
});
