// Small loopback servers that stand in for MLflow and carbon. test/services/ has the same checks against the real ones.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

async function listen(server, port = 0) {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return server.address().port;
}

/** A loopback port on which nothing listens. */
export async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

/**
 * `intercept` sees each request first. It may wait, and may return `[status, body, headers?]` to replace the answer.
 */
export async function mlflowStandIn(intercept = (_request) => undefined, artifactUri = 'mlflow-artifacts:/0/run') {
  const runs = [];
  const requests = [];
  const artifacts = {};
  const runOf = ({ run_id }) => runs.find(({ info }) => info.run_id === run_id);
  const tagOf = ({ tags }, name) => tags.findLast(({ key }) => key === name)?.value;
  const describe = ({ info, metrics, params, tags }) => {
    const lastPoints = new Map(metrics.toSorted((a, b) => a.step - b.step).map((point) => [point.key, point]));
    return { info, data: { params, tags, metrics: [...lastPoints.values()] } };
  };
  const routes = {
    'runs/search'({ filter }) {
      const [, key, value] = /`(.*)` = '(.*)'/.exec(filter);
      return {
        runs: runs
          .filter((run) => tagOf(run, key) === value)
          .map(describe)
          .reverse(),
      };
    },
    'runs/create'({ run_name, tags }) {
      const info = { run_id: `run${runs.length}`, run_name, status: 'RUNNING', artifact_uri: artifactUri };
      runs.push({ info, tags, metrics: [], params: [] });
      return { run: describe(runs.at(-1)) };
    },
    'runs/get': (query) => ({ run: describe(runOf(query)) }),
    'runs/update': (body) => Object.assign(runOf(body).info, { status: body.status }),
    'runs/delete-tag': (body) =>
      Object.assign(runOf(body), { tags: runOf(body).tags.filter(({ key }) => key !== body.key) }),
    'runs/log-batch'(body) {
      for (const kind of ['metrics', 'params', 'tags']) runOf(body)[kind].push(...(body[kind] ?? []));
      return {};
    },
    'metrics/get-history': (query) => ({ metrics: runOf(query).metrics.filter(({ key }) => key === query.metric_key) }),
  };
  const server = createHttpServer(async (incoming, response) => {
    const raw = await text(incoming);
    const [path, query] = incoming.url.split('?');
    const route = path.replace(/^\/api\/2.0\/(mlflow|mlflow-artifacts\/artifacts)\//, '');
    const content = {
      GET: () => Object.fromEntries(new URLSearchParams(query)),
      POST: () => JSON.parse(raw),
      PUT: () => raw,
    };
    const request = { route, headers: incoming.headers, body: content[incoming.method]() };
    requests.push(request);
    const answer = () => (routes[route] ? routes[route](request.body) : Object.assign(artifacts, { [route]: raw }));
    const [status, body, headers] = (await intercept({ ...request, answer })) ?? [200, answer()];
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  const uri = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => server.close().closeAllConnections());
  const points = (key) =>
    runs
      .slice(-1)
      .flatMap(({ metrics }) => metrics.filter((point) => point.key === key).map(({ step, value }) => [step, value]));
  return { uri, runs, requests, artifacts, points, tagOf };
}

export async function carbonStandIn(port = 0) {
  const lines = [];
  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    lines.push(...(await text(socket)).split('\n').slice(0, -1));
    socket.end();
  });
  onTestFinished(() => server.close());
  return { host: '127.0.0.1', port: await listen(server, port), lines };
}
