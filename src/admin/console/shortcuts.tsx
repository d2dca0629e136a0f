import { useLayoutEffect, useRef } from 'preact/hooks';
import { Icon } from './components/icon.js';
import { navigate } from './navigation.js';
import { linkTo, SECTIONS } from './route.js';

const HELP = [
  [SECTIONS.map((_, nth) => nth + 1).join(' '), SECTIONS.map(({ label }) => label).join(', ')],
  ['/', 'Search this view'],
  ['j k', 'Next and previous row'],
  ['Enter', 'Open the row'],
  ['Esc', 'Leave the row or field'],
  ['p', 'Pause or resume updates'],
  ['?', 'Show this list'],
] as const;

function moveFocus(by: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>('[data-row]')];
  rows[Math.max(0, rows.indexOf(document.activeElement as HTMLElement) + by)]?.focus();
}

/** The keyboard shortcuts, and the button that lists them. */
export function Shortcuts({ togglePause }: { togglePause: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const actions: Record<string, () => void> = {
      ...Object.fromEntries(SECTIONS.map(({ path }, nth) => [nth + 1, () => navigate(linkTo(path))])),
      '/': () => document.querySelector<HTMLElement>('input[type=search]')?.focus(),
      j: () => moveFocus(1),
      k: () => moveFocus(-1),
      p: togglePause,
      '?': () => dialog.current?.showModal(),
    };
    function onKey(event: KeyboardEvent) {
      const target = event.target as HTMLElement;
      if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
      if (event.key === 'Escape') {
        // The browser would empty a search field, and tell nobody.
        event.preventDefault();
        return target.blur();
      }
      const action = actions[event.key];
      if (!action || target.matches('input:not([type=checkbox]), select')) return;
      event.preventDefault();
      action();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [togglePause]);

  return (
    <>
      <button
        type="button"
        class="plain wide-only"
        title="Keyboard shortcuts"
        onClick={() => dialog.current?.showModal()}
      >
        <Icon name="keyboard" />
      </button>
      <dialog ref={dialog} aria-label="Keyboard shortcuts">
        <h2>Keyboard shortcuts</h2>
        <dl class="facts">
          {HELP.map(([keys, action]) => (
            <div key={keys}>
              <dt>
                {keys.split(' ').map((key) => (
                  <kbd key={key}>{key}</kbd>
                ))}
              </dt>
              <dd>{action}</dd>
            </div>
          ))}
        </dl>
        <form method="dialog">
          <button type="submit">Close</button>
        </form>
      </dialog>
    </>
  );
}
