// What the commands make of tables as people have them: the features, the rows of predict, and the scores.
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { parse } from 'csv-parse/sync';
import { loadCheckpoint, loadPredictor, saveOnnx } from 'hookstep';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { csvOf, sampleHeader, sampleRows, sampleText, saved } from '../data/tables.js';
import { workbookOf } from '../data/workbooks.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { hookstep, hookstepJson, predictions } from './run.js';

const newFolder = () => join(scratchFolder(), 'run');

/** Rows of `rowOf(random, index)`, with the label last. */
function tableOf(header, count, rowOf) {
  let state = 1;
  const random = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return csvOf([header.split(','), ...Array.from({ length: count }, (_, index) => rowOf(random, index).map(String))]);
}

const pick = (random, choices) => choices[Math.floor(random() * choices.length)];

async function train(text, steps, ...flags) {
  const [dir, data] = [newFolder(), saved(text)];
  const label = text.slice(0, text.indexOf('\n')).split(',').at(-1);
  const schedule = ['--max-steps', steps, '--eval-every-steps', steps];
  return {
    dir,
    data,
    ...(await hookstepJson('train', data, '--label', label, '--model-dir', dir, ...schedule, ...flags)),
  };
}

function pipeIn(contents) {
  const stdin = vi.spyOn(process, 'stdin', 'get').mockReturnValue(Readable.from([contents]));
  onTestFinished(() => stdin.mockRestore());
}

async function predictorOf(dir) {
  const predictor = await loadPredictor(join(dir, 'export/best'));
  onTestFinished(() => predictor.dispose());
  return predictor;
}

/** What `predict` writes for some lines of CSV, once a predictor has given the same. */
async function predictedAlike(dir, header, lines) {
  const text = [header, ...lines].join('\n');
  const written = (await predictions(dir, saved(text))).map(({ prediction }) => Number(prediction));
  const given = await (await predictorOf(dir)).predict(parse(text, { columns: true }));
  expect(given.map((row) => row.predictions[0])).toEqual(written.map((value) => expect.closeTo(value, 3)));
  return written;
}

