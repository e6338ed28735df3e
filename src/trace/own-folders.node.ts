// A CommonJS bundle has no `import.meta.url`, and no folders of ours either.
const root = (import.meta.url ?? 'bundle/').replace(/^file:\/\//, '').replace(/(src|dist)\/trace\/[^/]*$/, '');

/** Where hookstep's code is, in each way that a stack may spell it. */
export const OWN_FOLDERS: readonly string[] = [root, decodeURI(root)].flatMap((each) => [
  `${each}src/`,
  `${each}dist/`,
]);
