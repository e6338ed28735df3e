// The first tab: the focused run's figures, and a chart for each scalar of the ticked runs.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ChartList, RunDetails } from './api.js';
import { ChartCard } from './chart.js';
import { type Run, useDashboard } from './dashboard.js';
import { counted, formatCount } from './format.js';
import { WatchedHistograms } from './media.js';
import { DetailCards, Tiles } from './overview.js';
import { Empty, NoMatch, NoRunTicked, Omitted } from './parts.js';
import { apiPath, useAnswer } from './requests.js';
import { selectionParameters, toggled } from './view.js';

export function CurvesTab({ run, details }: { run: Run; details: RunDetails | undefined }): JSX.Element {
  const { ticked } = useDashboard();
  return (
    <>
      <Tiles run={run} details={details} />
      {ticked.length === 0 ? <NoRunTicked /> : <Charts focused={run} />}
      <WatchedHistograms key={run.name} run={run} />
      {details && (
        <>
          <h2 class="section">Details of {run.label}</h2>
          <DetailCards details={details} />
        </>
      )}
    </>
  );
}

function Charts({ focused }: { focused: Run }): JSX.Element {
  const { view, change, ticked, tickedRevision } = useDashboard();
  const path = apiPath('charts', { filter: view.filter }, selectionParameters(view.selection));
  const list = useAnswer<ChartList>(path, tickedRevision);
  const [pointedStep, onPoint] = useState<number>();
  const shared = { markers: list?.markers ?? [], pointedStep, onPoint };
  return (
    <>
      <div class="section">
        <h2>Curves of {ticked.length === 1 ? ticked[0]!.label : counted(ticked.length, 'run')}</h2>
        {!ticked.includes(focused) && (
          <button
            type="button"
            class="link"
            onClick={() => change({ selection: toggled(view.selection, focused.name) })}
          >
            Add {focused.label}
          </button>
        )}
        {view.zoom && (
          <span class="zoom">
            Steps {view.zoom.map(formatCount).join(' to ')}
            <button type="button" class="link" onClick={() => change({ zoom: undefined })}>
              Show all steps
            </button>
          </span>
        )}
      </div>
      {list?.tags.length === 0 &&
        (view.filter ? (
          <NoMatch noun="curve" />
        ) : (
          <Empty title="No curve yet">A chart appears when a run logs its loss, an evaluation or another scalar.</Empty>
        ))}
      <div id="scalars" class="grid">
        {list?.tags.map((tag) => (
          <ChartCard key={tag} title={tag} subject={{ tag }} {...shared} />
        ))}
      </div>
      <Omitted count={list?.omitted ?? 0} />
      {list && !view.filter && (
        <div id="vitals" class="grid">
          <ChartCard title="Steps per second" subject={{ vital: 'speed' }} {...shared} markers={[]} />
          <ChartCard title="Memory, MiB" subject={{ vital: 'memory' }} {...shared} markers={[]} />
        </div>
      )}
    </>
  );
}
