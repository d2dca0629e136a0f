import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Live, post, useGateway } from '../live.js';

interface ActionProps<Data> {
  label: string;
  /** The dialog's heading. */
  title: string;
  /** The route. A function gets the form, for a dialog with fields of its own. */
  path: readonly string[] | ((form: FormData) => readonly string[]);
  body?: object;
  /** Hides the button. A dialog that is open stays, with its answer. */
  isHidden?: boolean;
  /** Without it, the dialog closes once the action is done. */
  showAnswer?: (data: Data) => ComponentChildren;
  children: ComponentChildren;
}

/** A button that only operators see. It asks first, and takes a note for the audit record. */
export function Action<Data>(props: ActionProps<Data>) {
  // As they were at the click, so that a refresh cannot change what is being confirmed.
  const [asked, setAsked] = useState<ActionProps<Data> | undefined>(undefined);
  const { user } = useGateway();
  return (
    <>
      {user.isOperator && !props.isHidden && (
        <button type="button" onClick={() => setAsked(props)}>
          {props.label}
        </button>
      )}
      {asked && <Confirmation {...asked} onClose={() => setAsked(undefined)} />}
    </>
  );
}

function Confirmation<Data>(props: ActionProps<Data> & { onClose: () => void }) {
  const { label, title, path, body, showAnswer, children, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ data, error, isBusy }, setAnswer] = useState<Live<Data> & { isBusy?: boolean }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    setAnswer({ isBusy: true });
    const answer = await post<Data>(typeof path === 'function' ? path(form) : path, {
      ...body,
      note: form.get('note'),
    });
    if (answer.data && !showAnswer) close();
    else setAnswer(answer);
  }

  return (
    <dialog ref={dialog} class="action" aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      <form onSubmit={submit}>
        {data ? (
          showAnswer?.(data)
        ) : (
          <>
            {children}
            <input
              type="text"
              name="note"
              aria-label="Note"
              placeholder="Note for the audit log (optional)"
              maxLength={200}
            />
          </>
        )}
        {error && (
          <p class="toned bad" role="alert">
            {error}
          </p>
        )}
        <div class="choices">
          <button type="button" onClick={close}>
            {data ? 'Close' : 'Back'}
          </button>
          {!data && (
            <button type="submit" disabled={isBusy}>
              {isBusy ? 'Working…' : label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
