// Small parts that several views use. Preact writes every string as text, so no name in a log can become markup.
import type { ComponentChildren, JSX, RefObject } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { EventSummary, RunStatus } from './api.js';
import { useDashboard } from './dashboard.js';
import { formatCount, inWords } from './format.js';

/** How far outside the window a card already loads its content. */
const LOAD_AHEAD = '600px';

export const StatusPill = ({ status }: { status: RunStatus }): JSX.Element => (
  <span class={`status ${status}`}>{status}</span>
);

/** A name on one line. If it is too long its start is cut, because the names of a sweep differ at the end. */
export const Name = ({ text }: { text: string }): JSX.Element => (
  <span class="name" title={text}>
    <bdi>{text}</bdi>
  </span>
);

/** Shown when a view is empty, and says why. */
export function Empty({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function NoMatch({ noun }: { noun: string }): JSX.Element {
  const { view, change } = useDashboard();
  return (
    <Empty title={`No ${noun} matches “${view.filter}”`}>
      <button type="button" class="button" onClick={() => change({ filter: '' })}>
        Clear the filter
      </button>
    </Empty>
  );
}

export function NoRunTicked(): JSX.Element {
  const { change } = useDashboard();
  return (
    <Empty title="No run is ticked">
      <button type="button" class="button" onClick={() => change({ selection: { kind: 'hide', names: [] } })}>
        Tick all runs
      </button>
    </Empty>
  );
}

export const Omitted = ({ count }: { count: number }): JSX.Element | null =>
  count > 0 ? <p class="hint">{formatCount(count)} more are not shown. Use the filter to reach them.</p> : null;

export function EventList({ events }: { events: readonly EventSummary[] }): JSX.Element {
  return (
    <ol class="events">
      {events.map(({ step, kind, name, level, message }) => (
        <li key={[step, kind, name, message].join()} class={level}>
          <small>step {formatCount(step)}</small>
          <p>
            {level !== 'info' && <b>{name ? `${name}: ${inWords(kind)}` : inWords(kind)}</b>}
            {message}
          </p>
        </li>
      ))}
    </ol>
  );
}

/** Whether an element is in the window or near it. A page of many cards asks only for those. */
export function useIsNearWindow(element: RefObject<Element | null>): boolean {
  const [isNear, setIsNear] = useState(false);
  useLayoutEffect(() => {
    const onChange: IntersectionObserverCallback = (entries) => setIsNear(entries.at(-1)!.isIntersecting);
    const observer = new IntersectionObserver(onChange, { rootMargin: LOAD_AHEAD });
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, []);
  return isNear;
}