describe('features', () => {
  test('the hour and the weekday of a date are used', async () => {
    const text = tableOf('at,visits', 1500, (random) => {
      const at = new Date(Date.UTC(2023, 0, 1, Math.floor(random() * 24 * 200)));
      const visits = 10 * Math.sin((at.getUTCHours() * Math.PI) / 12) + (at.getUTCDay() === 0 ? 20 : 0);
      return [at.toISOString(), (visits + random()).toFixed(2)];
    });
    const { metrics, stderr } = await train(text, 600);
    expect(stderr).toMatch(/at +date .* with its hour, weekday/);
    expect(metrics.rmse).toBeLessThan(1);
  });

  test("the day of the month and a month's last day are used, also in later years and by a predictor", async () => {
    const text = tableOf('on,sales', 800, (random) => {
      const time = Date.UTC(2021, 0, 1 + Math.floor(random() * 730));
      const isPayday = new Date(time).getUTCDate() === 15 || new Date(time + 86_400_000).getUTCDate() === 1;
      return [new Date(time).toISOString().slice(0, 10), ((isPayday ? 10 : 0) + random()).toFixed(2)];
    });
    const { dir, stderr } = await train(text, 600);
    expect(stderr).toMatch(/on +date .* with its .*day of the month/);
    const dates = ['2024-02-14', '2024-02-15', '2024-02-28', '2024-02-29', '2024-03-30', '2024-03-31'];
    const sales = await predictedAlike(dir, 'on', dates);
    expect(sales.map((value) => Math.round(value / 10) + 0)).toEqual([0, 1, 0, 1, 0, 1]);
    const { inputs } = await saveOnnx(join(dir, 'export/best'), join(dir, 'model.onnx'));
    expect(inputs).toEqual([{ name: 'on', dtype: 'float32', shape: ['batch'] }]);
  });

  test.each([8, 60])(
    '%i whole numbers with unrelated effects are categories too, and amounts are not',
    async (count) => {
      const effectOf = (index) => (index * index * 7) % 11;
      const text = tableOf('branch,items,y', 900, (random) => {
        const [index, items] = [Math.floor(random() * count), Math.floor(random() * 20)];
        return [100 + 3 * index, items, (effectOf(index) + items / 4 + random()).toFixed(2)];
      });
      const { dir, columns, metrics, stderr } = await train(text, 600);
      expect(columns).toEqual({ branch: 'numeric', items: 'numeric' });
      expect(stderr).toMatch(new RegExp(`branch +numeric .*also as ${count} categories`));
      expect(stderr).not.toMatch(/items .*categories/);
      expect(metrics.rmse).toBeLessThan(0.5);
      // An unseen number, a fraction and a gap get a prediction within the labels' range.
      const [seen, ...others] = await predictedAlike(dir, 'branch,items', ['103,8', '104,8', '1e6,8', '99.5,8', ',8']);
      expect(seen).toBeCloseTo(effectOf(1) + 2.5, 0);
      for (const value of others) expect(Math.abs(value - 7.5)).toBeLessThan(7.5);
      const { inputs } = await saveOnnx(join(dir, 'export/best'), join(dir, 'model.onnx'));
      expect(inputs.map(({ dtype }) => dtype)).toEqual(['float32', 'float32']);
    },
  );

  test('a gap that changes the effect of another column is learnt', async () => {
    const text = tableOf('x,z,y', 1000, (random) => {
      const [x, z, isMissing] = [10 * random(), random(), random() < 0.3];
      return [
        isMissing ? '' : x.toFixed(3),
        z.toFixed(3),
        ((isMissing ? 20 * z : Math.abs(x - 5)) + random()).toFixed(2),
      ];
    });
    const { dir } = await train(text, 1000);
    const [missing, atMean] = await predictedAlike(dir, 'x,z', [',0.9', '5,0.9']);
    expect(Math.abs(missing - 18.5)).toBeLessThan(0.7);
    expect(Math.abs(atMean - 0.5)).toBeLessThan(0.7);
  });

  test('the words of free text are used, by predict and by a predictor, and names are not', async () => {
    const filler = 'the a lamp chair box came today quite really was and it for my office'.split(' ');
    const text = tableOf('id,name,size,review,verdict', 300, (random, index) => {
      const [opinion, verdict] = pick(random, [
        ['Good!', 'up'],
        ['not good', 'down'],
        ['awful', 'down'],
        ['not awful', 'up'],
      ]);
      const some = () => Array.from({ length: 3 }, () => pick(random, filler)).join(' ');
      return [
        `Guest ${index}`,
        `${pick(random, filler)} ${pick(random, filler)}son`,
        random(),
        `${some()} ${opinion} ${some()}`,
        verdict,
      ];
    });
    const { dir, columns, metrics } = await train(text, 300);
    expect(columns).toEqual({ id: 'ignored', name: 'ignored', size: 'numeric', review: 'text' });
    expect(metrics.auc).toBeGreaterThan(0.95);
    const reviews = ['It was NOT GOOD for my unheard-of office', 'The lamp was really not awful, for my office'];
    const written = await predictions(
      dir,
      saved(csvOf([['size', 'review'], ...reviews.map((review) => ['0.5', review])])),
    );
    const predicted = await (await predictorOf(dir)).predict(reviews.map((review) => ({ size: 0.5, review })));
    expect(written.map(({ prediction }) => prediction)).toEqual(['down', 'up']);
    expect(predicted.map(({ probabilities }) => probabilities[1])).toEqual(
      written.map((row) => expect.closeTo(Number(row.probability_up), 6)),
    );
    await expect(saveOnnx(join(dir, 'export/best'), join(dir, 'model.onnx'))).rejects.toThrow(
      /cannot express .* free text in "review"/,
    );
  });

  test.each([
    ['a feature', 1],
    ['a feature and the label', 5000],
  ])('outliers in %s do not spoil the other predictions', async (_where, factor) => {
    const rowOf = (random, index) => {
      const area = 50 + 150 * random();
      const price = 2 * area + 10 * random();
      return (index % 200 === 7 ? [5000 * area, factor * price] : [area, price]).map((cell) => cell.toFixed(1));
    };
    const { dir, stderr } = await train(tableOf('area,price', 400, rowOf), 500);
    expect(/"price" lies far from its other values in 2 rows/.test(stderr)).toBe(factor > 1);
    const prices = (await predictions(dir, saved('area\n60\n190\n'))).map(({ prediction }) => Number(prediction));
    expect(Math.abs(prices[0] - 125)).toBeLessThan(8);
    expect(Math.abs(prices[1] - 385)).toBeLessThan(8);
  });

  test('a sharp step is learnt, among columns that do not matter', async () => {
    const text = tableOf('a,b,c,d,fee', 1000, (random) => {
      const cells = [random(), random(), random(), random()];
      return [...cells, (cells[0] > 0.37 && cells[1] < 0.6 ? 20 : 0) + random()].map((cell) => cell.toFixed(4));
    });
    expect((await train(text, 600)).metrics.r2).toBeGreaterThan(0.97);
  });

  test('columns that matter only together are found', async () => {
    const text = tableOf('a,b,c,square', 1000, (random) => {
      const cells = [random(), random(), random()].map((share) => 4 * share);
      return [
        ...cells.map((cell) => cell.toFixed(4)),
        (Math.floor(cells[0]) + Math.floor(cells[1])) % 2 ? 'black' : 'white',
      ];
    });
    expect((await train(text, 1000)).metrics.accuracy).toBeGreaterThan(0.9);
  });

  test('numbers that float32 cannot tell apart are shifted first', async () => {
    const text = tableOf('time,y', 300, (random, index) => [
      1_700_000_000_000 + 137 * index,
      index / 30 + random() / 10,
    ]);
    const { dir, data, metrics } = await train(text, 300);
    expect(metrics.r2).toBeGreaterThan(0.99);
    expect((await hookstepJson('evaluate', dir, data)).metrics.r2).toBeGreaterThan(0.99);
    const [middle] = await (await predictorOf(dir)).predict([{ time: 1_700_000_020_550 }]);
    expect(middle.predictions[0]).toBeCloseTo(5, 0);
    const { inputs } = await saveOnnx(join(dir, 'export/best'), join(dir, 'model.onnx'));
    expect(inputs).toEqual([{ name: 'time', dtype: 'float64', shape: ['batch'] }]);
  });

  test('durations and counts of code are amounts, repeated codes are categories, and row names are left out', async () => {
    const text = tableOf('rownames,took,lines_of_code,area_code,y', 120, (random, index) => {
      const took = `1:${10 + (index % 45)}:00`;
      return [`Car ${pick(random, ['mark', 'type'])} ${index}`, took, 100 * (index % 9), 200 + (index % 7), random()];
    });
    const { columns } = await train(text, 1);
    expect(columns).toEqual({
      rownames: 'ignored',
      took: 'numeric',
      lines_of_code: 'numeric',
      area_code: 'categorical',
    });
  });
});

