import type { Losses } from './losses.js';
import type { Part, TaskPushConfig } from './model.js';

// What 0.3's two data models have in common.

export function pushConfigV03({ id, url, token, authentication }: TaskPushConfig) {
  if (!authentication) return { id, url, token };
  const { scheme, otherSchemes = [], credentials } = authentication;
  return { id, url, token, authentication: { schemes: scheme ? [scheme, ...otherSchemes] : [], credentials } };
}

/** Only a file has a name and a type. The type that a text or data part has anyway is no loss. */
export function dropFileFields({ text, filename, mediaType }: Part, losses: Losses): void {
  if (filename !== undefined) losses.add('filename');
  const implied = text === undefined ? 'application/json' : 'text/plain';
  if (mediaType !== undefined && mediaType !== implied) losses.add('media_type');
}

export const NO_TASK_LIST =
  'This agent speaks A2A 0.3, which cannot list tasks. The gateway lists them only for an authenticated caller ' +
  'of an agent with task ownership. Get each task by its id.';
