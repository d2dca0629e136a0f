import type { AgentEvent } from '../../model/agent-event.js';
import { type Call, isSend } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { asText, isObject, type JsonObject } from '../../util/json.js';
import { findContainers, isEnvelope } from './containers.js';
import { field } from './fields.js';
import { plain } from './raw/open.js';
import { parseReply, readError } from './reply.js';

/** What a caller asks of a push sender, whatever the version. */
export interface PushConfig {
  readonly url: string;
  readonly id?: string;
  readonly token?: string;
  /** The schemes of `authentication`, preferred first. */
  readonly schemes: readonly string[];
  readonly credentials?: string;
}

export interface FoundPushConfig {
  readonly url: string;
  readonly object: JsonObject;
  /** The keys that lead to it from the top of the body, as the caller spelled them. */
  readonly path: readonly string[];
}

/** The push config in a send or a create call. Throws a Refusal if agents could disagree on what it is. */
export function findPushConfig(call: Call, json: unknown): FoundPushConfig | undefined {
  const creates = call.method === 'CreateTaskPushNotificationConfig';
  if (!creates && !isSend(call.method)) return undefined;
  const candidates = findContainers(json).filter(({ kind }) => creates || kind === 'push');
  const [found, another] = candidates.filter(({ fields }) => optionalText(fields.get('url'), 'url'));
  if (another) throw invalid('The request holds more than one push notification config. Send only one.');
  // Some clients serialize an unset config as an empty one. With a secret in it, it was meant to be used.
  const lacksUrl = candidates.some(
    ({ fields, path }) =>
      (fields.get('token') || fields.get('authentication')) &&
      !(found && path.every((key, at) => key === found.path[at])),
  );
  if (lacksUrl || (creates && !found)) throw invalid('The push notification config needs a `url`.');
  if (found && isEnvelope(found)) throw invalid('The push notification config must be inside `params`.');
  return found && { url: String(found.fields.get('url')), object: found.object, path: found.path };
}

/** Throws a Refusal if a member has the wrong type. */
export function readPushConfig(object: JsonObject): PushConfig {
  const authentication = field(object, 'authentication') ?? {};
  if (!isObject(authentication)) throw invalid("The push notification config's `authentication` must be an object.");
  const schemes = [field(authentication, 'scheme'), plain(field(authentication, 'schemes'))].flat();
  return {
    url: optionalText(field(object, 'url'), 'url') ?? '',
    id: optionalText(field(object, 'id'), 'id'),
    token: optionalText(field(object, 'token'), 'token'),
    schemes: schemes.flatMap((scheme) => optionalText(scheme, 'authentication.scheme') ?? []),
    credentials: optionalText(field(authentication, 'credentials'), 'authentication.credentials'),
  };
}

/** The headers by which a webhook recognises a notification. Throws a Refusal if HTTP cannot carry them. */
export function webhookHeaders({ token, schemes: [scheme], credentials }: PushConfig): Record<string, string> {
  if (credentials && !scheme) throw invalid('Name the scheme, such as Bearer, of the push notification credentials.');
  const headers = {
    ...(token && { 'x-a2a-notification-token': token }),
    ...(credentials && { authorization: `${scheme} ${credentials}` }),
  };
  if (Object.values(headers).some((value) => /[^\x20-\x7e]/.test(value))) {
    throw invalid('A push notification token and credentials travel in HTTP headers: use printable ASCII only.');
  }
  return headers;
}

/** The error in an agent's answer to an operation on push configs. A success can be empty, or `null`. */
export function errorInReply(reply: Buffer, status: number): AgentEvent | undefined {
  const json = parseReply(reply);
  return status >= 300 || (isObject(json) && json.error) ? readError(json, reply.length, status) : undefined;
}

function optionalText(value: unknown, name: string): string | undefined {
  if (value === undefined || value === null || typeof value === 'string') return asText(value);
  throw invalid(`The push notification config's \`${name}\` must be a string.`);
}

function invalid(message: string): Refusal {
  return new Refusal('INVALID_PARAMS', message);
}
