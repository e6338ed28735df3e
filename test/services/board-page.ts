// Opens the dashboard in Chromium, for the tests that use it as a person would.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { projectRoot } from '../support/processes.js';
import { launchChromium } from './programs.js';

export const builtCommand = join(projectRoot, 'dist/cli/main.js');

/** `expect`, retried until it passes. */
export const eventually = (read) => expect.poll(read, { timeout: 60_000 });

/** Runs the built command, because the page's scripts exist only in the build, and opens the address that it prints. */
export async function openBoard(folder, { fragment = '', ...pageOptions } = {}) {
  const command = spawn(process.execPath, [builtCommand, 'board', folder, '--port', '0']);
  onTestFinished(() => void command.kill('SIGKILL'));
  const [url] = /http:\S+/.exec((await once(command.stdout, 'data')).toString());
  const page = await (await launchChromium()).newPage({ viewport: { width: 1280, height: 900 }, ...pageOptions });
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url + fragment);

  const card = (title) => page.locator('.card', { has: page.getByRole('heading', { name: title, exact: true }) });
  const button = (name) => page.getByRole('button', { name, exact: true });
  const noteOf = (title) => card(title).locator('header small').textContent();
  const cellsOf = (table) =>
    table.locator('tr').evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
  /** The position in the window of a given fraction of the step axis. */
  const positionIn = async (title, share) => {
    await card(title).locator('.plot').scrollIntoViewIfNeeded();
    const { x, y, width } = await card(title)
      .locator('.value-axis line')
      .first()
      .evaluate((line) => line.getBoundingClientRect().toJSON());
    return [x + share * width, y - 20];
  };
  /** The rows of the hover box, after the pointer has moved there. */
  const readAt = async (title, share) => {
    await page.mouse.move(...(await positionIn(title, share)));
    await card(title).locator('.tooltip').waitFor();
    return cellsOf(card(title).locator('.tooltip'));
  };
  return { page, url, command, faults, card, button, noteOf, cellsOf, positionIn, readAt };
}
