// Whatever is exported is a promise, so a change to a name or a signature must show in a report.
// `npx vitest run test/project/exports.test.ts -u` refreshes both.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { describeSignatures } from '../support/api-report.js';
import { projectRoot } from '../support/processes.js';

const RE_EXPORT = /(\*\/\s*)?^export (?:type )?(?:\{([^}]*)\}|\*(?: as (\w+))?) from '([^']+)';/gms;
const DECLARATION = /(\*\/\s*)?^export (?:declare |abstract |async )*(class|function|const|interface|type)\*? (\w+)/gm;

/** Each name that a module exports, followed to where it is declared. */
function exportsOf(file) {
  const source = readFileSync(file, 'utf8');
  const found = new Map();
  for (const [, comment, kind, name] of source.matchAll(DECLARATION)) {
    if (!found.has(name)) found.set(name, { kind, isDocumented: Boolean(comment) });
  }
  for (const [, comment, list, namespace, specifier] of source.matchAll(RE_EXPORT)) {
    const inner = exportsOf(
      specifier.startsWith('#')
        ? join(projectRoot, 'src', `${specifier.replace('#platform/', '')}.node.ts`)
        : join(dirname(file), specifier.replace(/js$/, 'ts')),
    );
    if (namespace) found.set(namespace, { kind: 'namespace', isDocumented: Boolean(comment) });
    if (!list) for (const [name, entry] of inner) found.set(namespace ? `${namespace}.${name}` : name, entry);
    for (const [, name, alias] of list?.matchAll(/(?:type )?(\w+)(?: as (\w+))?/g) ?? []) {
      for (const [key, entry] of inner)
        if (key.split('.')[0] === name) found.set(key.replace(name, alias ?? name), entry);
    }
  }
  return found;
}

const entries = { hookstep: 'src/index.ts', 'hookstep/keras': 'src/keras/index.ts' };
const surface = Object.entries(entries).map(([entry, file]) => [entry, exportsOf(join(projectRoot, file))]);

test('the exports are those of the report', async () => {
  const lines = surface.flatMap(([entry, names]) =>
    [...names.keys()].sort().map((name) => `${entry}: ${name} (${names.get(name).kind})`),
  );
  await expect(`${lines.join('\n')}\n`).toMatchFileSnapshot('exports.txt');
});

test('the signatures are those of the report', async () => {
  await expect(describeSignatures()).toMatchFileSnapshot('signatures.txt');
});

test.each(surface)('the report misses nothing that %s exports at run time', async (entry, names) => {
  expect(Object.keys(await import(entry)).filter((name) => !names.has(name))).toEqual([]);
});

test('every exported name has a doc comment', () => {
  expect(
    surface.flatMap(([, names]) => [...names].filter(([, { isDocumented }]) => !isDocumented).map(([name]) => name)),
  ).toEqual([]);
});
