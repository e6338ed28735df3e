import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

// Tests import the sources by the package's own name, so they need no build.
const conditions = ['hookstep-source', 'node', 'import'];

// Where test/services/install.sh puts libtensorflow.
const environments = process.env.HOOKSTEP_ENVS ?? fileURLToPath(new URL('.envs', import.meta.url));
const libraries = join(environments, 'libtensorflow', 'lib');

export default defineConfig({
  resolve: { conditions },
  ssr: { resolve: { conditions } },
  test: {
    // Loading TF.js takes half a second, so test files share a process. They must leave globals as they found them.
    isolate: false,
    maxWorkers: '100%',
    globalSetup: ['test/support/temporary-root.ts'],
    setupFiles: ['test/setup.ts'],
    testTimeout: 120_000,
    hookTimeout: 180_000,
    coverage: {
      include: ['src/**/*.ts'],
      // The service tests run these in a browser.
      exclude: ['src/**/*.browser.ts', 'src/board/page/**'],
      reporter: ['text-summary', 'html'],
      reportsDirectory: 'build/coverage',
    },
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: ['test/services/**'] } },
      {
        extends: true,
        test: {
          name: 'services',
          include: ['test/services/**/*.test.ts'],
          exclude: ['test/services/native/**'],
          fileParallelism: false,
          testTimeout: 600_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'native',
          include: ['test/services/native/**/*.test.ts'],
          fileParallelism: false,
          testTimeout: 300_000,
          // A process can take a newer libstdc++ only as it starts.
          env: {
            HOOKSTEP_LIBTENSORFLOW: join(libraries, 'libtensorflow.so'),
            LD_PRELOAD: join(libraries, 'libstdc++.so.6'),
          },
        },
      },
    ],
  },
});
