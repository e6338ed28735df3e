// The commands of a live run. The server and the run check each of them, so this only sends and reports.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { RunDetails } from './api.js';
import type { Run } from './dashboard.js';
import { formatCount } from './format.js';
import { sendCommand } from './requests.js';

/** Resolves to whether the command took effect. */
type Send = (action: string, value?: string) => Promise<boolean>;

export function SteeringBar({ run, details }: { run: Run; details: RunDetails | undefined }): JSX.Element | null {
  const [report, setReport] = useState({ text: '', isRefusal: false });
  if (run.status !== 'running' && run.status !== 'held') return null;
  const send: Send = async (action, value) => {
    setReport({ text: 'Waiting for the run…', isRefusal: false });
    try {
      const { step, message } = await sendCommand(run.name, action, value);
      setReport({ text: `After step ${formatCount(step)}: ${message}`, isRefusal: false });
      return true;
    } catch (error) {
      setReport({ text: (error as Error).message, isRefusal: true });
      return false;
    }
  };
  const button = (action: string, className: string, title: string): JSX.Element => (
    <button type="button" class={`button command ${className}`} title={title} onClick={() => send(action)}>
      {action}
    </button>
  );
  return (
    <section class="card steering" aria-label="Steer the run">
      <div class="group">
        {run.status === 'held'
          ? button('continue', 'primary', 'Go on training')
          : button('hold', 'primary', 'Wait between two steps')}
        {button('save', '', 'Write a checkpoint now')}
        {button('evaluate', '', 'Evaluate now. It moves no patience, best score or rate.')}
        {button('stop', 'danger', 'Finish cleanly, with the final evaluation and export')}
      </div>
      <CommandForm action="rate" field="Learning rate" submit="Set rate" send={send} />
      <CommandForm action="watch" field="Tensor name" submit="Watch" send={send} suggestions={details?.watchable} />
      <footer>
        <output class={report.isRefusal ? 'refusal' : undefined}>{report.text}</output>
        {Boolean(details?.watched.length) && <small>Watching</small>}
        {details?.watched.map((name) => (
          <span key={name} class="chip">
            {name}
            <button type="button" aria-label={`Unwatch ${name}`} title="Unwatch" onClick={() => send('unwatch', name)}>
              ×
            </button>
          </span>
        ))}
      </footer>
    </section>
  );
}

interface CommandFormProps {
  readonly action: string;
  readonly field: string;
  readonly submit: string;
  readonly suggestions?: readonly string[] | undefined;
  readonly send: Send;
}

function CommandForm({ action, field, submit, suggestions, send }: CommandFormProps): JSX.Element {
  const [text, setText] = useState('');
  const onSubmit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (await send(action, text)) setText('');
  };
  return (
    <form class={action} onSubmit={onSubmit}>
      <input
        type="text"
        aria-label={field}
        placeholder={field}
        list={suggestions && `${action}-suggestions`}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
      />
      <datalist id={`${action}-suggestions`}>
        {suggestions?.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <button type="submit" class="button">
        {submit}
      </button>
    </form>
  );
}
