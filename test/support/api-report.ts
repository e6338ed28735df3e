import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { projectRoot } from './processes.js';
import { inProjectFolder, runCompiler } from './type-check.js';

/** One entry for both of the package's, so that the types that they share are reported once. */
const ENTRY = `
export * from './index.js';
import * as keras from './keras/index.js';
export { keras };
`;

/** The declaration of every export, and of every type that one refers to, without comments. */
export function describeSignatures() {
  return inProjectFolder((folder) => {
    // API Extractor has its own, older compiler, so it reads the declarations that ours emits.
    const errors = runCompiler(['--emitDeclarationOnly', '--noCheck', '--outDir', folder], { cwd: projectRoot });
    if (errors) throw new Error(errors);
    writeFileSync(join(folder, 'entry.d.ts'), ENTRY);
    const paths = { '#platform/*': [join(folder, '*.node.d.ts')] };
    const compilerOptions = { module: 'nodenext', target: 'es2023', types: [], paths };
    const config = ExtractorConfig.prepare({
      packageJsonFullPath: join(projectRoot, 'package.json'),
      configObject: {
        projectFolder: folder,
        mainEntryPointFilePath: join(folder, 'entry.d.ts'),
        compiler: { overrideTsconfig: { compilerOptions, files: ['entry.d.ts'] }, skipLibCheck: true },
        apiReport: {
          enabled: true,
          reportFileName: 'report',
          reportFolder: folder,
          reportTempFolder: folder,
          includeForgottenExports: true,
        },
        newlineKind: 'lf',
      },
    });
    Extractor.invoke(config, {
      localBuild: true,
      messageCallback: (message) => Object.assign(message, { handled: true }),
    });
    const [, declarations] = /^```ts\n+(.*)^```/ms.exec(readFileSync(join(folder, 'report.api.md'), 'utf8'));
    return `${declarations.replace(/^ *\/\/.*\n/gm, '').trim()}\n`;
  });
}
