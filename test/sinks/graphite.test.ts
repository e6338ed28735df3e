import fc from 'fast-check';
import { GraphiteSink } from 'hookstep';
import { afterEach, expect, test, vi } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { carbonStandIn, freePort } from './stand-ins.js';

afterEach(() => vi.unstubAllEnvs());

test('a point is a path, a value and whole seconds, sent where the variables say', async () => {
  const { host, port, lines } = await carbonStandIn();
  for (const [name, value] of Object.entries({ HOST: host, PORT: port, PREFIX: 'jobs.demo.' }))
    vi.stubEnv(`GRAPHITE_${name}`, `${value}`);
  const sink = new GraphiteSink();
  sink.scalars(1, { loss: 0.25, 'a b\nforged 1 1': 2 });
  await sink.close();
  expect(lines).toEqual([
    expect.stringMatching(/^jobs\.demo\.loss 0\.25 \d{10}$/),
    expect.stringMatching(/^jobs\.demo\.a_b_forged_1_1 2 \d{10}$/),
  ]);
});

test('no name can break a line, leave the prefix or add tags', async () => {
  const { host, port, lines } = await carbonStandIn();
  const sink = new GraphiteSink({ host, port, prefix: 'p' });
  const unit = fc.constantFrom(...' \t\r\n\0\x1f\x85\xa0\u2028;./é', '\ud800');
  const names = new Set(fc.sample(fc.string({ unit }), 500).map((name) => `${name}a${name}`));
  for (const name of names) sink.scalars(1, { [name]: 1 });
  await sink.close();
  expect(lines).toHaveLength(names.size);
  for (const line of lines) expect(line).toMatch(/^p([./][_éa]+)+ 1 \d{10}$/);
});

test('what carbon cannot store is named once, and the rest is sent', async () => {
  const logs = captureLogs();
  const { host, port, lines } = await carbonStandIn();
  const sink = new GraphiteSink({ host, port });
  for (const step of [1, 2]) sink.scalars(step, { ['é'.repeat(200)]: 1, diverged: Number.NaN, fine: step });
  await sink.close();
  expect(lines.map((line) => line.slice(0, 6))).toEqual(['fine 1', 'fine 2']);
  expect(logs.warn).toEqual([expect.stringContaining('"ééé'), expect.stringContaining('"diverged"')]);
});

test('points are queued while the server is down', async () => {
  const logs = captureLogs();
  const port = await freePort();
  const sink = new GraphiteSink({ host: '127.0.0.1', port, intervalSecs: 0 });
  sink.scalars(1, { early: 1 });
  await vi.waitFor(() => expect(logs.info).toEqual([expect.stringContaining('ECONNREFUSED')]));
  const { lines } = await carbonStandIn(port);
  sink.scalars(2, { late: 2 });
  await sink.close();
  expect(lines.map((line) => line.split(' ')[0])).toEqual(['early', 'late']);
  expect(logs.warn).toEqual([]);
});

test.each([
  [{}, /GRAPHITE_HOST/],
  [{ GRAPHITE_HOST: '127.0.0.1:2003' }, /port goes in/],
  [{ GRAPHITE_HOST: '127.0.0.1', GRAPHITE_PORT: 'carbon' }, /GRAPHITE_PORT must be a port/],
])('the address %j is refused', (variables, message) => {
  for (const [name, value] of Object.entries({ GRAPHITE_HOST: '', ...variables })) vi.stubEnv(name, value);
  expect(() => new GraphiteSink()).toThrow(message);
});
