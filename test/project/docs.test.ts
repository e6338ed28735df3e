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
    [...read(page).matchAll(/^```ts\n(.*?)^```/gms)].map(([, code], place) => [
      `${page.replace('/', '-')}.${place + 1}.ts`,
      code,
    ]),
  );
  const examples = ['examples', 'examples/by-hand', 'examples/recipes', 'examples/browser'].flatMap((folder) =>
    filesIn(folder, '.ts').map((file) => `import '../../${folder}/${file.replace(/ts$/, 'js')}';`),
  );
  expect(blocks.length).toBeGreaterThan(0);
  expect(typeErrors({ ...Object.fromEntries(blocks), 'examples.ts': examples.join('\n') })).toBe('');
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
      const isSound = existsSync(join(projectRoot, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return isSound ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test('the README lists every page of the manual', () => {
  expect(manual.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});