test('a count of days, a price index and tags are used, and amounts in an unknown form get a warning', async () => {
  const tags = 'red blue big small new old hot cold wet dry'.split(' ');
  const text = tableOf('row_index,day,price_index,tags,height,y', 200, (random, index) => {
    const some = Array.from({ length: 4 }, () => pick(random, tags));
    const height = `${4 + (index % 3)}'${(index / 20).toFixed(2)}"`;
    return [index, index + 1, 1000 + 7 * index, some.join('|'), height, random() + (some.includes('red') ? 9 : 0)];
  });
  const { columns, stderr } = await train(text, 1);
  expect(columns).toEqual({
    row_index: 'ignored',
    day: 'numeric',
    price_index: 'numeric',
    tags: 'text',
    height: 'ignored',
  });
  expect(stderr).toMatch(/"height" has cells such as .* which are read as text/);
});

test('a class of three rows has one held out, so that there is an AUC', async () => {
  const text = tableOf('x,fraud', 200, (random, index) => [random(), index < 3 ? 'yes' : 'no']);
  const { dir, metrics } = await train(text, 1);
  expect(metrics.auc).toEqual(expect.any(Number));
  expect((await hookstep('evaluate', dir, saved('x,fraud\n0.5,no\n'))).stdout).toMatch(/auc +NaN +not defined/);
});

