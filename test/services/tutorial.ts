// Follows docs/tutorial.md in a project that has the package installed.
import { spawnSync } from 'node:child_process';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/processes.js';

export const TUTORIAL = readFileSync(join(projectRoot, 'docs/tutorial.md'), 'utf8');

function outputOf(command, cwd) {
  const { stdout } = spawnSync('sh', ['-c', `exec ${command} 2>&1`], { cwd, encoding: 'utf8' });
  // A checkpoint is written in the background, so a kill may come before or after the newest one is on disk.
  return stdout.replaceAll(`${realpathSync(cwd)}/`, '').replace(/(?<=^Resuming from step )\d+/m, '700');
}

/** Saves each script and runs each command, in order. Returns the page with what the commands really printed. */
export function followTutorial(project) {
  return TUTORIAL.replace(/^```(js|console)\n(.*?)^```/gms, (block, language, text) => {
    if (language === 'js') {
      writeFileSync(join(project, text.match(/^\/\/ (\S+)/)[1]), text);
      return block;
    }
    const shown = [...text.matchAll(/^\$ (.*)/gm)].map(([line, command]) => `${line}\n${outputOf(command, project)}`);
    return `\`\`\`console\n${shown.join('')}\`\`\``;
  });
}
