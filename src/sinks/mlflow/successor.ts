// Replaces an MLflow run that holds points of an abandoned attempt with a linked run that holds the true history.
// Every step here can be repeated, so an outage or a kill in the middle loses nothing.
import * as v from 'valibot';
import { readRunLog } from '../run-log/run-log-reader.js';
import { evaluationLabel } from '../sink.js';
import { createRun, searchRun, TAGS } from './find-run.js';
import { acceptedKey } from './keys.js';
import { Replay } from './replay.js';
import { POINTS_PER_BATCH, type Point, type ServerRun } from './server-run.js';

/** Finds or creates the run that follows the replay's. It is empty until `fillSuccessor` has run. */
export async function openSuccessor({ run, fromStep }: Replay, jobId: string, signal: AbortSignal): Promise<ServerRun> {
  const experimentId = run.info.experiment_id;
  const isInherited = (key: string): boolean => !run.params.has(key) && key !== 'mlflow.runName';
  const tags = new Map([...run.tags].filter(([key]) => isInherited(key)));
  tags.delete(TAGS.superseded);
  tags.delete(TAGS.supersededBy);
  tags.set(TAGS.job, jobId).set(TAGS.supersedes, run.id).set(TAGS.copyingUpTo, String(fromStep));
  return (
    (await searchRun(run.link, experimentId, [TAGS.supersedes, run.id], signal)) ??
    createRun(run.link, { experimentId, runName: run.info.run_name, tags }, signal)
  );
}

/** What a successor's history is made from. */
export interface HistorySource {
  /** The replay of the superseded run. */
  readonly replay: Replay;
  readonly modelDir: string | undefined;
  /** The run log is copied up to this step. Later points come from training itself. */
  readonly upToStep: number;
  /** This call's parameters, which win over those of the superseded run. */
  readonly params: ReadonlyMap<string, string>;
}

/** Ends and tags the superseded run, and copies the parameters and curves into its successor. */
export async function fillSuccessor(successor: ServerRun, source: HistorySource, signal: AbortSignal): Promise<void> {
  const { run: old } = source.replay;
  await old.logTexts(
    'tags',
    new Map([
      [TAGS.superseded, 'true'],
      [TAGS.supersededBy, successor.id],
    ]),
    signal,
  );
  await old.setStatus(old.info.status === 'FAILED' ? 'FAILED' : 'KILLED', signal);
  await Promise.all([old.reload(signal), successor.reload(signal)]);

  // A parameter that changed on the way has its newest value in a tag.
  const inherited = [...old.params].map(([key, value]) => [key, old.tags.get(key) ?? value] as const);
  const params = [...new Map([...inherited, ...source.params])].filter(([key]) => !successor.params.has(key));
  await successor.logTexts('params', params, signal);

  const logged = await curvesInRunLog(source);
  const copied = new Replay(successor, Number.POSITIVE_INFINITY);
  for (const { key } of old.lastPoints) {
    const curve = await trueCurve(source.replay, key, logged.get(key), signal);
    for (let start = 0; start < curve.length; start += POINTS_PER_BATCH) {
      await successor.logPoints(
        await copied.missingAmong(curve.slice(start, start + POINTS_PER_BATCH), signal),
        signal,
      );
    }
  }
  if (!successor.tags.has(TAGS.copyingUpTo)) return;
  await successor.link.client.post(
    'runs/delete-tag',
    { run_id: successor.id, key: TAGS.copyingUpTo },
    v.unknown(),
    signal,
  );
}

/**
 * The run log's values take precedence. The old run supplies the times, and the points that a hook sent to MLflow
 * alone.
 */
async function trueCurve(
  replay: Replay,
  key: string,
  logged: ReadonlyMap<number, number> = new Map(),
  signal: AbortSignal,
): Promise<Point[]> {
  const { run } = replay;
  const kept = (await run.history(key, signal)).filter((point) => !replay.isStale(point));
  const repeated = [...replay.repeated].filter((point) => run.storedKey(point.key) === key);
  const byStep = new Map([...kept, ...repeated].map((point) => [point.step, point]));
  let timestamp = kept[0]?.timestamp ?? Date.now();
  return [...new Set([...byStep.keys(), ...logged.keys()])]
    .sort((a, b) => a - b)
    .map((step) => {
      timestamp = byStep.get(step)?.timestamp ?? timestamp;
      return { key, step, timestamp, value: logged.get(step) ?? byStep.get(step)!.value };
    });
}

/** Values by stored key and step. A run without a readable log has none. */
async function curvesInRunLog({
  replay,
  modelDir,
  upToStep,
}: HistorySource): Promise<Map<string, Map<number, number>>> {
  const runLog =
    modelDir === undefined ? undefined : await readRunLog(modelDir, { onDamage() {} }).catch(() => undefined);
  const curves = new Map<string, Map<number, number>>();
  const curveOf = (tag: string): Map<number, number> => {
    const key = replay.run.storedKey(acceptedKey(tag));
    return curves.get(key) ?? curves.set(key, new Map()).get(key)!;
  };
  for (const [tag, { steps, values }] of runLog?.scalars ?? []) {
    const curve = curveOf(tag);
    for (const [index, step] of steps.entries()) if (step <= upToStep) curve.set(step, values[index]!);
  }
  for (const { name, globalStep, metrics } of runLog?.evaluations ?? []) {
    if (globalStep > upToStep) continue;
    for (const [tag, value] of Object.entries(metrics))
      curveOf(`${evaluationLabel(name)}/${tag}`).set(globalStep, value);
  }
  return curves;
}