test('predict and a predictor settle an ambiguous cell alike: by the other rows, and then as in training', async () => {
  const text = tableOf('count,price,day,y', 100, (_random, index) => [
    `${1 + (index % 3)}.${100 + index}`,
    `${index},5`,
    `${1 + (index % 28)}/0${1 + (index % 9)}/2023`,
    `${index % 9},${index % 3}1`,
  ]);
  const { dir } = await train(text, 20);
  const predictor = await predictorOf(dir);
  const expectBoth = async (rows, meant) => {
    const file = `count,price,day\n${rows}`;
    const [expected] = (await predictor.predict([meant]))[0].predictions;
    expect(Number((await predictions(dir, saved(file)))[0].prediction)).toBeCloseTo(expected, 4);
    expect((await predictor.predict(parse(file, { columns: true })))[0].predictions[0]).toBeCloseTo(expected, 4);
  };
  await expectBoth('2.150,3,02/09/2023\n', { count: 2150, price: 3, day: '2023-09-02' });
  await expectBoth('2.150,3,02/09/2023\n2,3.5,02/19/2023\n', { count: 2.15, price: 3, day: '2023-02-09' });
});

describe('predicting', () => {
  const header = 'id,store_id,sex,weight,share,day';
  const text = tableOf(`${header},sales`, 200, (random, index) => {
    const [store, sex, grams] = [1 + (index % 5), pick(random, ['Male', 'Female']), Math.round(500 + 400 * random())];
    const day = `${1 + (index % 28)}/0${1 + (index % 9)}/2023`;
    return [
      `r${index}`,
      store,
      sex,
      `${grams} g`,
      `${index % 50}%`,
      day,
      grams / 10 + 9 * store + (sex === 'Male' ? 30 : 0),
    ];
  });
  const rows = `${header}
007,3,Male,600 g,10%,13/06/2023
-5,3.0,MALE,600,10.0 %,2023-06-13
,,,,,
=1+1,9, female ,NA,5%,02/03/2023
`;
  // Each test has a scratch folder of its own, so the model is trained where it outlives them.
  let dir;
  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), 'hookstep-test-'));
    dir = join(folder, 'run');
    writeFileSync(join(folder, 'shop.csv'), text);
    await hookstepJson('train', join(folder, 'shop.csv'), '--label', 'sales', '--model-dir', dir, '--max-steps', 100);
    return () => rmSync(folder, { recursive: true });
  });

  test('every row gets a prediction, beside the cells that --keep names', async () => {
    const written = await predictions(dir, saved(rows.replace(',600,', ',600 g,')), '--keep', 'ID,day');
    expect(written.map(({ ID, day }) => [ID, day])).toEqual([
      ['007', '13/06/2023'],
      ['-5', '2023-06-13'],
      ['', ''],
      ["'=1+1", '02/03/2023'],
    ]);
    expect(written[1].prediction).toBe(written[0].prediction);
    expect(await hookstep('predict', dir, saved(text), '--keep', 'name')).toMatchObject({ status: 2, stdout: '' });
  });

  test('a predictor takes the rows as the file has them, and gives what predict writes', async () => {
    const written = await predictions(dir, saved(rows.replace(',600,', ',600 g,')));
    const expected = written.map(({ prediction }) => ({ predictions: [expect.closeTo(Number(prediction), 3)] }));
    const predictor = await predictorOf(dir);
    expect(await predictor.predict(parse(rows, { columns: true }))).toEqual(expected);
    const typed = { 'Store ID': 3, sex: 'male', weight: 600, share: 0.1, day: new Date('2023-06-13') };
    expect(await predictor.predict([typed, { ...typed, day: 19_521 }, {}])).toEqual(expected.slice(0, 3));
    expect(await predictor.predict([{ ...typed, day: 20_230_613 }])).toEqual(expected.slice(0, 1));
    await expect(predictor.predict([{ store_id: 3 }])).rejects.toThrow(/No row has "day"/);
  });

  test.each([
    ['weight', '2 kg', /the unit "kg", but the training table had the unit "g"/],
    ['share', '10', /no unit, but the training table had the unit "%"/],
    ['weight', 'heavy', /is not a number/],
  ])('a %s of %j is refused by both predict and a predictor', async (column, cell, message) => {
    const row = { ...parse(rows, { columns: true })[0], [column]: cell };
    const { status, stdout, stderr } = await hookstep(
      'predict',
      dir,
      saved(csvOf([Object.keys(row), Object.values(row)])),
    );
    expect([status, stdout, stderr.includes(`"${column}"`)]).toEqual([2, '', true]);
    expect(stderr).toMatch(message);
    await expect((await predictorOf(dir)).predict([row])).rejects.toThrow(message);
  });
});

