// A user's project with the built package in its node_modules, and a static server with no special headers.
import { once } from 'node:events';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { serveStatic } from '@hono/node-server/serve-static';
import { Hono } from 'hono';
import { build, createLogger } from 'vite';
import { onTestFinished } from 'vitest';
import { projectRoot } from '../../support/processes.js';

/** Copies `source` into `project`, and installs what `npm run test:services` has just built. */
export function createProject(project, source) {
  const installed = join(project, 'node_modules/hookstep');
  mkdirSync(installed, { recursive: true });
  for (const path of ['package.json', 'dist'])
    cpSync(join(projectRoot, path), join(installed, path), { recursive: true });
  symlinkSync(join(projectRoot, 'node_modules'), join(installed, 'node_modules'));
  symlinkSync(join(projectRoot, 'node_modules/@tensorflow'), join(project, 'node_modules/@tensorflow'));
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  cpSync(join(projectRoot, source), project, { recursive: true });
}

/**
 * `vite build` with no configuration. Returns its warnings, except the one about chunk size that TF.js alone triggers.
 */
export async function buildWithVite(project) {
  const warnings = [];
  const warn = (message) => warnings.push(message);
  await build({ root: project, customLogger: { ...createLogger('error'), warn, warnOnce: warn } });
  return warnings.filter((message) => !message.includes('Some chunks are larger than'));
}

/** Serves a folder until the end of the test, and gives its address. */
export async function serveFolder(root, headers = {}) {
  const app = new Hono();
  app.use((context, next) => {
    for (const [name, value] of Object.entries(headers)) context.header(name, value);
    return next();
  }, serveStatic({ root }));
  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/`;
}

/** Opens a tab. `complaints` gathers its uncaught errors, and what its scripts log as errors. */
export async function openTab(profile, address) {
  const tab = await profile.newPage();
  const complaints = [];
  tab.setDefaultTimeout(240_000);
  tab.on('pageerror', (error) => complaints.push(error.stack));
  tab.on(
    'console',
    (message) => message.type() === 'error' && message.args().length > 0 && complaints.push(message.text()),
  );
  await tab.goto(address);
  return { tab, complaints };
}
