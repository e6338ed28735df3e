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

/** `intercept` sees each request first. It may wait, and may give `[status, body, headers?]` to answer in its place. */
export async function mlflowStandIn(intercept = (_request) => undefined) {
  const runs = [];
  const requests = [];
  const artifacts = {};
  const runOf = ({ run_id }) => runs.find(({ info }) => info.run_id === run_id);
  const describe = ({ info, metrics, params }) => ({
    info,
    data: { params, metrics: Object.values(Object.fromEntries(metrics.map((point) => [point.key, point]))) },
  });
  const routes = {
    'runs/search': ({ filter }) => ({
      runs: runs.filter(({ tags }) => filter.includes(`'${tags[0].value}'`)).map(describe),
    }),
    'runs/create': ({ run_name, tags }) => {
      const info = {
        run_id: `run${runs.length}`,
        run_name,
        status: 'RUNNING',
        artifact_uri: 'mlflow-artifacts:/0/run',
      };
      runs.push({ info, tags, metrics: [], params: [] });
      return { run: { info } };
    },
    'runs/update': (body) => Object.assign(runOf(body).info, { status: body.status }),
    'runs/log-batch': (body) => {
      for (const kind of ['metrics', 'params', 'tags']) runOf(body)[kind].push(...(body[kind] ?? []));
      return {};
    },
  };
  const server = createHttpServer(async (incoming, response) => {
    const raw = await text(incoming);
    const route = incoming.url.replace(/^\/api\/2.0\/(mlflow|mlflow-artifacts\/artifacts)\//, '');
    const request = { route, headers: incoming.headers, body: incoming.method === 'POST' ? JSON.parse(raw) : raw };
    requests.push(request);
    const answer = () => (routes[route] ? routes[route](request.body) : Object.assign(artifacts, { [route]: raw }));
    const [status, body, headers] = (await intercept({ ...request, answer })) ?? [200, answer()];
    response.writeHead(status, headers).end(JSON.stringify(body));
  });
  const uri = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => server.close().closeAllConnections());
  const points = (key) =>
    runs.flatMap(({ metrics }) => metrics.filter((point) => point.key === key).map(({ step, value }) => [step, value]));
  return { uri, runs, requests, artifacts, points };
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
