// A run's histograms, images and texts. The page asks for one frame at a time.
import { constants } from 'node:fs';
import { lstat, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sumOf } from '../runtime/numbers.js';
import { IMAGE_FOLDER, type Media } from '../sinks/run-log/records.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import { matching } from './filter.js';
import type { FrameData, MediaList } from './page/api.js';
import type { WatchedRun } from './watched-runs.js';

const MOST_TAGS = 96;
const FRAMES_IN_OVERVIEW = 120;
const PERCENTILES = [0.05, 0.25, 0.5, 0.75, 0.95];

export const MEDIA_KINDS = ['image', 'histogram', 'text'] as const;

export function listMedia({ media }: RunHistory, filter: string): MediaList {
  const all = MEDIA_KINDS.flatMap((kind) => [...media[kind].keys()].map((tag) => ({ kind, tag })));
  const { shown, omitted } = matching(all, ({ tag }) => tag, { filter, most: MOST_TAGS });
  return { tags: shown, omitted };
}

/** The frame at `position`, or without one the newest. */
export function frameOf(
  { media }: RunHistory,
  { kind, tag, position }: { kind: Media['kind']; tag: string; position?: number | undefined },
): FrameData | undefined {
  const series = media[kind].get(tag);
  if (!series) return undefined;
  const count = series.steps.length;
  const index = Math.min(position ?? count, count - 1);
  const length = Math.min(count, FRAMES_IN_OVERVIEW);
  const spread = Array.from(
    { length },
    (_, each) => series.values[Math.round((each * (count - 1)) / (length - 1 || 1))]!,
  );
  const percentiles = spread.flatMap((frame) => (frame.kind === 'histogram' ? [percentilesOf(frame)] : []));
  return { frame: series.values[index]!, step: series.steps[index]!, index, count, percentiles };
}

/** Assumes that the values are spread evenly within each bucket. */
function percentilesOf({ min, max, counts }: Extract<Media, { kind: 'histogram' }>): number[] {
  const total = sumOf(counts);
  return PERCENTILES.map((share) => {
    let [bucket, rest] = [0, share * total];
    while (bucket < counts.length - 1 && rest > counts[bucket]!) rest -= counts[bucket++]!;
    return min + ((max - min) * (bucket + rest / (counts[bucket] || 1))) / counts.length;
  });
}

/** The bytes of an image that the run's log names. No link is followed, so nothing outside the folder is read. */
export async function imageOf({ folder, history }: WatchedRun, file: string): Promise<Buffer | undefined> {
  const isWanted = (frame: Media): boolean => frame.kind === 'image' && frame.files.includes(file);
  if (![...history.media.image.values()].some(({ values }) => values.some(isWanted))) return undefined;
  const found = await lstat(join(folder, IMAGE_FOLDER)).catch(() => undefined);
  if (!found?.isDirectory()) return undefined;
  const flag = constants.O_RDONLY | constants.O_NOFOLLOW;
  return readFile(join(folder, IMAGE_FOLDER, file), { flag }).catch(() => undefined);
}
