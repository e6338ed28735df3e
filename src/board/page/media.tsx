// One run's images, histograms and texts. Each card has a slider over its steps, and follows the newest until it is moved.
import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Frame, FrameData, MediaList } from './api.js';
import { colorOf, type Run, useDashboard } from './dashboard.js';
import { formatCount, formatValue } from './format.js';
import { pathThrough } from './lines.js';
import { Empty, NoMatch, Omitted, useIsNearWindow } from './parts.js';
import { apiPath, useAnswer } from './requests.js';

const HEADINGS: Record<Frame['kind'], string> = { image: 'Images', histogram: 'Histograms', text: 'Text' };

export function MediaTab({ run }: { run: Run }): JSX.Element | null {
  const { view } = useDashboard();
  const list = useAnswer<MediaList>(apiPath('media', { run: run.name, filter: view.filter }), run.revision);
  if (!list) return null;
  if (list.tags.length === 0 && view.filter) return <NoMatch noun="image, histogram or text" />;
  if (list.tags.length === 0) {
    return (
      <Empty title="This run has logged no images, histograms or text">
        A hook logs them with <code>writer.image</code>, <code>writer.histogram</code> and <code>writer.text</code>.
        Watching a tensor of a live run logs its histogram.
      </Empty>
    );
  }
  return (
    <>
      {[...new Set(list.tags.map(({ kind }) => kind))].map((kind) => (
        <section key={kind} class="stack">
          <h2 class="section">{HEADINGS[kind]}</h2>
          <div class="grid narrow">
            {list.tags.map((each) => each.kind === kind && <MediaCard key={each.tag} run={run} {...each} />)}
          </div>
        </section>
      ))}
      <Omitted count={list.omitted} />
    </>
  );
}

/** The histograms that the `watch` command logs, shown beside its curves. */
export function WatchedHistograms({ run }: { run: Run }): JSX.Element | null {
  const list = useAnswer<MediaList>(apiPath('media', { run: run.name, filter: 'watch/' }), run.revision);
  if (!list?.tags.length) return null;
  return (
    <>
      <h2 class="section">Watched in {run.label}</h2>
      <div class="grid narrow">
        {list.tags.map((each) => (
          <MediaCard key={each.tag} run={run} {...each} />
        ))}
      </div>
    </>
  );
}

function MediaCard({ run, kind, tag }: { run: Run; kind: Frame['kind']; tag: string }): JSX.Element {
  const card = useRef<HTMLElement>(null);
  const [chosen, choose] = useState<number>();
  const path = apiPath('frame', { run: run.name, kind, tag, index: chosen });
  const data = useAnswer<FrameData>(useIsNearWindow(card) ? path : undefined, run.revision);
  const last = (data?.count ?? 1) - 1;
  const index = Math.min(chosen ?? last, last);
  const frame = data?.frame;
  return (
    <section ref={card} class="card frame" style={colorOf(run)}>
      <header>
        <h3>{tag}</h3>
        <small>{data && `step ${formatCount(data.step)}`}</small>
      </header>
      <div class={`content ${kind}`}>
        {frame?.kind === 'histogram' && <Histogram frame={frame} />}
        {frame?.kind === 'image' && <Images run={run} tag={tag} frame={frame} />}
        {frame?.kind === 'text' && <pre>{frame.text}</pre>}
      </div>
      {data && data.percentiles.length > 1 && <Percentiles rows={data.percentiles} position={index / last} />}
      <input
        type="range"
        aria-label={`Step of ${tag}`}
        aria-valuetext={data && `step ${data.step}`}
        min="0"
        max={last}
        disabled={last === 0}
        value={index}
        style={{ '--filled': `${(100 * index) / (last || 1)}%` }}
        onInput={({ currentTarget: { valueAsNumber } }) => choose(valueAsNumber === last ? undefined : valueAsNumber)}
      />
    </section>
  );
}

function Images({ run, tag, frame }: { run: Run; tag: string; frame: Frame & { kind: 'image' } }): JSX.Element {
  const { files, width, height } = frame;
  const columns = Math.min(Math.ceil(Math.sqrt((2 * files.length * height) / width)), files.length);
  return (
    <div class="pictures" style={{ '--columns': `${columns}` }}>
      {files.map((file, index) => (
        // Keyed by position, because an element that stays shows its last picture until the next has loaded.
        <img
          key={index}
          src={apiPath('image', { run: run.name, file })}
          alt={`${tag}, ${index + 1} of ${files.length}`}
          {...{ width, height }}
        />
      ))}
    </div>
  );
}

function Histogram({ frame: { min, max, mean, counts } }: { frame: Frame & { kind: 'histogram' } }): JSX.Element {
  const tallest = Math.max(...counts);
  const edge = (bucket: number): string => formatValue(min + ((max - min) * bucket) / counts.length);
  const bars = counts.map((count, bucket) => ({ count, bucket }));
  return (
    <>
      <div class="bars">
        {bars.map(({ count, bucket }) => (
          <i
            key={bucket}
            title={`${edge(bucket)} to ${edge(bucket + 1)}: ${formatCount(count)}`}
            style={{ '--filled': count === 0 ? '0%' : `max(${(100 * count) / tallest}%, 2px)` }}
          />
        ))}
      </div>
      <p class="extent">
        <span>{formatValue(min)}</span>
        <span>mean {formatValue(mean)}</span>
        <span>{formatValue(max)}</span>
      </p>
    </>
  );
}

/** How the distribution moved over the run, above the slider: the median within the middle 50% and 90% of the values. */
function Percentiles({ rows, position }: { rows: FrameData['percentiles']; position: number }): JSX.Element {
  const [min, max] = [Math.min(...rows.map((row) => row[0]!)), Math.max(...rows.map((row) => row.at(-1)!))];
  const xs = rows.map((_, index) => (1000 * index) / (rows.length - 1));
  const ys = (percentile: number): number[] =>
    rows.map((row) => 98 - (96 * (row[percentile]! - min)) / (max - min || 1));
  const band = (low: number, high: number): string =>
    pathThrough([...xs, ...xs.toReversed()], [...ys(low), ...ys(high).reverse()]);
  return (
    <svg class="percentiles" viewBox="0 0 1000 100" preserveAspectRatio="none" role="img">
      <title>The median, the middle 50% and the middle 90% of the values, over the whole run</title>
      <path class="band" d={band(0, 4)} />
      <path class="band" d={band(1, 3)} />
      <path class="line" d={pathThrough(xs, ys(2))} />
      <line class="cursor" x1={1000 * position} x2={1000 * position} y2="100" />
    </svg>
  );
}
