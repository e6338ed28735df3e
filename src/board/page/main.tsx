// The page: the list of runs at the side, the focused run's heading, and the chosen tab.
import { type JSX, render } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import type { RunDetails, RunListing } from './api.js';
import { ComparisonTab } from './comparison.js';
import { CurvesTab } from './curves.js';
import { DashboardContext, type Run, useDashboard } from './dashboard.js';
import { pathShortener } from './format.js';
import { LayersTab } from './layers.js';
import { MediaTab } from './media.js';
import { DiagnosisCard, Heading } from './overview.js';
import { Empty } from './parts.js';
import { apiPath, type Connection, useAnswer, useRuns } from './requests.js';
import { Sidebar } from './sidebar.js';
import { SteeringBar } from './steering.js';
import { isTicked, TABS, useView } from './view.js';

const NOTICES: Record<Connection, string> = {
  fine: '',
  silent: "The dashboard's server does not answer. This page shows the last that it sent.",
  refuses: "The dashboard's server was restarted. Open the new address that it printed.",
};

function labelled(listings: readonly RunListing[]): Run[] {
  const shorten = pathShortener(listings.map(({ name }) => name));
  return listings.map((listing) => ({ ...listing, label: shorten(listing.name) }));
}

function App(): JSX.Element {
  const [view, change] = useView();
  const { runs: listings, connection } = useRuns();
  const all = labelled(listings ?? []);
  const runs = new Map(all.map((run) => [run.name, run]));
  const ticked = all.filter(({ name }) => isTicked(view.selection, name));
  const tickedRevision = ticked.map(({ revision }) => revision).join();

  // Until a name is clicked, the page stays with the run that it began with.
  const firstFocused = useRef('');
  const focused =
    runs.get(view.run ?? '') ??
    runs.get(firstFocused.current) ??
    all.find(({ status }) => status === 'running' || status === 'held') ??
    all[0];
  if (all.every(({ status }) => status !== 'loading')) firstFocused.current = focused?.name ?? '';

  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = view.theme ?? '';
  }, [view.theme]);
  useEffect(() => {
    document.title = focused ? `${focused.label} · hookstep` : 'hookstep';
  }, [focused?.label]);

  return (
    <DashboardContext.Provider value={{ view, change, runs, ticked, tickedRevision }}>
      <Sidebar focused={focused} />
      <main>
        {focused && <RunPage run={focused} />}
        {listings?.length === 0 && (
          <Empty title="Waiting for a run">Curves appear as soon as a job starts in one of the watched folders.</Empty>
        )}
      </main>
      <p id="offline" role="alert">
        {NOTICES[connection]}
      </p>
    </DashboardContext.Provider>
  );
}

function RunPage({ run }: { run: Run }): JSX.Element {
  const { view, change } = useDashboard();
  const answer = useAnswer<RunDetails>(apiPath('run', { run: run.name }), run.revision);
  const details = answer?.name === run.name ? answer : undefined;
  return (
    <>
      <Heading run={run} details={details} />
      <SteeringBar key={run.name} run={run} details={details} />
      {details?.diagnosis && <DiagnosisCard diagnosis={details.diagnosis} />}
      <nav class="tabs" aria-label="Views">
        {TABS.map((tab) => (
          <button key={tab} type="button" aria-current={tab === view.tab} onClick={() => change({ tab })}>
            {tab}
            {tab === 'layers' && Boolean(details?.findingCount) && <b class="badge">{details?.findingCount}</b>}
          </button>
        ))}
      </nav>
      {view.tab === 'curves' && <CurvesTab run={run} details={details} />}
      {view.tab === 'layers' && <LayersTab key={`layers ${run.name}`} run={run} />}
      {view.tab === 'media' && <MediaTab key={`media ${run.name}`} run={run} />}
      {view.tab === 'compare' && <ComparisonTab focused={run} />}
    </>
  );
}

render(<App />, document.body);
