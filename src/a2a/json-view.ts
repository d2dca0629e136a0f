import type { JsonView } from './codec.js';

/** Runs an edit that knows only JSON on a message of any binding. Without a view, the message is JSON already. */
export async function editAsJson(
  view: JsonView | undefined,
  bytes: Buffer,
  edit: (json: Buffer) => Buffer | undefined | Promise<Buffer | undefined>,
): Promise<Buffer | undefined> {
  if (!view) return edit(bytes);
  const json = view.read(bytes);
  const edited = await edit(json);
  return !edited || edited.equals(json) ? undefined : view.write(edited, bytes);
}