test('a workbook, standard input and several files train the same model as one CSV file', async () => {
  const weightsFrom = async (...args) => {
    const dir = newFolder();
    await hookstepJson('train', ...args, '--label', 'species', '--model-dir', dir, '--max-steps', 5);
    return (await hookstepJson('inspect', dir)).weightsSha256;
  };
  const workbook = saved(workbookOf({ Notes: [['None']], Birds: [sampleHeader, ...sampleRows.slice(0, 25)] }));
  pipeIn(csvOf([sampleHeader, ...sampleRows.slice(25)]));
  expect(await weightsFrom(workbook, '-', '--sheet', 'Birds')).toBe(await weightsFrom(saved(sampleText)));
});

test('precision and recall are those of the rarer class, or of --positive, and the AUC is exact', async () => {
  const text = tableOf('debt,status', 400, (random) => {
    const debt = random();
    return [debt.toFixed(3), random() < debt ** 4 ? 'bad' : 'good'];
  });
  const { dir, data, positive } = await train(text, 200);
  const truth = parse(text, { columns: true }).map(({ status }) => status);
  const written = await predictions(dir, data);
  const count = (label, predicted) =>
    truth.filter((each, row) => each === label && written[row].prediction === predicted).length;
  const [[hits, misses], [alarms, rest]] = ['bad', 'good'].map((label) => [count(label, 'bad'), count(label, 'good')]);
  const risksOf = (label) => written.filter((_, row) => truth[row] === label).map((row) => Number(row.probability_bad));
  const wins = risksOf('bad').flatMap((bad) => risksOf('good').map((good) => (Math.sign(bad - good) + 1) / 2));

  expect(positive).toBe('bad');
  expect(await hookstepJson('evaluate', dir, data)).toMatchObject({
    positive: 'bad',
    metrics: {
      precision: expect.closeTo(hits / (hits + alarms), 6),
      recall: expect.closeTo(hits / (hits + misses), 6),
      auc: expect.closeTo(wins.reduce((sum, each) => sum + each) / wins.length, 5),
    },
    confusion: {
      classes: ['bad', 'good'],
      matrix: [
        [hits, misses],
        [alarms, rest],
      ],
    },
  });
  expect((await hookstep('evaluate', dir, data)).stdout).toMatch(
    new RegExp(`positive class is "bad"[^]*\n +bad +good\n +bad +${hits} +${misses}\n`),
  );

  const other = await train(text, 200, '--positive', 'GOOD');
  expect((await hookstepJson('evaluate', other.dir, data)).metrics.recall).toBeCloseTo(rest / (rest + alarms), 6);
  await expect(train(text, 1, '--positive', 'fine')).rejects.toThrow(/Its classes are "bad", "good"/);
});

describe('--if-changed', () => {
  const rowsOf = (count, classes = ['low', 'high']) =>
    tableOf('x,colour,y', count, (random, index) => {
      const x = random() * (1 + index / 50);
      return [x.toFixed(3), index < 200 ? pick(random, ['red', 'blue']) : 'green', x > 1 ? classes[1] : classes[0]];
    });
  const featuresOf = async (dir) => (await predictorOf(dir)).metadata.recipe.features;

  test('continue keeps the features, then and in later calls, and restart chooses them anew', async () => {
    const { dir } = await train(rowsOf(200), 5);
    const features = await featuresOf(dir);
    const again = (text, steps, ...flags) =>
      hookstepJson('train', saved(text), '--label', 'y', '--model-dir', dir, '--max-steps', steps, ...flags);
    expect(await again(rowsOf(300), 10, '--if-changed', 'continue')).toMatchObject({ resumedFrom: 5 });
    expect(await again(rowsOf(300), 15)).toMatchObject({ resumedFrom: 10 });
    expect(await featuresOf(dir)).toEqual(features);
    await expect(again(rowsOf(300, ['low', 'top']), 20, '--if-changed', 'continue')).rejects.toThrow(/new class "top"/);
    expect(await again(rowsOf(310), 5, '--if-changed', 'restart')).toMatchObject({ resumedFrom: null });
    expect((await featuresOf(dir))[0].vocabulary).toEqual(['blue', 'green', 'red']);
  });
});

