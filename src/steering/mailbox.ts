// How commands reach a run: as files in its model folder, so that the training process needs no port.
//
//   command-<id>.sent      The sender writes it, addressed to the holder of the folder's lock.
//   command-<id>.taken     The run renames it as soon as it sees it, even in the middle of an evaluation.
//   command-<id>.answer    The run writes it between two steps. The sender reads it and removes all three.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { jsonText } from '../runtime/saved-state.js';

type Stage = 'sent' | 'taken' | 'answer';

export const STAGES: readonly Stage[] = ['sent', 'taken', 'answer'];

export const mailPath = (modelDir: string, id: string, stage: Stage): string =>
  files.join(modelDir, `command-${id}.${stage}`);

/** Among a folder's names, the ids of the commands not yet taken. An id begins with the time, so they are in the order sent. */
export function sentIds(names: readonly string[]): string[] {
  return names.flatMap((name) => /^command-(.+)\.sent$/.exec(name)?.[1] ?? []).sort();
}

export const letterSchema = jsonText(v.object({ to: v.string(), command: v.unknown() }));

export const replySchema = jsonText(
  v.union([v.object({ step: v.number(), message: v.string() }), v.object({ refusal: v.string() })]),
);

export type Letter = v.InferOutput<typeof letterSchema>;
export type Reply = v.InferOutput<typeof replySchema>;
