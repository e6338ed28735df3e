/** A bundle has no folders, and may have no `import.meta`. Vite's development server keeps packages in this one. */
export const OWN_FOLDERS: readonly string[] = ['/node_modules/'];