describe('stored models', () => {
  const fixture = (path) => join(projectRoot, 'test/fixtures', path);
  const table = fixture('command-line-run-v1/table.csv');
  const firstPredictions = async (dir) =>
    (await predictions(dir, table)).slice(0, 4).map(({ prediction }) => Number(prediction));
  const near = (numbers) => numbers.map((number) => expect.closeTo(number, 4));

  test('a folder of release 0.1.0 predicts and resumes with the features that it began with', async () => {
    const dir = newFolder();
    cpSync(fixture('command-line-run-v1/run'), dir, { recursive: true });
    // The expected values are what release 0.1.0 wrote.
    expect(await firstPredictions(dir)).toEqual(near([13.670512, 12.442439, 13.024899, 17.537003]));
    const resume = (steps) =>
      hookstepJson('train', table, '--label', 'hours', '--model-dir', dir, '--max-steps', steps);
    expect(await resume(30)).toMatchObject({ resumedFrom: 20 });
    expect(await resume(40)).toMatchObject({
      resumedFrom: 30,
      columns: { lines_of_code: 'categorical', note: 'ignored', start: 'categorical', took: 'ignored' },
    });
    const { variables } = await loadCheckpoint(dir);
    const weights = ['linear/linear_model/born/weights', 'dnn/logits/bias'].map(
      (name) => variables.get(name).value.data[0],
    );
    expect(weights).toEqual(near([-0.02045574, 0.03877204]));
  });

  test('a folder of release 0.1.0 keeps its scales and vocabularies when it continues on other rows', async () => {
    const dir = newFolder();
    cpSync(fixture('command-line-run-v1/run'), dir, { recursive: true });
    const { label, features } = (await predictorOf(dir)).metadata.recipe;
    const fewerRows = saved(readFileSync(table, 'utf8').split('\n').slice(0, -15).join('\n'));
    const flags = ['--model-dir', dir, '--max-steps', 30, '--if-changed', 'continue'];
    expect(await hookstepJson('train', fewerRows, '--label', 'hours', ...flags)).toMatchObject({ resumedFrom: 20 });
    expect((await loadCheckpoint(dir)).state.hooks['RecipeHook#0'].recipe).toMatchObject({ label, features });
  });

  test('a folder of release 0.1.0 restarts with the current features, also from standard input', async () => {
    const dir = newFolder();
    cpSync(fixture('command-line-run-v1/run'), dir, { recursive: true });
    pipeIn(readFileSync(table));
    const flags = ['--model-dir', dir, '--max-steps', 1, '--first-year', 1930, '--if-changed', 'restart'];
    expect(await hookstepJson('train', '-', '--label', 'hours', ...flags)).toMatchObject({
      resumedFrom: null,
      columns: { lines_of_code: 'numeric', took: 'numeric' },
    });
  });

  test('an export of version 2 reads rows and scores them as when it was written', async () => {
    const dir = fixture('export-v2-command-line');
    const { rows, predicted, rmse } = JSON.parse(readFileSync(join(dir, 'expected.json')));
    const predictor = await loadPredictor(dir);
    onTestFinished(() => predictor.dispose());
    expect((await predictor.predict(rows)).map((row) => row.predictions[0])).toEqual(near(predicted));
    const data = saved(JSON.stringify(rows));
    expect((await hookstepJson('evaluate', dir, data)).metrics.rmse).toBeCloseTo(rmse, 3);
  });
});
