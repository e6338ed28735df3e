// The state that all parts of the page share.
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { RunListing } from './api.js';
import type { View } from './view.js';

/** As many as page.css defines. */
const SERIES_COLORS = 12;

export interface Run extends RunListing {
  /** Its name without the folders that all runs share. */
  readonly label: string;
}

interface Dashboard {
  readonly view: View;
  change(changes: Partial<View>): void;
  /** By name, in the order of the list. */
  readonly runs: ReadonlyMap<string, Run>;
  readonly ticked: readonly Run[];
  /** Changes whenever one of the ticked runs does. */
  readonly tickedRevision: string;
}

export const DashboardContext = createContext<Dashboard | undefined>(undefined);

export const useDashboard = (): Dashboard => useContext(DashboardContext)!;

/** The style that gives an element a run's colour, as `--color`. */
export const colorOf = ({ color }: Pick<Run, 'color'>): { '--color': string } => ({
  '--color': `var(--series-${color % SERIES_COLORS})`,
});
