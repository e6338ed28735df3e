import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/processes.js';
import { typeErrors } from '../support/type-check.js';

const read = (path) => readFileSync(join(projectRoot, path), 'utf8');
const filesIn = (folder, ending) => readdirSync(join(projectRoot, folder)).filter((file) => file.endsWith(ending));
const manual = filesIn('docs', '.md').map((file) => `docs/${file}`);
const pages = ['README.md', 'CONTRIBUTING.md', ...manual];

test('the code in the docs and the examples compiles', () => {
  const blocks = pages.flatMap((page) =>
    [...read(page).matchAll(/^```ts\n(.*?)^```/gms)].map(([, code], index) => [
      `${page.replace('/', '-')}.${index + 1}.ts`,
      code,
    ]),
  );
  const examples = ['examples', 'examples/by-hand', 'examples/recipes', 'examples/browser'].flatMap((folder) =>
    filesIn(folder, '.ts').map((file) => `import '../../${folder}/${file.replace(/ts$/, 'js')}';`),
  );
  expect(blocks.length).toBeGreaterThan(0);
  expect(typeErrors({ ...Object.fromEntries(blocks), 'examples.ts': examples.join('\n') })).toBe('');
});

test('the examples in the doc comments compile, apart from the names that they leave to the reader', () => {
  const exported = [...read('test/project/exports.txt').matchAll(/^(\S+): (\w+) \((?!interface|type)/gm)];
  const importsFor = (code) =>
    exported
      .filter(([, , name]) => new RegExp(`(?<![.\\w])${name}\\b(?!:)`).test(code))
      .filter(([, , name]) => !new RegExp(`(const|let|class|function|import)( \\{[^}]*)? ${name}\\b`).test(code))
      .map(([, entry, name]) => `import { ${name} } from '${entry}';`);
  const sources = readdirSync(join(projectRoot, 'src'), { recursive: true }).filter((file) => file.endsWith('.ts'));
  const blocks = sources.flatMap((file) =>
    [...read(join('src', file)).matchAll(/@example\n(.*?)(?=\* @|\*\/)/gs)].map(([, comment], index) => {
      const code = comment.replace(/^ *\* ?(```.*)?/gm, '');
      const imports = ["import * as tf from '@tensorflow/tfjs';", ...importsFor(code)];
      return [`${file.replace(/\W/g, '-')}.${index + 1}.ts`, [...imports, code].join('\n')];
    }),
  );
  // These say that a name, or the type that it would have implied, is missing, or that a result is not used.
  const leftToReader = /error TS(2304|2552|18004|7006|7031|6133|6198)\b|^\s|^$/;
  const errors = typeErrors(Object.fromEntries(blocks)).split('\n');
  expect(blocks.length).toBeGreaterThan(0);
  expect(errors.filter((line) => !leftToReader.test(line))).toEqual([]);
});

test('every link leads to a file, and to a heading in it', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const isValid = existsSync(join(projectRoot, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return isValid ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test('the README lists every page of the manual', () => {
  expect(manual.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});
