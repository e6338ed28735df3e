// Imports point only down the folder table of docs/architecture.md, and form no cycle.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/processes.js';

const read = (...path) => readFileSync(join(projectRoot, ...path), 'utf8');

const rows = [...read('docs/architecture.md').matchAll(/^\| ((?:`\w+\/`(?:, )?)+) \|/gm)].map(([, cell]) =>
  cell.match(/\w+/g),
);
const rowOf = (folder) => rows.findIndex((row) => row.includes(folder));

const imports = readdirSync(join(projectRoot, 'src'), { recursive: true })
  .map((file) => file.replaceAll('\\', '/'))
  .filter((file) => file.endsWith('.ts') && file.includes('/'))
  .flatMap((file) =>
    [...read('src', file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, specifier]) => {
      const isOurs = specifier.startsWith('.') || specifier.startsWith('#platform/');
      const path = specifier.startsWith('.')
        ? posix.join(posix.dirname(file), specifier)
        : specifier.replace('#platform/', '');
      return { file, specifier, from: file.split('/')[0], to: isOurs ? path.split('/')[0] : undefined };
    }),
  );
const offenders = (isWrong) => imports.filter(isWrong).map(({ file, specifier }) => `${file} imports ${specifier}`);

test('the table lists exactly the folders of src/', () => {
  const folders = readdirSync(join(projectRoot, 'src'), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(rows.flat().sort()).toEqual(folders.map(({ name }) => name).sort());
});

test('imports point down the table', () => {
  const isAllowed = ({ from, to }) =>
    !to || to === from || rowOf(to) > rowOf(from) || (from === 'cli' && to === 'index.js');
  expect(offenders((each) => !isAllowed(each))).toEqual([]);
});

test('the graph knows nothing of TF.js', () => {
  expect(offenders(({ from, specifier }) => ['graph', 'runtime'].includes(from) && specifier.includes('tfjs'))).toEqual(
    [],
  );
});

/** The files that a file imports statically. */
function importedBy(file) {
  const statements = read('src', file).matchAll(/^(?:import|export) (type )?(?:[^;']* from )?'([^']+)';/gm);
  // A recording and its parts hold each other, so the parts import its type. The compiler erases such an import.
  return [...statements]
    .filter(([, isType, specifier]) => !(isType && file.startsWith('trace/') && specifier.endsWith('/recording.js')))
    .flatMap(([, , specifier]) => {
      if (specifier.startsWith('.')) return posix.join(posix.dirname(file), specifier).replace(/js$/, 'ts');
      const [, stem] = specifier.split('#platform/');
      return stem ? [`${stem}.node.ts`, `${stem}.browser.ts`] : [];
    });
}

function findCycles(files, edgesOf) {
  const [cycles, done] = [[], new Set()];
  const visit = (file, path) => {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    else if (!done.has(file)) {
      for (const next of edgesOf(file)) visit(next, [...path, file]);
      done.add(file);
    }
  };
  for (const file of files) visit(file, []);
  return cycles;
}

test('there are no import cycles', () => {
  expect(findCycles(['a'], (file) => ({ a: ['b'], b: ['c'], c: ['b'] })[file])).toEqual(['b -> c -> b']);
  expect(importedBy('index.ts')).toContain('session/index.ts');
  expect(findCycles(new Set(imports.map(({ file }) => file)), importedBy)).toEqual([]);
});
