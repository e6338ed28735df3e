// What the user has chosen to see. It lives in the fragment of the address, so it survives a reload and can be shared.
import { useEffect, useState } from 'preact/hooks';

export const TABS = ['curves', 'layers', 'media', 'compare'] as const;

const USUAL_SMOOTHING = 0.8;
export const MOST_SMOOTHING = 0.99;
/** Browsers refuse an address that changes many times a second, as it would while a slider is dragged. */
const WRITE_DELAY_MS = 100;

export type Zoom = readonly [from: number, to: number];

/** The ticked runs: `only` those that are named, or all but those to `hide`, in which case new runs are ticked too. */
interface Selection {
  readonly kind: 'only' | 'hide';
  readonly names: readonly string[];
}

export interface View {
  readonly tab: (typeof TABS)[number];
  /** The run whose name was clicked. */
  readonly run: string | undefined;
  readonly selection: Selection;
  readonly zoom: Zoom | undefined;
  readonly filter: string;
  readonly smoothing: number;
  readonly isLogScale: boolean;
  /** Without one, the page follows the system. */
  readonly theme: 'light' | 'dark' | undefined;
  /** The column by which runs are compared. */
  readonly sort: { readonly key: string; readonly isDescending: boolean } | undefined;
}

export const isTicked = ({ kind, names }: Selection, name: string): boolean =>
  names.includes(name) === (kind === 'only');

export function toggled({ kind, names }: Selection, name: string): Selection {
  return { kind, names: names.includes(name) ? names.filter((each) => each !== name) : [...names, name] };
}

/** As the address and the server's requests both spell it. An empty `only` says that no run is ticked. */
export function selectionParameters({ kind, names }: Selection): [string, string][] {
  return (kind === 'only' && names.length === 0 ? [''] : names).map((name) => [kind, name]);
}

/** An invalid value gets its default, since people edit and truncate addresses. */
export function parseView(fragment: string): View {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ''));
  const text = (key: string): string | undefined => parameters.get(key) ?? undefined;
  const number = (key: string): number => Number.parseFloat(text(key) ?? '');
  const kind = parameters.has('only') ? 'only' : 'hide';
  const [from, to, smoothing, sort] = [number('from'), number('to'), number('smoothing'), text('sort')];
  return {
    tab: TABS.find((tab) => tab === text('tab')) ?? 'curves',
    run: text('run'),
    selection: { kind, names: parameters.getAll(kind).filter(Boolean) },
    zoom: from < to && [from, to].every(Number.isSafeInteger) ? [from, to] : undefined,
    filter: text('filter') ?? '',
    smoothing: smoothing >= 0 ? Math.min(smoothing, MOST_SMOOTHING) : USUAL_SMOOTHING,
    isLogScale: text('scale') === 'log',
    theme: (['light', 'dark'] as const).find((theme) => theme === text('theme')),
    sort: sort ? { key: sort, isDescending: text('order') === 'descending' } : undefined,
  };
}

export function formatView({ tab, run, selection, zoom, filter, smoothing, isLogScale, theme, sort }: View): string {
  const chosen = Object.entries({
    tab: tab === 'curves' ? undefined : tab,
    run,
    from: zoom?.[0],
    to: zoom?.[1],
    filter: filter || undefined,
    smoothing: smoothing === USUAL_SMOOTHING ? undefined : smoothing,
    scale: isLogScale ? 'log' : undefined,
    theme,
    sort: sort?.key,
    order: sort?.isDescending ? 'descending' : undefined,
  }).flatMap(([key, value]) => (value === undefined ? [] : [[key, `${value}`]]));
  return `${new URLSearchParams([...chosen, ...selectionParameters(selection)])}`.replaceAll('%2F', '/');
}

export function useView(): [View, (changes: Partial<View>) => void] {
  const [view, setView] = useState(() => parseView(location.hash));
  useEffect(() => addEventListener('hashchange', () => setView(parseView(location.hash))), []);
  const fragment = formatView(view);
  useEffect(() => {
    const address = location.pathname + location.search + (fragment && `#${fragment}`);
    const timer = setTimeout(() => history.replaceState(null, '', address), WRITE_DELAY_MS);
    return () => clearTimeout(timer);
  }, [fragment]);
  return [view, (changes) => setView((current) => ({ ...current, ...changes }))];
}
