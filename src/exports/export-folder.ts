// A folder of exports, with one subfolder per step. A subfolder without the model file is not an export.
//
// Exports are ordered by when they were written. That is usually the order of their steps. An export that breaks this
// order starts a new generation, which is recorded in a file beside it. File times would not survive a copy.
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder, loadCheckpoint } from '../checkpoint/folder.js';
import { clearLeftovers, replaceFile } from '../checkpoint/leftovers.js';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { DataLossError, NotFoundError } from '../runtime/errors.js';
import { listNames } from '../runtime/wording.js';
import { type ExportContents, readExportFile, writeExportFile } from './export-file.js';

const MODEL_FILE = 'model.safetensors';
const GENERATION_FILE = 'generation';
const WHOLE_NUMBER = /^(0|[1-9]\d*)$/;

interface Entry {
  readonly step: number;
  readonly generation: number;
}

export class ExportFolder {
  readonly path: string;

  constructor(path: string) {
    this.path = resolveOutputPath(path);
  }

  /** The steps that have an export, in the order in which they were written. */
  async steps(): Promise<number[]> {
    return (await this.#entries()).map(({ step }) => step);
  }

  fileOf(step: number): string {
    return files.join(this.#folderOf(step), MODEL_FILE);
  }

  /** Replaces any export of the same step, so repeating it after a crash is harmless. Returns the export's folder. */
  async write(contents: ExportContents): Promise<string> {
    const step = contents.weights.globalStep;
    const last = (await this.#entries()).at(-1) ?? { step, generation: 0 };
    const generation = step < last.step ? last.generation + 1 : last.generation;
    await clearLeftovers(this.fileOf(step));
    await writeExportFile(this.fileOf(step), contents);
    // The model goes first, so that a crash in between cannot promote an older export of this step.
    if (generation > 0) await replaceFile(this.#generationFileOf(step), `${generation}\n`);
    return this.#folderOf(step);
  }

  /**
   * Keeps the export of step `current` and the most recently written others, `count` in all. Exports of later steps
   * were left by a run that crashed before its checkpoint, and are removed. Does nothing unless `current` has an
   * export.
   */
  async keep(current: number, count: number): Promise<void> {
    const steps = await this.steps();
    if (!steps.includes(current)) return;
    const kept = [current, ...steps.filter((step) => step <= current).slice(-count)];
    const surplus = (await this.#stepsWithFolders()).filter((step) => !kept.includes(step));
    for (const step of surplus) await files.remove(this.#folderOf(step));
  }

  async #entries(): Promise<Entry[]> {
    const entries = await Promise.all(
      (await this.#stepsWithFolders()).map(async (step) => {
        const generation = await this.#generationOf(step);
        return (await files.kindOf(this.fileOf(step))) === 'file' ? { step, generation } : [];
      }),
    );
    return entries.flat().sort((a, b) => a.generation - b.generation || a.step - b.step);
  }

  async #generationOf(step: number): Promise<number> {
    const file = this.#generationFileOf(step);
    const text = await files.readText(file).catch((error) => {
      if (error instanceof NotFoundError) return '0';
      throw error;
    });
    if (WHOLE_NUMBER.test(text.trim())) return Number(text);
    throw new DataLossError(`${file} is damaged, so the newest export is unknown. Remove it, and export again.`);
  }

  #folderOf(step: number): string {
    return files.join(this.path, String(step));
  }

  #generationFileOf(step: number): string {
    return files.join(this.#folderOf(step), GENERATION_FILE);
  }

  async #stepsWithFolders(): Promise<number[]> {
    return (await files.list(this.path)).filter((name) => WHOLE_NUMBER.test(name)).map(Number);
  }
}

/** The file that `path` refers to: the path itself, the file of one export, or the newest in a folder of exports. */
export async function fileAt(path: string): Promise<string | undefined> {
  const kind = await files.kindOf(path);
  if (kind !== 'folder') return kind && path;
  const own = files.join(path, MODEL_FILE);
  if ((await files.kindOf(own)) === 'file') return own;
  const folder = new ExportFolder(path);
  const newest = (await folder.steps()).at(-1);
  return newest === undefined ? undefined : folder.fileOf(newest);
}

export async function hasCheckpoints(path: string): Promise<boolean> {
  return (await files.kindOf(path)) === 'folder' && (await new CheckpointFolder(path).steps()).length > 0;
}

/** Like `loadCheckpoint`, but a folder with no checkpoint may hold an export instead. */
export async function loadWeights(path: string): Promise<Checkpoint> {
  return loadCheckpoint((await hasCheckpoints(path)) ? path : ((await fileAt(path)) ?? path));
}

async function findExportFile(path: string): Promise<string> {
  const file = await fileAt(path);
  if (file !== undefined) return file;

  const exportsDir = files.join(path, 'export');
  const nearby = (await files.list(exportsDir)).map((name) => files.join(exportsDir, name));
  const remedy =
    nearby.length > 0
      ? `It is a model folder: load one of ${listNames(nearby)}.`
      : 'Give trainAndEvaluate an exporter, or call exportModel().';
  throw new NotFoundError(`There is no export in ${path}. ${remedy}`);
}

/** Reads the export that `path` refers to. If an exporter prunes it in the meantime, this reads its successor. */
export async function readExport(path: string): Promise<ExportContents & { readonly file: string }> {
  const file = await findExportFile(path);
  try {
    return { ...(await readExportFile(file)), file };
  } catch (error) {
    if (error instanceof NotFoundError && (await findExportFile(path)) !== file) return readExport(path);
    throw error;
  }
}
