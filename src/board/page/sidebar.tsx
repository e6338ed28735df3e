// The list of runs, and the controls of the view. On a phone they fold away behind one button.
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { colorOf, type Run, useDashboard } from './dashboard.js';
import { formatCount } from './format.js';
import { isTicked, MOST_SMOOTHING, toggled } from './view.js';

const ICON = new URL('icon.svg', import.meta.url).href;

export function Sidebar({ focused }: { focused: Run | undefined }): JSX.Element {
  const { runs, ticked, change } = useDashboard();
  const [isOpen, setIsOpen] = useState(false);
  return (
    <aside class={isOpen ? 'open' : undefined}>
      <header class="brand">
        <img src={ICON} alt="" width="26" height="26" />
        hookstep
        <button type="button" class="button" aria-expanded={isOpen} onClick={() => setIsOpen(!isOpen)}>
          Runs and view
        </button>
      </header>
      <section class="run-list">
        <header>
          <h2>
            Runs <small>{ticked.length < runs.size ? `${ticked.length} of ${runs.size}` : runs.size}</small>
          </h2>
          <button type="button" class="link" onClick={() => change({ selection: { kind: 'hide', names: [] } })}>
            All
          </button>
          <button type="button" class="link" onClick={() => change({ selection: { kind: 'only', names: [] } })}>
            None
          </button>
        </header>
        <ul id="runs">
          {[...runs.values()].map((run) => (
            <RunItem key={run.name} run={run} isFocused={run === focused} />
          ))}
        </ul>
      </section>
      <ViewControls />
    </aside>
  );
}

function RunItem({ run, isFocused }: { run: Run; isFocused: boolean }): JSX.Element {
  const { view, change } = useDashboard();
  const { name, label, status, globalStep } = run;
  return (
    <li class={isFocused ? 'focused' : undefined} style={colorOf(run)}>
      <input
        type="checkbox"
        aria-label={`Show ${label}`}
        checked={isTicked(view.selection, name)}
        onChange={() => change({ selection: toggled(view.selection, name) })}
      />
      <button type="button" class="run" title={name} aria-current={isFocused} onClick={() => change({ run: name })}>
        {label}
        <small>
          <span class={`status-word ${status}`}>{status}</span>, step {formatCount(globalStep)}
        </small>
      </button>
      <button
        type="button"
        class="link only"
        aria-label={`Only ${label}`}
        onClick={() => change({ run: name, selection: { kind: 'only', names: [name] } })}
      >
        Only
      </button>
    </li>
  );
}

function useSystemIsDark(): boolean {
  const [query] = useState(() => matchMedia('(prefers-color-scheme: dark)'));
  const [isDark, setIsDark] = useState(query.matches);
  useEffect(() => query.addEventListener('change', () => setIsDark(query.matches)), []);
  return isDark;
}

function ViewControls(): JSX.Element {
  const { view, change } = useDashboard();
  const systemIsDark = useSystemIsDark();
  const isDark = view.theme ? view.theme === 'dark' : systemIsDark;
  return (
    <section id="controls">
      <h2>View</h2>
      <input
        type="search"
        placeholder="Filter by tag"
        aria-label="Filter by tag"
        value={view.filter}
        onInput={({ currentTarget }) => change({ filter: currentTarget.value })}
      />
      <label for="smoothing">
        Smoothing <output>{view.smoothing.toFixed(2)}</output>
      </label>
      <input
        id="smoothing"
        type="range"
        min="0"
        max={MOST_SMOOTHING}
        step="0.01"
        value={view.smoothing}
        style={{ '--filled': `${100 * view.smoothing}%` }}
        onInput={({ currentTarget }) => change({ smoothing: currentTarget.valueAsNumber })}
      />
      <Switch label="Log scale" isOn={view.isLogScale} flip={() => change({ isLogScale: !view.isLogScale })} />
      <Switch label="Dark theme" isOn={isDark} flip={() => change({ theme: isDark ? 'light' : 'dark' })} />
      <p class="hint">
        Drag across a chart to zoom, and double-click to go back. On a focused chart, <kbd>←</kbd> <kbd>→</kbd> read it,{' '}
        <kbd>+</kbd> <kbd>−</kbd> zoom and <kbd>0</kbd> goes back.
      </p>
    </section>
  );
}

function Switch({ label, isOn, flip }: { label: string; isOn: boolean; flip: () => void }): JSX.Element {
  return (
    <label>
      {label} <input class="switch" type="checkbox" checked={isOn} onChange={flip} />
    </label>
  );
}
