// The exports of one exporter: a folder for each step, with one file in it. A folder without that file is no export.
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder, loadCheckpoint } from '../checkpoint/folder.js';
import { clearLeftovers } from '../checkpoint/leftovers.js';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { NotFoundError } from '../runtime/errors.js';
import { listNames } from '../runtime/wording.js';
import { type ExportContents, writeExportFile } from './export-file.js';

const FILE_NAME = 'model.safetensors';
const STEP_NAME = /^(0|[1-9]\d*)$/;

export class ExportFolder {
  readonly path: string;

  constructor(path: string) {
    this.path = resolveOutputPath(path);
  }

  /** The steps that have an export, ascending. */
  async steps(): Promise<number[]> {
    const steps = await this.#stepsWithFolders();
    const kinds = await Promise.all(steps.map((step) => files.kindOf(this.fileOf(step))));
    return steps.filter((_, place) => kinds[place] === 'file');
  }

  fileOf(step: number): string {
    return files.join(this.#folderOf(step), FILE_NAME);
  }

  /** Replaces any export of the same step, so doing it again after a kill is harmless. Gives the export's folder. */
  async write(contents: ExportContents): Promise<string> {
    const step = contents.weights.globalStep;
    await clearLeftovers(this.fileOf(step));
    await writeExportFile(this.fileOf(step), contents);
    return this.#folderOf(step);
  }

  /**
   * Leaves the export of `newest` and those just before it, `count` in all. Later ones come from a run that was killed
   * before its checkpoint, and would be taken for the newest. Does nothing unless `newest` has an export.
   */
  async keep(newest: number, count: number): Promise<void> {
    const steps = await this.steps();
    if (!steps.includes(newest)) return;
    const kept = steps.filter((step) => step <= newest).slice(-count);
    const surplus = (await this.#stepsWithFolders()).filter((step) => !kept.includes(step));
    for (const step of surplus) await files.remove(this.#folderOf(step));
  }

  #folderOf(step: number): string {
    return files.join(this.path, String(step));
  }

  async #stepsWithFolders(): Promise<number[]> {
    const names = (await files.list(this.path)).filter((name) => STEP_NAME.test(name));
    return names.map(Number).sort((a, b) => a - b);
  }
}

/** The file that `path` means: itself, that of an export's folder, or the newest in an exporter's folder. */
async function fileAt(path: string): Promise<string | undefined> {
  const kind = await files.kindOf(path);
  if (kind !== 'folder') return kind && path;
  const own = files.join(path, FILE_NAME);
  if ((await files.kindOf(own)) === 'file') return own;
  const folder = new ExportFolder(path);
  const newest = (await folder.steps()).at(-1);
  return newest === undefined ? undefined : folder.fileOf(newest);
}

/** Like `loadCheckpoint`, and a folder with no checkpoint may hold an export instead. */
export async function loadWeights(path: string): Promise<Checkpoint> {
  const isModelFolder =
    (await files.kindOf(path)) === 'folder' && (await new CheckpointFolder(path).steps()).length > 0;
  return loadCheckpoint(isModelFolder ? path : ((await fileAt(path)) ?? path));
}

export async function findExportFile(path: string): Promise<string> {
  const file = await fileAt(path);
  if (file !== undefined) return file;

  const exportsDir = files.join(path, 'export');
  const nearby = (await files.list(exportsDir)).map((name) => files.join(exportsDir, name));
  const remedy =
    nearby.length > 0
      ? `It is a model folder: load one of ${listNames(nearby)}.`
      : 'Give trainAndEvaluate an exporter, or call estimator.exportModel().';
  throw new NotFoundError(`There is no export in ${path}. ${remedy}`);
}
